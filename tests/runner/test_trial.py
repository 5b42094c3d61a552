import io
import threading
import tracemalloc
import zipfile

import pytest

from benchmarks.runner import log
from benchmarks.runner.spool import EVENTS, PROFILE, SAMPLES, Busy, Spool
from tests.standin.lab import BLIND, V100
from tests.support.gpus import REPORT, STUBBORN
from tests.support.needs import eventually

STEADY = {"iterations": 12, "warmup": 3}  # 2.4 s of timed steps at 50 ms


def test_card_without_power_readings_gives_a_result_with_blanks(bench, lab):
    outcome = bench.run(lab.script(0.05), BLIND, **STEADY)
    measured = outcome.measurement
    assert outcome.metrics["training_throughput"] > 0
    assert (measured.energy_j, measured.mean_power_w) == (None, None)
    samples = bench.records(SAMPLES)
    assert {(sample["power_w"], sample["energy_j"]) for sample in samples} == {(None, None)}
    assert max(sample["clock_mhz"] for sample in samples) == BLIND.clock_mhz


def test_numbers_that_the_user_gives_are_exact(bench, lab):
    measured = bench.run(lab.script(0.001), V100, iterations=7, warmup=2).measurement
    assert measured.steps == {"forward": 7, "training": 7}
    assert measured.warmup_steps == {"forward": 2, "training": 2}
    phases = [phase["name"] for phase in bench.spool.progress()["phases"]]
    assert phases == ["starting", "warmup", "forward", "training", "finishing"]
    steps = [event["seconds"] for event in bench.records(EVENTS) if event["event"] == "steps"]
    assert sum(map(len, steps)) == 14


def test_workload_that_reports_the_cpu_is_stopped_as_a_fallback(bench, lab):
    script = "import timing; timing.emit('environment', device='cpu')" + STUBBORN
    assert bench.run(script, V100).reason == "cpu_fallback"


def test_lost_card_stops_the_trial(bench, lab):
    def lose():
        eventually(lambda: "last words" in bench.log)
        lab.change(V100, flags="lost")

    threading.Thread(target=lose).start()
    assert bench.run(STUBBORN, V100).reason == "device_lost"
    assert list(bench.engine.jobs()) == []


def test_driver_that_does_not_match_its_library_is_named(bench, lab):
    (lab.folder / "mismatch").touch()
    assert bench.run(REPORT, V100).reason == "driver_mismatch"


def test_error_text_on_the_way_does_not_spoil_a_success(bench):
    assert bench.run("print('ResourceExhaustedError, retrying')" + REPORT).reason == ""


@pytest.mark.parametrize(
    ("script", "job"),
    [
        ("print('and then nothing')", {}),
        (REPORT.replace("device=", "other="), {}),
        (REPORT.replace("[0.4, 0.4]", "[]"), {}),
        (REPORT, {"iterations": 3}),
        (REPORT, {"profile": True}),
    ],
)
def test_workload_that_does_less_than_asked_is_incomplete(bench, script, job):
    outcome = bench.run(script, **job)
    assert (outcome.reason, outcome.measurement) == ("incomplete", None)


@pytest.mark.parametrize("step", ["0", "-1", "float('nan')", "float('inf')", "'fast'", "None"])
def test_impossible_step_time_is_never_a_result(bench, step):
    outcome = bench.run(REPORT.replace("forward_step_s=0.1", f"forward_step_s={step}"))
    assert outcome.reason == "workload_error"
    assert "malformed event" in outcome.detail


def test_flood_of_output_keeps_its_head_and_its_tail(bench):
    script = "import sys; print('head')\nfor _ in range(300): sys.stdout.write('x' * 100_000)\n"
    assert bench.run(script + "print('\\ntail')" + REPORT).reason == ""
    assert len(bench.log) < log.HEAD_BYTES + 2 * log.TAIL_BYTES
    assert "\nhead\n" in bench.log[:100]
    assert "bytes left out" in bench.log
    assert bench.log.endswith("\ntail\n")


@pytest.mark.parametrize(
    "piece",
    ["b'x' * 2**20", "os.urandom(2**20)", "b'y\\n' * 2**19"],
    ids=["one", "binary", "short"],
)
@pytest.mark.slow
def test_gigabyte_of_output_exhausts_nothing(bench, piece):
    script = f"import os\npiece = {piece}\nfor _ in range(1024): os.write(1, piece)\nprint()"
    tracemalloc.start()
    try:
        outcome = bench.run(f"{script}\nraise ValueError('the end')")
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (outcome.detail, outcome.excerpt[-1]) == ("ValueError: the end",) * 2
    assert all(line.isprintable() and len(line) <= 500 for line in outcome.excerpt)
    assert sum(file.stat().st_size for file in bench.spool.folder.iterdir()) < 9 * 2**20
    assert peak_bytes < 64 * 2**20


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ("'environment', **{str(n): 'x' * 1000}", "64 KiB"),
        ("'layers', rows=[{'name': 'x' * 1000, 'kind': '', 'step_s': 1}]", "4 MiB of layers"),
        ("'file', name=str(n), base64=''", "100 files"),
        ("'file', name='one', base64='A' * 60_000", "128 MiB of events"),
    ],
)
@pytest.mark.slow
def test_endless_events_end_the_trial(bench, event, words):
    outcome = bench.run(
        f"import itertools, timing\nfor n in itertools.count(): timing.emit({event})"
    )
    assert (outcome.reason, words in outcome.detail) == ("workload_error", True)
    assert len(str(outcome)) < 5 * 2**20


@pytest.mark.parametrize("length", [5, log.LINE_BYTES - 10, 3 * log.LINE_BYTES])
def test_event_on_a_line_that_a_progress_bar_left_open_counts(bench, length):
    assert bench.run(f"print('#' * {length}, end='', flush=True)" + REPORT).reason == ""
    assert (bench.log.count("#"), "event" in bench.log) == (length, False)


def test_too_old_a_driver_is_named_in_place_of_the_fallback_that_it_causes(bench, lab):
    script = "print('The NVIDIA driver on your system is too old')\n"
    script += "import timing; timing.emit('environment', device='cpu')"
    assert bench.run(script + STUBBORN, V100).reason == "driver_mismatch"


@pytest.mark.parametrize("said", ["batch_size=4", "precision='fp16'"])
def test_workload_that_measures_something_else_has_no_result(bench, said):
    outcome = bench.run(REPORT.replace("device=", f"{said}, device="))
    assert (outcome.reason, outcome.measurement) == ("workload_error", None)
    assert "was asked for" in outcome.detail


def test_profile_files_stay_inside_their_zip(bench):
    script = """
import timing
timing.emit("environment", device="cpu")
timing.emit("layers", rows=[{"name": "conv1", "kind": "conv", "step_s": 0.5}])
timing.emit_file("/../../trace.bin", bytes(range(256)) * 1000)
"""
    assert bench.run(script, profile=True).layers[0]["name"] == "conv1"
    with zipfile.ZipFile(io.BytesIO(bench.spool.read(PROFILE, 0, 2**20))) as archive:
        assert archive.read("trace.bin") == bytes(range(256)) * 1000


def test_spool_has_one_holder(tmp_path):
    with Spool(tmp_path).held(), pytest.raises(Busy), Spool(tmp_path).held():
        pass


def test_torn_record_is_not_read(tmp_path):
    spool = Spool(tmp_path)
    spool.append(SAMPLES, b'{"time":1}\n{"ti')
    assert list(spool.records(SAMPLES)) == [({"time": 1}, 11)]
