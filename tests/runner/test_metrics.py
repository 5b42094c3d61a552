"""What becomes of the metrics that a real process prints."""

import json
from dataclasses import asdict

import pytest

from benchmarks.analysis import verdicts
from benchmarks.metrics import Better, Metric
from benchmarks.runner.plan import Outcome
from benchmarks.workloads.registered.definition import Registered
from tests.standin.lab import V100
from tests.support.gpus import REPORT

LATENCY, SCORE = Metric("latency", "ms", Better.LOWER), Metric("score", "", Better.HIGHER)
ON_THE_GPU = 'timing.emit("environment", device="gpu")'


def run(bench, *lines, metrics=(LATENCY,), **how):
    script = "\n".join(["import time, timing", *lines])
    command = "python3 workload.py job.json"
    own = Registered(name="own", title="Own", command=command, script=script, metrics=metrics)
    return bench.run(workload=own, **how)


def test_script_that_prints_only_its_metrics_has_a_clean_result(bench):
    printed = """print('{"event": "metric", "name": "latency", "value": 0}')"""
    outcome = run(bench, printed, "timing.metric('score', -2.5)", metrics=(LATENCY, SCORE))
    assert (outcome.reason, outcome.metrics) == ("", {"latency": 0, "score": -2.5})
    assert verdicts.doubts(outcome.measurement, outcome.environment) == []
    assert bench.spool.outcome() == outcome


def test_undeclared_and_repeated_metrics_are_named(bench):
    calls = [f"timing.metric{pair}" for pair in (("latency", 9), ("latency", 4), ("jitter", 0.5))]
    outcome = run(bench, *calls)
    assert (outcome.metrics, outcome.measurement.undeclared_metrics) == (
        {"latency": 4},
        {"jitter": 0.5},
    )
    undeclared, repeated = verdicts.remarks(outcome.measurement, {})
    assert ("jitter = 0.5" in undeclared, "latency" in repeated) == (True, True)


def test_timed_steps_and_a_metric_of_its_own_go_together(bench):
    training = Metric("training_throughput", "images/s", Better.HIGHER)
    outcome = run(bench, REPORT, "timing.metric('latency', 3)", metrics=(LATENCY, training))
    assert outcome.metrics == {"latency": 3, "training_throughput": 20}
    assert outcome.measurement.undeclared_metrics == {"forward_throughput": 80}


@pytest.mark.parametrize(
    ("line", "how", "reason", "words"),
    [
        (
            "timing.metric('latencey', 1)",
            {},
            "incomplete",
            "not report latency. It reported latencey",
        ),
        (
            "timing.metric('latency', 1)",
            {"metrics": (LATENCY, SCORE)},
            "incomplete",
            "report score",
        ),
        ("timing.metric('latency', 1)", {"metrics": ()}, "incomplete", "It reported latency"),
        ("print('latency: 12.5 ms')", {}, "incomplete", "timing.metric"),
        ("timing.metric('latency', 1)", {"card": V100}, "incomplete", "which device"),
        ("timing.metric('latency', 1)", {"soak_s": 5}, "incomplete", "soaked"),
        ("timing.emit('metric', name='latency', value=1, unit='s')", {}, "workload_error", '"s"'),
        ("timing.emit('metric', name='latency', value='1')", {}, "workload_error", "malformed"),
        ("timing.emit('metric', name='latency', value=True)", {}, "workload_error", "malformed"),
        ("timing.metric('latency', float('nan'))", {}, "workload_error", "latency"),
        ("[timing.metric(f'm{n}', n) for n in range(1001)]", {}, "workload_error", "1,000 metrics"),
    ],
)
def test_trial_without_its_declared_metrics_fails_and_says_why(
    bench, lab, line, how, reason, words
):
    outcome = run(bench, line, **how)
    assert (outcome.reason, outcome.metrics, words in outcome.detail) == (reason, {}, True), outcome


@pytest.mark.parametrize("marked", [False, True])
def test_card_is_watched_throughout_or_in_the_phase_that_the_script_marks(bench, lab, marked):
    lab.intrude(V100, pid=4242)
    mark = "timing.emit('phase', name='measure')" if marked else ""
    lines = [ON_THE_GPU, "time.sleep(0.6)", mark, "time.sleep(2.4)", "timing.metric('latency', 1)"]
    measured = run(bench, *lines, card=V100).measurement
    [(start_s, _)] = measured.windows
    assert (start_s > 0.6, [one.pid for one in measured.foreign]) == (marked, [4242])
    assert measured.energy_j == pytest.approx(measured.mean_power_w * measured.timed_s)


def test_outcome_whose_metrics_cannot_be_read_counts_as_none(bench):
    stored = asdict(run(bench, "timing.metric('latency', 1)"))
    del stored["metrics"]
    (bench.spool.folder / "outcome.json").write_text(json.dumps(stored))
    assert bench.spool.outcome() is None
    bench.spool.write_outcome(Outcome("cancelled"))
    assert bench.spool.outcome().reason == "cancelled"
