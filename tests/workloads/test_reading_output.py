import csv

import pytest

from benchmarks.workloads.caffe.log import CaffeLog
from benchmarks.workloads.events import BadEvent, parse_event
from benchmarks.workloads.failures import classify, excerpt
from benchmarks.workloads.job import Job
from benchmarks.workloads.registered.tf_cnn_log import TfCnnLog
from benchmarks.workloads.registry import BUILT_IN
from tests.support.needs import shared


def public_log(name):
    return shared(f"logs/{name}").read_text().splitlines()


def test_log_of_caffe_on_a_real_gpu_is_read():
    log = CaffeLog()
    events = [
        event for line in public_log("caffe/bvlc_gpu_alexnet_2016.log") for event in log(line)
    ]
    assert events[0] == {"event": "environment", "device": "gpu"}
    assert sum(event["event"] == "steps" for event in events) == 10
    assert 128 / events[-1]["forward_step_s"] == pytest.approx(3018.51, abs=0.01)
    assert 128 / events[-1]["training_step_s"] == pytest.approx(994.79, abs=0.01)


def test_nvidia_caffes_grouped_iterations_are_counted():
    log = CaffeLog(nvidia=True)
    events = [e for line in public_log("caffe/nvcaffe_tensorrt_excerpt.log") for e in log(line)]
    assert sum(event["count"] for event in events if event["event"] == "steps") == 50_000
    assert events[-1]["forward_step_s"] == pytest.approx(0.982514e-3)


def test_nvidia_caffes_versions_warm_up_and_unprinted_last_group_are_read():
    said = [
        *("This is NVCaffe 0.17.3 started at", "CuDNN version: 7605", "CUDA version: 10020"),
        *("Initialization for 5 iterations.", "Testing for 13 iterations."),
        *("Iterations: 0-10 average forward-backward time: 9 ms.", "Average time per layer:"),
        *("synthetic/data\tforward: 1 ms.", "Average Forward pass: 3 ms."),
        *("Average Backward pass: 6 ms.", "*** Benchmark ends ***"),
    ]
    log = CaffeLog(nvidia=True)
    events = [e for text in said for e in log(f"I0101 00:00:00.000000 1 stages.cpp:1] {text}")]
    facts = {name: value for event in events for name, value in event.items()}
    assert (facts["framework_version"], facts["cuda"], facts["cudnn"]) == (
        "0.17.3",
        "10.2",
        "7.6.5",
    )
    assert [event["count"] for event in events if event["event"] == "steps"] == [10, 3]
    assert (facts["warmup_steps"], facts["forward_step_s"]) == ({"training": 5}, 0.002)


def test_tf_cnn_benchmarks_logs_give_their_published_figures():
    rows = [row for row in csv.DictReader(public_log("expected.csv")) if "/cnn_" in row["file"]]
    assert len(rows) == 5
    for row in rows:
        log = TfCnnLog()
        events = [event for line in public_log(row["file"]) for event in log(line)]
        facts = {name: value for event in events for name, value in event.items()}
        assert (facts["device"], facts["batch_size"]) == ("gpu", int(row["batch_size"]))
        assert sum(event.get("count", 0) for event in events) == 100
        for way in ("forward", "training"):
            rate = f"{way}_step_s" in facts and facts["batch_size"] / facts[f"{way}_step_s"]
            assert rate == pytest.approx(float(row[f"{way}_throughput"] or 0)), row["file"]


def test_excerpt_of_a_real_failure_is_short_and_ends_at_its_cause():
    lines = [line.strip() for line in public_log("tensorflow/tf_resource_exhausted.log")]
    shown = excerpt(lines, classify(lines, "gpu")[1])
    assert len(shown) <= 5
    assert ("ResourceExhaustedError" in shown[-2], "Resource exhausted" in shown[-1]) == (
        True,
        True,
    )


def test_real_tensorflow_out_of_memory_is_recognised():
    assert classify(public_log("tensorflow/tf_resource_exhausted.log"), "gpu")[0] == "out_of_memory"
    assert classify(public_log("tensorflow/tf_cut_off_no_error.log"), "gpu")[0] is None


@pytest.mark.parametrize(
    ("step_ms", "calls"),
    [(60_000, [1, 3]), (500, [1, 40]), (10, [1, 50, 2000]), (0.1, [1, 5000, 50_000])],
)
def test_caffe_auto_calibrates_and_only_its_last_call_counts(step_ms, calls):
    made, results = [], []
    for stage in BUILT_IN["lenet"].stages(Job("caffe", BUILT_IN["lenet"], 1, "gpu")):
        assert stage.command[-2:] == ("-gpu", "0")
        made.append(int(stage.command[5]))
        said = [f"Average {way} pass: {step_ms / 2} ms." for way in ("Forward", "Backward")]
        for message in [*said, "*** Benchmark ends ***"]:
            results += stage.translate(f"I0101 00:00:00.000000 1 stages.cpp:1] {message}")
    assert made == calls
    assert [event["event"] for event in results] == ["result"]


@pytest.mark.parametrize("line", ["hello", '{"loss": 1}', '{"event": "someone else\'s"}'])
def test_other_lines_are_not_events(line):
    assert parse_event(line) is None


@pytest.mark.parametrize(
    "line",
    [
        '{"event": "steps", "seconds": [0.1',
        '{"event": "steps", "seconds": [1e999]}',
        '{"event": "phase"}',
        '{"event": "steps", "count": null, "mean_s": 1}',
        '{"event": "result", "method": "none"}',
        '{"event": "result", "method": "m", "forward_step_s": 1, "items_per_step": 0}',
        '{"event": "phase", "name": "a\\u0000"}',
        '{"event": "phase", "name": "\\ud800"}',
        '{"event": "environment", "parameters": "many"}',
        '{"event": "plan", "phases": []}',
        '{"event": "file", "name": "a", "base64": "?"}',
    ],
)
def test_malformed_event_is_refused(line):
    with pytest.raises(BadEvent):
        parse_event(line)
