"""`scripts/pictures`: gives `scripts/demo` the work of each guide, and photographs the pages."""

import argparse
import re
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import yaml
from playwright.sync_api import sync_playwright

from tests.manual.guides import Guide, has_let_go_of_nvml
from tests.standin.demo import EMAIL
from tests.support.browser import chromium
from tests.support.hub import model_files, put
from tests.support.portal import ROOT, Portal
from tests.support.projects import Repo

WIDTH = 1280
PATIENCE_S = 3600
DEMO_HOST = "demo-host"


class Demo(Portal):
    """The demo keeps its portal and its cards in a folder of its own, inside `folder`."""

    def __init__(self, folder):
        super().__init__(folder, TMPDIR=str(folder), PYTHONPATH=str(ROOT))

    def open(self):
        self.start([sys.executable, "-m", "tests.standin.demo", "--port", "0"])
        [self.own_folder] = self.folder.glob("benchyard-demo-*")
        self.password = re.search(r"password (\S+)", self.output)[1]
        self.environment["BENCHYARD_HOME"] = str(self.own_folder / "home")
        self.token = self.command("adduser", "engineer@example.com", "--admin").stdout.split()[-1]
        for request in self.get("requests?state=queued&state=running").json()["items"]:
            self.post(f"requests/{request['id']}/cancel")  # it would hold the cards for minutes

    def post(self, path, **body):
        answer = self.call("POST", path, json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def measured(self, **fields):
        return self.ended(self.post("requests", **fields), PATIENCE_S)


def fields_of(guide, file):
    return yaml.safe_load(Guide(guide).files[file])


def run(demo):
    fields = {"framework": "tensorflow", "topology": "googlenet", "batch_size": 64}
    return f"runs/{demo.measured(**fields, gpu_model='A100')['runs'][0]['id']}/", 1180


def driver_upgrade(demo):
    fields = fields_of("driver-upgrade", "upgrade.yaml")
    fields |= {"framework": "tensorflow", "host": DEMO_HOST, "gpu_model": "A100", "iterations": 40}
    old = demo.measured(**fields, name="Old driver")
    demo.post(f"hosts/{DEMO_HOST}/steer?action=drain")

    demo.wait(lambda: has_let_go_of_nvml(demo, DEMO_HOST), PATIENCE_S)
    (demo.own_folder / "nvml/driver").write_text("580.105.08")
    demo.post(f"hosts/{DEMO_HOST}/steer?action=enable")
    new = demo.measured(**fields, name="New driver")
    return f"compare/?requests={old['id']},{new['id']}", 900


def acceptance(demo):
    demo.wait(lambda: demo.call("GET", "acceptances/1").json().get("verdict"), PATIENCE_S)
    return "acceptances/1/", 866


def gate(demo):
    repo = Repo(demo.folder / "engine")
    noisy = "import random\nlatency = random.gauss(1, 0.005) * float("
    repo.commit(
        {"bench.py": (repo.folder / "bench.py").read_text().replace("latency = float(", noisy)}
    )
    repo.branch("my-branch", {"latency.txt": "11"}, "Rank the hits twice")
    demo.post("projects", name="engine", url=repo.url, local_engine=True)
    number = demo.post("gates?project=engine&head=my-branch", gpu_model="A100")["id"]
    demo.wait(lambda: demo.get(f"gates/{number}").json()["state"] != "running", PATIENCE_S)
    return f"gates/{number}/", 620


def serving(demo):
    fields = fields_of("serving-a-model", "serving.yaml")
    put(demo.own_folder / "home/assets/models" / fields["args"]["model"], model_files())
    fields["args"]["slots"] = 8  # or the simulated servers would take most of a core
    request = demo.measured(**fields | {"gpu_model": ["A100", "V100"], "repeats": 2})
    return f"requests/{request['id']}/?traffic=200", 900


def fleet(demo):
    acceptance(demo)
    fields = {"framework": "tensorflow", "topology": "resnet_50", "batch_size": 32, "repeats": 1}
    demo.post("requests", **fields, gpu_model=["A100", "V100"], soak="30s")
    return "fleet/", 866


# Each does its work, and returns the address of its page and the picture's height.
SCENES = {
    scene.__name__.replace("_", "-"): scene
    for scene in (acceptance, fleet, run, driver_upgrade, gate, serving)
}


@contextmanager
def signed_in_page(demo):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium()).new_page()
        page.set_default_timeout(180_000)
        page.goto(demo.url)
        page.get_by_label("Email").fill(EMAIL)
        page.get_by_label("Password").fill(demo.password)
        page.get_by_role("button", name="Sign in").click()
        yield page


def photograph(demo, name, path, height):
    with signed_in_page(demo) as page:
        page.set_viewport_size({"width": WIDTH, "height": height})
        page.goto(f"{demo.url}/{path}")
        page.wait_for_timeout(8000)  # for the charts, and the parts that load after the page
        page.screenshot(path=ROOT / "docs/images" / f"{name}.png")
    print(f"Took {name}.png from {path}", flush=True)


def main():
    parser = argparse.ArgumentParser("scripts/pictures", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"Some of {', '.join(SCENES)}. Left out, all.")
    names = parser.parse_args().names or list(SCENES)
    if unknown := set(names) - set(SCENES):
        parser.error(f"there is no picture {', '.join(unknown)}")
    with tempfile.TemporaryDirectory() as folder:
        demo = Demo(Path(folder))
        try:
            demo.open()
            for name in names:
                photograph(demo, name, *SCENES[name](demo))
        finally:
            demo.interrupt()


if __name__ == "__main__":
    main()
