"""The product as a wheel, away from the checkout."""

import re
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import httpx
import pytest

from tests.support.portal import ROOT

pytestmark = pytest.mark.slow


@pytest.mark.full
def test_wheel_has_every_file_and_runs_a_benchmark(portal, tmp_path):
    uv, venv = Path(sys.executable).with_name("uv"), tmp_path / "venv"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    places = {"portal": "", "accounts": "", "benchmarks": ""}
    places |= {"templates": "portal/", "static": "portal/"}
    own = {
        f"{inside}{file.relative_to(ROOT)}"
        for folder, inside in places.items()
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and file.suffix != ".pyc"
    }
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if "dist-info" not in name} == own

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    python = venv / "bin/python"
    subprocess.run([uv, "pip", "install", "-q", "--no-deps", "-p", python, wheel], check=True)
    # Lends the dependencies. A folder named so is not searched for the checkout's own link.
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = [python, "-P", "-c", "import portal; print(portal.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(venv))

    portal.start([venv / "bin/benchyard", "up", "--port", "0"]).add_user()
    page = httpx.get(portal.url, follow_redirects=True, trust_env=False).text
    style = re.search(r'href="(/static/[^"]+\.css)"', page)[1]
    assert httpx.get(portal.url + style, trust_env=False).status_code == 200
    request = portal.submit(stack="caffe-cpu", gpu_model="cpu", iterations=3)
    assert portal.ended(request, 600)["runs"][0]["training_throughput"] > 0
