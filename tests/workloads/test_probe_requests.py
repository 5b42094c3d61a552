"""What a request for a hardware workload becomes, and how its wrong results are judged."""

from dataclasses import replace
from datetime import timedelta

import pytest

from benchmarks.analysis.counted_trials import MeasuredTrial, select
from benchmarks.analysis.measurements import OWN_METRICS, Measurement, Part
from benchmarks.analysis.verdicts import Doubt, DoubtReason, doubts
from benchmarks.scheduling.admission import admit
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from tests.scheduling.test_compatibility import LAB


def refused_fields(**fields):
    with pytest.raises(InvalidRequest) as refused:
        admit(parse_request(fields).runs, LAB)
    return [problem.field for problem in refused.value.problems]


@pytest.mark.parametrize(
    ("topology", "precision", "gpus"),
    [("gemm", "fp32", 1), ("burn_in", "auto", 1), ("all_reduce", "fp32", 2)],
)
def test_probe_with_no_other_field_is_one_run(topology, precision, gpus):
    [run] = parse_request({"topology": topology}).runs
    assert (run.precision, run.gpus, run.wall_time) == (precision, gpus, None)


@pytest.mark.parametrize(
    ("model", "lacking"), [("B200", []), ("A100", ["fp8"]), ("V100", ["tf32", "bf16", "fp8"])]
)
def test_all_precisions_leaves_out_by_name_those_that_the_card_lacks(model, lacking):
    request = parse_request({"topology": "gemm", "precision": "all", "gpu_model": model})
    admission = admit(request.runs, LAB)
    each = ["fp32", "tf32", "fp16", "bf16", "fp8", "fp64"]
    assert [run.spec.precision for run in admission.runs] == [p for p in each if p not in lacking]
    assert [(one.run.precision, one.problem.field) for one in admission.left_out] == [
        (precision, "precision") for precision in lacking
    ]


def test_all_precisions_are_each_workloads_own():
    fields = {"topology": ["lenet", "memory_bandwidth"], "framework": "pytorch", "batch_size": 1}
    request = parse_request({**fields, "precision": "all"})
    assert [(run.topology, run.precision) for run in request.runs] == [
        ("lenet", "fp32"),
        ("memory_bandwidth", "fp32"),
        *(("lenet", precision) for precision in ("tf32", "fp16", "bf16")),
    ]
    assert not request.left_out
    named_too = parse_request({**fields, "precision": ["all", "fp8"]})
    assert [one.run.precision for one in named_too.left_out] == ["fp8", "fp8"]


@pytest.mark.parametrize(
    "fields",
    [
        {"topology": "lenet", "precision": "fp8"},
        {"topology": "lenet", "precision": "fp64"},
        {"topology": "gemm", "precision": "auto"},
        {"topology": "gemm", "precision": "fp8", "gpu_model": "A100"},
        {"topology": "gemm", "precision": "fp8", "stack": "pytorch-2.3-cuda11.8"},
    ],
)
def test_precision_that_the_workload_card_or_stack_lacks_is_refused(fields):
    assert set(refused_fields(framework="pytorch", **fields)) == {"precision"}


def test_caffe_is_refused_several_gpus():
    assert set(refused_fields(topology="lenet", framework="caffe", gpu_model="cpu", gpus=2)) == {
        "gpus"
    }


def test_long_burn_in_runs_once_with_time_for_its_seconds():
    night = {"topology": "burn_in", "args": {"seconds": 36_000}}
    [run] = parse_request(night).runs
    assert timedelta(hours=10) < run.wall_time < timedelta(hours=12)
    assert run.repeats == 1
    [run] = parse_request({**night, "wall_time": "20h", "repeats": 2}).runs
    assert (run.wall_time, run.repeats) == (timedelta(hours=20), 2)
    assert refused_fields(**night, wall_time="10h") == ["wall_time"]


def test_wrong_results_are_a_doubt_on_their_card_that_no_other_trial_replaces():
    card = Measurement(OWN_METRICS, 1, {}, 60)
    parts = [Part("wrong_results", 0, 0), Part("wrong_results", 3, 1)]
    measured = replace(card, parts=parts, by_device={"GPU-a": card, "GPU-b": card})
    [doubt] = doubts(measured, {})
    assert (doubt.reason, doubt.device, "3" in doubt.text) == ("wrong_results", "GPU-b", True)
    disturbed = MeasuredTrial(1, {}, measured, {}, [doubt, Doubt(DoubtReason.BUSY_HOST, "")])
    assert select([disturbed, MeasuredTrial(2, {}, card, {})]).set_aside == {}
