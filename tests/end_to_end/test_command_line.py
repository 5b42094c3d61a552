"""A live portal, driven through the `benchyard` command alone."""

import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager, suppress

import openpyxl
import pytest

from tests.end_to_end.test_sweeps import GATED
from tests.portal.test_commands import assert_refused
from tests.standin.lab import V100
from tests.support.gpus import REPORT
from tests.support.needs import free_port
from tests.support.portal import BENCHYARD, ROOT

pytestmark = pytest.mark.slow

ON_V100 = ("--stack", "simulated", "--topology", "LeNet", "--gpu-model", "V100", "--repeats", "1")


def gated_stack(lab, tmp_path):
    script = "print('before the gate', flush=True)" + GATED.format(gate=str(tmp_path / "gate"))
    return lab.stack(script=f"{script}print('after the gate'){REPORT}")


@pytest.fixture
def live(live, tmp_path):
    return live.add_stacks(gated_stack(live.lab, tmp_path))


@pytest.fixture
def up(portal, lab, tmp_path):
    """Starts a portal of the test's own, always on one port."""
    port = str(free_port())
    portal.environment.update(lab.with_only(V100).environment)
    portal.add_user().add_stacks(gated_stack(lab, tmp_path))
    portal.environment.update(
        BENCHYARD_URL=f"http://127.0.0.1:{port}", BENCHYARD_TOKEN=portal.token
    )

    def start():
        portal.start((BENCHYARD, "up", "--port", port))
        portal.wait(lambda: answer(portal, "devices"))

    return start


def answer(portal, *arguments):
    done = portal.command(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@contextmanager
def started(portal, *arguments, **streams):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
    with subprocess.Popen(
        [BENCHYARD, *arguments], env=portal.environment, text=True, **streams
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(stream, words):
    assert any(words in line for line in stream), f"it ended without saying: {words}"


def test_from_a_file_to_its_results(live, tmp_path):
    assert V100.uuid in live.command("devices").stdout
    (file := tmp_path / "sweep.yaml").write_text(
        "name: Sizes\nbatch_size: [8, 16]\nprecision: int8"
    )
    assert_refused(live.command("submit", file, *ON_V100), 'Line 3: Unknown precision "int8"')
    sweep = ("submit", file, *ON_V100, "--precision", "fp32,bf16", "--private")
    rehearsal = live.command(*sweep, "--dry-run")
    assert ("2 runs" in rehearsal.stdout, "Left out (2)" in rehearsal.stderr) == (True, True)
    assert answer(live, "list") == []

    request = answer(live, *sweep, "--wait", "--key", "build 1")
    assert ([run["training_throughput"] for run in request["runs"]], request["private"]) == (
        [20, 40],
        True,
    )
    assert answer(live, *sweep, "--key", "build 1")["id"] == request["id"] == 1
    assert "40.00 images/s" in live.command("show", "1").stdout
    assert "measure" in live.command("show", "2", "--run").stdout
    assert live.command("logs", "1").stdout.count("after the gate\n") == 2
    saved = live.command("download", "1", "-o", tmp_path).stdout.strip()
    assert openpyxl.load_workbook(saved)["Results"].max_row == 3

    again = live.command("download", "1", "--format", "yaml", "-o", "-").stdout
    failed = live.command("submit", "-", "--batch_size=8,64", "--wait", stdin=again)
    assert (failed.returncode, "workload_error" in failed.stdout) == (1, True)
    assert [one["id"] for one in answer(live, "list", "--state", "failed")] == [2]
    assert live.command("list", "sizes").stdout.count("Sizes") == 2

    late = live.command("submit", *ON_V100, "--batch-size", "32", "--timeout", "1s")
    assert (late.returncode, "benchyard cancel 3" in late.stderr) == (4, True)
    assert live.command("cancel", "3").returncode == 0
    live.wait(lambda: answer(live, "show", "3")["state"] == "cancelled")
    assert_refused(live.command("show", "99"), "There is no request 99")
    live.environment["BENCHYARD_TOKEN"] = "wrong"
    assert_refused(live.command("list"), "does not accept BENCHYARD_TOKEN")


@pytest.mark.full
def test_waiting_and_following_ride_out_a_restart(portal, up, tmp_path):
    assert_refused(portal.command("list"), "does not answer (Connection refused)")
    up()
    with started(portal, "submit", *ON_V100, "--batch-size", "32", "--wait", "--json") as waiter:
        read_until(waiter.stderr, "Submitted request 1")
        with started(portal, "logs", "1", "--follow") as follower:
            read_until(follower.stdout, "before the gate")
            portal.interrupt()
            read_until(waiter.stderr, "Trying again")
            (tmp_path / "gate").touch()
            up()
            [run] = json.load(waiter.stdout)["runs"]
            assert [trial["state"] for trial in run["trials"]] == ["lost", "succeeded"]
            rest = follower.stdout.read()
            assert (rest.count("before the gate"), rest.count("after the gate")) == (1, 1)
            assert (waiter.wait(), follower.wait()) == (0, 0)


def test_terminal_gets_bars_and_ctrl_c_leaves_the_request_alone(live):
    ours, theirs = pty.openpty()
    live.environment.update(TERM="xterm", COLUMNS="120", LANG="C.UTF-8")
    arguments = ("submit", *ON_V100, "--batch-size", "32", "--wait")
    with started(live, *arguments, stderr=theirs) as waiter, os.fdopen(ours, "rb", 0) as terminal:
        os.close(theirs)
        shown = b""
        while b"LeNet on TensorFlow, batch 32" not in shown:
            shown += terminal.read(4096)
        waiter.send_signal(signal.SIGINT)
        with suppress(OSError):  # how a terminal says that the other end has closed
            while more := terminal.read(4096):
                shown += more
        assert (waiter.wait(), "━" in shown.decode(), b"goes on" in shown) == (130, True, True)
    assert answer(live, "show", "1")["state"] in ("queued", "running")


@pytest.mark.parametrize(
    ("sizes", "state"), [("8, 16", "succeeded"), ("8, 64", "failed"), ("8, 32", "cancelled")]
)
def test_manuals_ci_job_keeps_the_workbook_however_it_ends(live, tmp_path, sizes, state):
    manual = (ROOT / "docs/reference/command-line.md").read_text()
    recipe = manual[manual.index("#!/bin/sh") :].partition("```")[0]
    fields = f"stack: simulated\ntopology: lenet\nrepeats: 1\nbatch_size: [{sizes}]"
    (tmp_path / "nightly.yaml").write_text(fields)
    path = f"{BENCHYARD.parent}:{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": {**live.environment, "PATH": path, "BUILD_ID": "812"}}
    with subprocess.Popen(
        ["sh", "-c", recipe], stderr=subprocess.PIPE, text=True, **options
    ) as job:
        read_until(job.stderr, "Submitted request 1")
        if state == "cancelled":
            job.terminate()
        job.stderr.read()
    assert job.returncode == (state != "succeeded")
    assert openpyxl.load_workbook(tmp_path / "results.xlsx")["Results"].max_row == 3
    assert [(one["name"], one["state"]) for one in answer(live, "list")] == [("Build 812", state)]
