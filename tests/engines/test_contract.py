"""What every engine promises."""

import json
import os
import re
import threading

import psutil

from benchmarks.engines.base import Launch
from benchmarks.workloads.job import Stage
from tests.standin.lab import A100
from tests.support.gpus import REPORT, STUBBORN
from tests.support.needs import eventually

PRINT_ENVIRONMENT = "import json, os; print('ENV', json.dumps(dict(os.environ)))" + REPORT


def environment_in(log):
    return json.loads(next(line for line in log.splitlines() if line.startswith("ENV"))[4:])


def test_throughput_is_the_batch_over_the_step_time(any_bench):
    outcome = any_bench.run(REPORT, batch_size=8)
    assert outcome.reason == ""
    assert outcome.metrics["forward_throughput"] == 80
    assert outcome.metrics["training_throughput"] == 20
    assert any_bench.spool.outcome() == outcome


def test_both_streams_reach_the_log_unchanged(any_bench):
    script = r"""
import os, time
os.write(2, b"half a line, ")
os.write(1, "  gr\u00fc".encode()[:-1]); time.sleep(0.1); os.write(1, b"\xbc\xc3\x9fe\t\n")
"""
    outcome = any_bench.run(script + REPORT + "os.write(2, b'and no line end')")
    assert outcome.reason == ""
    assert any_bench.log.splitlines()[1:] == ["  grüße\t", "half a line, and no line end"]


def test_workload_gets_none_of_the_portals_secrets(any_bench, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "postgres://user:hunter2@db/lab")
    monkeypatch.setenv("ANYTHING_ELSE", "hunter2")
    any_bench.run(PRINT_ENVIRONMENT)
    assert "hunter2" not in any_bench.log
    assert environment_in(any_bench.log)["CUDA_VISIBLE_DEVICES"] == ""


def test_workload_is_pinned_by_uuid(any_bench, lab):
    assert any_bench.run(PRINT_ENVIRONMENT, A100).reason == ""
    assert environment_in(any_bench.log)["CUDA_VISIBLE_DEVICES"] == A100.uuid


def test_wall_time_stops_a_silent_process_that_ignores_sigterm(any_bench):
    outcome = any_bench.run(STUBBORN, wall_time_s=4)
    assert (outcome.reason, outcome.measurement) == ("wall_time", None)
    assert "last words" in any_bench.log
    assert list(any_bench.engine.jobs()) == []


def test_cancel_stops_a_silent_process_that_ignores_sigterm(any_bench):
    def cancel():
        eventually(lambda: "last words" in any_bench.log)
        any_bench.spool.request_stop("cancelled")

    threading.Thread(target=cancel).start()
    assert any_bench.run(STUBBORN).reason == "cancelled"
    assert "last words" in any_bench.log
    assert list(any_bench.engine.jobs()) == []


def test_stopped_workload_that_exits_cleanly_is_no_success(any_bench):
    polite = "import signal, sys, time\nsignal.signal(15, lambda *_: sys.exit(0))\ntime.sleep(600)"
    assert any_bench.run(REPORT + polite, wall_time_s=3).reason == "wall_time"


def test_child_that_leaves_the_session_does_not_survive(any_bench):
    script = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)"
    assert any_bench.run(script + REPORT).reason == ""
    assert list(any_bench.engine.jobs()) == []


def test_memory_limit_is_enforced(any_bench):
    script = "import time; held = b'x' * 400 * 2**20; time.sleep(600)"
    outcome = any_bench.run(script, memory_bytes=100 * 2**20, wall_time_s=60)
    assert (outcome.reason, outcome.detail) == ("out_of_host_memory", "The limit was 100 MiB.")


def test_crash_is_a_workload_error_with_its_last_error(any_bench):
    outcome = any_bench.run(REPORT + "raise ValueError('no such layer')")
    assert (outcome.reason, outcome.detail) == ("workload_error", "ValueError: no such layer")
    assert outcome.measurement is None


def test_death_by_signal_reads_the_same_in_every_engine(any_bench):
    assert any_bench.run("import os; os.abort()").detail == "It was ended by SIGABRT."


def test_missing_program_is_reported(any_bench):
    outcome = any_bench.run(framework="caffe", iterations=1)
    assert (outcome.reason, outcome.may_linger) == ("workload_error", False)
    assert re.search('no program "caffe"|caffe.*No such file', any_bench.log)
    assert list(any_bench.engine.jobs()) == []


def test_memory_and_cpu_of_the_whole_process_tree_are_recorded(any_bench):
    child = "import time; kept = b'x' * (60 * 2**20)\n"
    child += "while time.process_time() < 1.2: pass\ntime.sleep(2)"
    script = f"""
import subprocess, sys
for one in [subprocess.Popen([sys.executable, "-c", {child!r}]) for _ in range(2)]: one.wait()
"""
    outcome = any_bench.run(script + REPORT)
    assert 120 <= outcome.peak_memory_bytes / 2**20 <= 170
    assert 2.3 <= outcome.cpu_s <= 3.2


def test_engine_knows_the_workloads_processes_from_others(any_bench):
    stage = Stage(("sh", "-c", "sleep 613 & wait"), {})

    def sleepers():
        found = psutil.process_iter(["cmdline"])
        return [one.pid for one in found if one.info["cmdline"] == ["sleep", "613"]]

    launch = Launch(stage, any_bench.location, "trial-1", 2**30)
    with any_bench.engine.start(launch, lambda *_: None) as process:
        eventually(lambda: any(map(process.owns, sleepers())))
        assert not process.owns(os.getpid())


def test_kernels_that_the_driver_compiled_are_there_for_the_next_trial(any_bench, lab):
    kernel = f"os.environ['CUDA_CACHE_PATH'] + '/{any_bench.settings.installation}'"
    assert any_bench.run(f"import os; os.makedirs({kernel})" + REPORT, A100).reason == ""
    assert any_bench.run(f"import os; os.rmdir({kernel})" + REPORT, A100).reason == ""
