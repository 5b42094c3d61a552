"""`benchyard gate` and `benchyard bisect`, against a running portal."""

import json
import re
import signal
import subprocess
import textwrap
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from benchmarks.engines.base import EngineSettings
from benchmarks.engines.installer import install
from benchmarks.engines.recipe import Recipe
from tests.support.browser import sign_in
from tests.support.needs import CACHE
from tests.support.portal import BENCHYARD, ROOT
from tests.support.projects import Repo

pytestmark = [pytest.mark.slow, pytest.mark.full]

DOCS = (ROOT / "docs/topics/gating-commits.md").read_text()
GITHUB_JOB, GITLAB_JOB = re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL)
[PROFILER] = re.findall(r"```python\n(.*?)```", DOCS, re.DOTALL)

MANIFEST = """\
workloads:
  - name: classify
    stacks: [pytorch-cpu]
    command: python3 bench.py job.json
    profiles: true
    metrics: [{name: latency, unit: ms, better: lower, threshold: 25%}]
"""
MODEL = """\
from collections import OrderedDict
from torch import nn

class Mixer(nn.Linear):
    def forward(self, rows):
        return {mixing}

def build():
    layers = dict(embed=nn.Linear(256, 512), mixer=Mixer(512, 512), scores=nn.Linear(512, 256))
    return nn.Sequential(OrderedDict(layers))
"""
AT_ONCE = "super().forward(rows)"
ROW_BY_ROW = "rows.new_tensor([nn.Linear.forward(self, row).tolist() for row in rows])"
# It takes the processor's time, which other work on the machine disturbs least.
BENCH = PROFILER + textwrap.dedent("""
    import statistics, model

    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    job, network, rows = timing.read_job(), model.build(), torch.randn(512, 256)

    def step():
        start = time.process_time()
        network(rows)
        return 1000 * (time.process_time() - start)

    timing.emit("environment", device="cpu")
    if job["profile"]:
        profile(job, network, step)
    else:
        timing.metric("latency", statistics.median(step() for _ in range(15)))
""")


def register(portal, repo, **terms):
    portal.environment.update(BENCHYARD_URL=portal.url, BENCHYARD_TOKEN=portal.token)
    portal.wait(lambda: portal.get("devices").json())
    project = {"name": "engine", "url": repo.url, "members": ["owner@example.com"], **terms}
    portal.call("POST", "projects", json=project).raise_for_status()


def running(portal, *arguments):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([BENCHYARD, *arguments], env=portal.environment, **pipes)


@pytest.fixture
def quick_repo(tmp_path):
    return Repo(tmp_path / "quick", stack="simulated")


def test_the_github_job_passes_actionlint():
    builds = Recipe("conda", ("actionlint ==1.7.12 h8bc977c_0", "shellcheck ==0.11.0 ha770c72_1"))
    settings = EngineSettings("tests", CACHE / "stacks", "")
    programs = Path(install("local", settings, builds, "tools", print).installed.location, "bin")
    command = [programs / "actionlint", f"-shellcheck={programs / 'shellcheck'}", "-"]
    linted = subprocess.run(command, input=GITHUB_JOB, text=True, capture_output=True, check=False)
    assert (linted.returncode, linted.stdout) == (0, "")


def test_the_documented_jobs_pass_and_fail_by_the_gates_verdict(live, quick_repo, tmp_path):
    repo, summary = quick_repo, tmp_path / "summary.md"
    register(live.add_stacks(live.lab.stack()), repo, local_engine=True)
    same, broken = repo.branch("same"), repo.branch("broken", {"latency.txt": "many"})
    slow = repo.branch("slow", {"latency.txt": "12"})
    repo.git("update-ref", "refs/pull/1/merge", slow)  # as on GitHub, no branch has it
    repo.git("branch", "--delete", "--force", "slow")

    def job(lines, **variables):
        path = f"{BENCHYARD.parent}:{live.environment['PATH']}"
        environment = {**live.environment, "PATH": path, **variables}
        shell = ["bash", "-e", "-c", "\n".join(lines)]
        return subprocess.run(shell, env=environment, cwd=tmp_path, check=False).returncode

    github = [yaml.safe_load(GITHUB_JOB)["jobs"]["gate"]["steps"][-1]["run"]]
    assert job(github, GITHUB_SHA=slow, GITHUB_STEP_SUMMARY=str(summary)) == 3
    assert "+20.0%" in summary.read_text()
    gitlab = yaml.safe_load(GITLAB_JOB)["benchyard"]["script"]
    base = {"CI_MERGE_REQUEST_DIFF_BASE_SHA": repo.first}
    assert [job(gitlab, CI_COMMIT_SHA=head, **base) for head in (same, broken)] == [0, 1]
    assert "ValueError" in (tmp_path / "gate.md").read_text()
    assert job(gitlab, CI_COMMIT_SHA=same) == 2  # with no base

    gates = live.get("gates").json()["items"][::-1]
    compared = [
        live.command("compare", str(gate["request"]), "--fail-on-regression") for gate in gates
    ]
    assert [done.returncode for done in compared][::2] == [3, 4]

    assert live.command("gate", "engine", "--head", "same", "--timeout", "1s").returncode == 4
    with running(live, "gate", "engine", "--head", "same", "--repeats", "100") as outdated:
        live.wait(lambda: live.get("gates").json()["count"] == 5)
        live.wait(lambda: live.get("gates/5").json()["configurations"][0]["changes"])
        outdated.send_signal(signal.SIGTERM)
    live.wait(lambda: live.get("gates/5").json()["state"] == "cancelled")


def test_a_bisection_outlives_its_terminal_a_restart_and_a_restore(portal, lab, quick_repo):
    repo = quick_repo
    portal.environment.update(lab.environment)
    register(portal.add_user().add_stacks(lab.stack()).start(), repo, local_engine=True)
    repo.commit()
    culprit = repo.commit({"latency.txt": "11"})
    repo.commit()
    with running(portal, "bisect", "engine", "--good", repo.first) as terminal:
        portal.wait(lambda: portal.call("GET", "bisections/1").json().get("steps"), 300)
        terminal.kill()
    portal.interrupt()
    del portal.environment["BENCHYARD_URL"]
    portal.start()
    portal.wait(lambda: portal.get("bisections/1").json()["outcome"], 300)
    assert portal.get("bisections/1").json()["first_bad"] == culprit
    [mail] = portal.wait(portal.mail)
    assert culprit[:7] in mail["Subject"]

    portal.environment["BENCHYARD_URL"] = portal.url
    gate = portal.command("gate", "engine", "--base", culprit, "--head", "main", timeout_s=300)
    assert gate.returncode == 0, gate
    before = [portal.get(path).json() for path in ("bisections/1", "gates/1")]
    for command in (
        ("backup", backup := portal.folder / "lab.zip"),
        ("restore", backup, "--replace"),
    ):
        assert portal.command(*command).returncode == 0
    assert [portal.get(path).json() for path in ("bisections/1", "gates/1")] == before


def test_a_slowed_layer_fails_the_gate_and_is_found_among_twenty_commits(
    portal, docker_engine, page, tmp_path
):
    repo = Repo(tmp_path / "classifier")
    fast, slow = (MODEL.format(mixing=mixing) for mixing in (AT_ONCE, ROW_BY_ROW))
    good = repo.commit({"benchyard.yaml": MANIFEST, "bench.py": BENCH, "model.py": fast})
    commits = [
        repo.commit({"model.py": slow if number >= 13 else fast, "VERSION": str(number)})
        for number in range(1, 21)
    ]
    parent, culprit = commits[11:13]
    portal.environment.update(docker_engine.environment)
    register(portal.add_user().start(), repo)

    def answer_of(*arguments):
        done = portal.command(*arguments, "--gpu-model", "cpu", "--json", timeout_s=1500)
        assert done.stdout, done.stderr
        return done.returncode, json.loads(done.stdout)

    status, gate = answer_of("gate", "engine", "--base", parent, "--head", culprit)
    assert (status, gate["configurations"][0]["layers"][0]["name"]) == (3, "mixer"), gate
    request = portal.get(f"requests/{gate['request']}").json()
    assert {run["engine"] for run in request["runs"]} == {"docker"}

    status, found = answer_of("bisect", "engine", "--good", good, "--bad", "main")
    assert (status, found["first_bad"]) == (0, culprit), found
    assert found["confirmation"]["layers"][0]["name"] == "mixer"
    sign_in(portal, page)
    page.goto(found["url"])
    expect(page.locator(".search .trial")).to_have_count(found["trials"])
    expect(page.get_by_text("mixer")).to_be_visible()

    report = tmp_path / "report.html"
    assert portal.command("download", str(gate["request"]), "-o", str(report)).returncode == 0
    page.context.set_offline(True)
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_have_text(gate["headline"])
    expect(page.locator(".differences").get_by_text("mixer")).to_be_visible()
