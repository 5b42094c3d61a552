"""Each guide's own commands, against a running portal with stand-in cards.

Every test ends by naming the steps that it left out, so that a new step cannot go untested.
"""

import json
import sys
from dataclasses import replace

import openpyxl
import pytest

from tests.manual.guides import Guide, has_let_go_of_nvml
from tests.standin.lab import A100, V100, Lab
from tests.standin.profiles import H100, server
from tests.support.fleet import kill_all
from tests.support.hub import model_files, put
from tests.support.portal import portal_in
from tests.support.projects import Repo

pytestmark = [pytest.mark.slow, pytest.mark.full]

# It lasts just long enough for a clean verdict, and reports longer steps under the driver 580.1.
TOLD_STEPS = """
import pathlib, time, timing
driver = pathlib.Path({driver!r})
step_s = 1.2 if driver.exists() and driver.read_text() == "580.1" else 1.0
timing.emit("environment", device="gpu")
timing.emit("phase", name="training")
time.sleep(2.2)
timing.emit("steps", seconds=[step_s] * 10)
timing.emit("result", method="told", training_step_s=step_s)
"""
# A `python3` under which each load of a search for a rate lasts 1 s, in place of 30.
HURRIED_PYTHON = f"""#!/bin/sh
[ -f job.json ] && sed -i 's/"load_s": 30/"load_s": 1/' job.json
exec {sys.executable} "$@"
"""


def start(portal, lab, *stacks):
    portal.environment.update(
        lab.environment,
        BENCHYARD_HOST_NAME="rack1",
        BENCHYARD_BUSY_PERCENT_GPU="100",
        BENCHYARD_BUSY_PERCENT_CPU="100",
        BENCHYARD_CACHE=str(portal.folder / "cache"),
        DOCKER_HOST="unix:///no-docker",
    )
    portal.add_user().add_stacks(*stacks).start()
    portal.wait(lambda: len(states(portal)) == len(lab.cards))


def states(portal):
    return [one["state"] for one in portal.get("devices").json() if one["kind"] == "gpu"]


def told_stack(lab):
    script = TOLD_STEPS.format(driver=str(lab.folder / "driver"))
    return lab.stack(framework="pytorch", script=script)


def test_first_benchmark_gives_a_report_and_a_workbook(portal, lab):
    guide = Guide("first-benchmark")
    start(portal, lab.with_only(V100), told_stack(lab))
    assert V100.name in guide.run("Sweep a setting", portal)
    guide.run("Take the results away", portal)
    assert "ResNet-50" in (portal.folder / "report.html").read_text()
    assert openpyxl.load_workbook(portal.folder / "results.xlsx")["Results"].max_row == 3
    assert list(guide.steps) == ["Start the portal", "Connect the command line"]


def test_driver_upgrade_that_slows_the_card_is_a_regression(portal, lab):
    guide = Guide("driver-upgrade")
    guide.write_files(portal.folder)
    start(portal, lab.with_only(V100), told_stack(lab))
    guide.run("Measure the old driver", portal)
    guide.run("Drain the host", portal)
    portal.wait(lambda: has_let_go_of_nvml(portal, "rack1"))
    (lab.folder / "driver").write_text("580.1")
    guide.run("Measure the new driver", portal)
    assert "16.7%" in guide.run("Compare", portal, exits=3)
    assert "580.1" in (portal.folder / "upgrade.html").read_text()
    assert not guide.steps


def test_accepting_a_server_takes_its_faulty_card_out(portal, lab):
    guide, cards = Guide("accepting-a-server"), server(cards=2)
    lab.with_only(*cards).plant(cards[1], pcie_width=8)
    start(portal, lab, lab.pytorch_stack())
    assert "GPU 1: PCIe x8 of x16" in guide.run("Run the test", portal, exits=1)
    assert "PCIe x8" in (portal.folder / "rack1.html").read_text()
    guide.run("Take failed cards out of service", portal)
    assert [state == "quarantined" for state in states(portal)] == [False, True]
    assert not guide.steps


def test_serving_a_model_ranks_every_candidate(portal, lab, tmp_path):
    guide = Guide("serving-a-model")
    guide.write_files(portal.folder)
    put(tmp_path / "assets/models/Qwen/Qwen2.5-7B-Instruct", model_files())
    put(tmp_path / "hurried/bin", {"python3": HURRIED_PYTHON.encode()})
    (tmp_path / "hurried/bin/python3").chmod(0o755)
    portal.environment["BENCHYARD_ASSETS"] = str(tmp_path / "assets")
    lab.with_only(A100, H100)
    behaviour = {"ttft_ms": 20, "tpot_ms": 0.4, "slots": 8, "tokens_per_chunk": 64, "slowdown": 0}
    stacks = (
        lab.serving_stack(
            name=name,
            framework=name,
            script=lab.serving_script(**behaviour),
            local_recipe={"prefix": str(tmp_path / "hurried")},
        )
        for name in ("vllm", "sglang")
    )
    start(portal, lab, *stacks)
    guide.run("Run the search", portal)
    [ranking], _ = json.JSONDecoder().raw_decode(guide.run("Read the ranking", portal))
    assert ranking["traffic"] == 200
    assert [one["cards"] >= 1 for one in ranking["candidates"]] == 4 * [True]
    assert "SGLang" in (portal.folder / "serving.html").read_text()
    assert not guide.steps


def test_gating_commits_blocks_a_slow_branch_and_finds_its_commit(portal, lab, tmp_path):
    guide, repo = Guide("gating-commits"), Repo(tmp_path / "engine")
    engine = "import time\n\ndef search():\n    time.sleep({})\n"
    repo.commit({"engine.py": engine.format(0.01), "benchyard.yaml": None, "bench.py": None})
    repo.git("clone", "--quiet", "--bare", ".", origin := str(tmp_path / "engine.git"))
    repo.git("remote", "add", "origin", origin)
    repo.git("config", "user.name", "Author")
    repo.git("config", "user.email", "author@example.com")
    start(portal, lab.with_only(V100))

    guide.run("Register the repository", portal, folder=repo.folder)
    portal.call("PATCH", "projects/engine", json={"local_engine": True}).raise_for_status()
    guide.write_files(repo.folder)
    guide.run("Commit a benchmark", portal, folder=repo.folder)
    repo.git("switch", "--quiet", "--create", "my-branch")
    culprit = repo.commit({"engine.py": engine.format(0.02)})
    repo.commit()
    repo.git("push", "--quiet", "origin", "my-branch")
    assert "latency" in guide.run("Gate a branch", portal, exits=3)
    assert culprit[:7] in guide.run("Find the commit", portal)
    assert portal.get("bisections/1").json()["first_bad"] == culprit
    assert not guide.steps


def test_fleet_keeps_the_old_portals_account_and_runs_on_each_host(fleet, nvml_library, tmp_path):
    guide, portal, names = Guide("fleet"), fleet.portal, ("rack1", "rack2")
    cards = [replace(V100, uuid=f"GPU-{number}0000000-aaaa") for number in range(len(names))]
    lab = Lab(tmp_path / "cards", nvml_library, cards)  # it has the figures of every host's cards
    with portal_in(tmp_path / "old") as old:
        portal.token = old.add_user().add_stacks(lab.pytorch_stack()).token
        guide.run("Back up the old portal", old, folder=portal.folder)
    printed = guide.run("Restore the backup, and make the hosts' role", portal)
    settings = {**fleet.environment, "DATABASE_URL": printed.rpartition("DATABASE_URL=")[2].strip()}
    portal.start([*guide.service("Start the portal"), "--port", "0"])
    worker = guide.service("Add a GPU host")
    for name, card in zip(names, cards, strict=True):
        own = Lab(tmp_path / f"{name}-cards", nvml_library, [card]).environment
        own |= {"BENCHYARD_HOST_NAME": name, "DOCKER_HOST": "unix:///no-docker"}
        host = fleet.parts.enter_context(portal_in(tmp_path / name, **settings, **own))
        fleet.parts.callback(kill_all, host)
        host.start(worker, ready="(worker is ready)")
    portal.wait(lambda: len(states(portal)) == len(cards))
    guide.run("Try every card", portal)
    assert sorted(run["host"] for run in portal.get("runs").json()["items"]) == list(names)
    assert list(guide.steps) == ["Point the portal at the new services"]
