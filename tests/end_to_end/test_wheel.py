"""The product installed from a wheel and from a git URL, away from the checkout."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import django
import httpx
import pytest

from tests.support.portal import ROOT
from tests.support.projects import Repo

pytestmark = [pytest.mark.slow, pytest.mark.full]

PIP = [sys.executable, "-m", "pip", "--quiet"]


def wheel(folder):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, ROOT], check=True)
    [built] = folder.glob("*.whl")
    return built


def git_url(folder):
    """Of a repository with the checkout's files as they are now, committed or not."""
    listed = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listed, cwd=ROOT, text=True).split("\0")
    repo = Repo(folder / "benchyard")
    for name in (name for name in names if (ROOT / name).is_file()):
        (repo.folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repo.folder / name)
    return f"git+file://{repo.folder}@{repo.commit()}"


def own_files():
    places = {"portal": "", "accounts": "", "benchmarks": ""}
    places |= {"templates": "portal/", "static": "portal/"}
    return {
        f"{inside}{file.relative_to(ROOT)}"
        for folder, inside in places.items()
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    }


def installed(source, venv):
    """Returns its command."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    python = venv / "bin/python"
    subprocess.run([*PIP, "--python", python, "install", "--no-deps", source], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    files = (file for file in packages.rglob("*") if file.is_file() and file.suffix != ".pyc")
    names = {str(file.relative_to(packages)) for file in files}
    assert {name for name in names if "dist-info" not in name} == own_files()
    # Lends the dependencies. A folder named so is not searched for the checkout's own link.
    (packages / "dependencies.pth").write_text(str(Path(django.__file__).parents[1]))
    where = [python, "-P", "-c", "import portal; print(portal.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(venv))
    return venv / "bin/benchyard"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_product_runs_a_network_a_hardware_workload_and_a_gate(source, portal, tmp_path):
    benchyard = installed(source(tmp_path), tmp_path / "venv")
    portal.add_user().start([benchyard, "up", "--port", "0"])
    page = httpx.get(portal.url, follow_redirects=True, trust_env=False).text
    style = re.search(r'href="(/static/[^"]+\.css)"', page)[1]
    assert httpx.get(portal.url + style, trust_env=False).status_code == 200

    def command(*words, status=0):
        environment = {"BENCHYARD_URL": portal.url, "BENCHYARD_TOKEN": portal.token}
        whole = [benchyard, *words, "--gpu-model=cpu", "--json"]
        done = subprocess.run(whole, env=environment, cwd=tmp_path, capture_output=True)
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads(done.stdout)

    def measured(*options):
        [run] = command("submit", "--repeats=1", "--wait", *options)["runs"]
        return run["metrics"]

    assert measured("--topology=lenet", "--stack=caffe-cpu", "--batch-size=8", "--iterations=3")
    assert measured("--topology=launch_latency", "--stack=pytorch-cpu", "--args=seconds=0.1")
    repo = Repo(tmp_path / "repo")
    repo.branch("slow", {"latency.txt": "12"})
    project = {"name": "engine", "url": repo.url, "local_engine": True}
    portal.call("POST", "projects", json=project).raise_for_status()
    assert command("gate", "engine", "--head=slow", status=3)["state"] == "succeeded"
