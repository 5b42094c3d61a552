"""The built-in workload that times kernel launches."""

import pytest

from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from tests.standin.lab import V100

ARGS = {"launches": 50, "seconds": 0.1}


def test_it_needs_no_other_field_and_its_parameters_sweep():
    [run] = parse_request({"topology": "launch_latency"}).runs
    assert str(run) == "Kernel launch latency"
    swept = parse_request({"topology": "launch_latency", "args": {"launches": [1, 10]}}).runs
    assert [dict(run.args)["launches"] for run in swept] == [1, 10]


@pytest.mark.parametrize(
    ("field", "value"), [("batch_size", 8), ("iterations", 5), ("precision", "fp16")]
)
def test_field_that_it_would_ignore_is_refused(field, value):
    with pytest.raises(InvalidRequest) as refused:
        parse_request({"topology": "launch_latency", field: value})
    assert [problem.field for problem in refused.value.problems] == [field]


@pytest.mark.slow
def test_real_pytorch_reports_both_latencies_and_no_cpu_passes_for_a_gpu(framework_bench, lab):
    bench = framework_bench("pytorch-cpu")
    job = {"framework": "pytorch", "topology": "launch_latency", "batch_size": 1, "args": ARGS}
    outcome = bench.run(**job)
    assert (outcome.reason, outcome.environment["device"]) == ("", "cpu")
    assert outcome.metrics.keys() == {"launch_latency", "round_trip_latency"}
    assert min(outcome.metrics.values()) > 0
    assert list(outcome.measurement.phases) == ["measure"]
    assert bench.run(card=V100, **job).reason == "cpu_fallback"
