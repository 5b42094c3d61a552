"""The built-in workloads in real Caffe, TensorFlow and PyTorch."""

import io
import json
import math
import re
import zipfile

import pytest

from benchmarks.runner.spool import EVENTS, PROFILE
from benchmarks.workloads.frameworks import FRAMEWORKS
from benchmarks.workloads.job import Job
from benchmarks.workloads.networks.flops import flops_of
from benchmarks.workloads.networks.topologies import TOPOLOGIES
from tests.standin.lab import V100
from tests.workloads.published import PUBLISHED

pytestmark = pytest.mark.slow

# TensorFlow takes longest to start, so its cases of a shared rule are in the full suite.
TENSORFLOW = pytest.param("tensorflow", marks=pytest.mark.full)
EACH = pytest.mark.parametrize("framework", ["caffe", TENSORFLOW, "pytorch"])
SCRIPTED = pytest.mark.parametrize("framework", [TENSORFLOW, "pytorch"])
ONE_STEP = {"batch_size": 1, "iterations": 1, "warmup": 0}


USUAL_NETWORKS = [("caffe", "googlenet"), ("pytorch", "mobilenet_v2")]


@pytest.mark.parametrize(
    ("framework", "topology"),
    [
        pytest.param(one, name, marks=() if (one, name) in USUAL_NETWORKS else pytest.mark.full)
        for name in TOPOLOGIES
        for one in TOPOLOGIES[name].frameworks
    ],
)
def test_network_has_its_published_parameters(framework_bench, framework, topology):
    bench = framework_bench(f"{framework}-cpu")
    outcome = bench.run(framework=framework, topology=topology, **ONE_STEP)
    assert outcome.reason == "", bench.log
    facts, flops = outcome.environment, flops_of(TOPOLOGIES[topology].build())
    parameters, multiply_adds = PUBLISHED[topology]
    assert facts["parameters"] == parameters
    assert multiply_adds in (None, round(flops.forward / 2e9, 2))
    if framework == "caffe":  # counted from the shapes that Caffe itself worked out
        assert (facts["forward_flops"], facts["training_flops"]) == (flops.forward, flops.training)
    assert math.isfinite(float(re.search(r"(?:Initial|Last) loss: (\S+)", bench.log)[1]))


@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_only_caffe_is_left_out_and_only_for_a_transformer(topology):
    attends = any(layer.op == "attention" for layer in TOPOLOGIES[topology].build().layers)
    assert FRAMEWORKS.keys() - set(TOPOLOGIES[topology].frameworks) == (
        {"caffe"} if attends else set()
    )


def test_flops_are_those_that_pytorch_counts_in_the_networks_it_builds(framework_bench):
    """On tensors without data. A wrong stride or padding in the translation would show here."""
    bench = framework_bench("pytorch-cpu")
    jobs = {
        name: next(one.stages(Job("pytorch", one, 1, "cpu"))).files
        for name, one in TOPOLOGIES.items()
    }
    script = f"""{jobs["lenet"]["pytorch_model.py"]}
import json
from torch.utils.flop_counter import FlopCounterMode
for text in {[files["job.json"] for files in jobs.values()]!r}:
    job = json.loads(text)
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        Model(job)(torch.empty(1, *job["input_shape"]))
    print("COUNTED", job["topology"], counter.get_total_flops())
"""
    bench.run(script)
    counted = {name: int(count) for name, count in re.findall(r"COUNTED (\w+) (\d+)", bench.log)}
    assert counted == {name: flops_of(one.build()).forward for name, one in TOPOLOGIES.items()}


@SCRIPTED
def test_half_precisions_compute_the_same_loss_less_exactly(framework_bench, framework):
    bench, losses = framework_bench(f"{framework}-cpu"), {}
    for precision in ("fp32", "fp16", "bf16"):
        facts = bench.run(framework=framework, precision=precision, **ONE_STEP).environment
        assert (facts["precision"], facts["finite"], facts["tf32"]) == (precision, True, False)
        losses[precision] = float(re.search(r"Last loss: (\S+)", bench.log)[1])
    assert len(set(losses.values())) == 3
    assert list(losses.values()) == pytest.approx([losses["fp32"]] * 3, rel=0.03)


@SCRIPTED
def test_only_a_weight_update_lowers_the_loss(framework_bench, framework):
    bench, losses = framework_bench(f"{framework}-cpu"), []
    for options in ({}, {"iterations": 30}, {"iterations": 30, "weight_update": True}):
        bench.run(framework=framework, **{**ONE_STEP, **options})
        losses.append(float(re.search(r"Last loss: (\S+)", bench.log)[1]))
    assert losses[0] == losses[1] > losses[2]


@SCRIPTED
def test_tf32_is_switched_on_only_when_asked_for(framework_bench, framework):
    outcome = framework_bench(f"{framework}-cpu").run(
        framework=framework, precision="tf32", **ONE_STEP
    )
    assert (outcome.environment["tf32"], outcome.environment["xla"]) == (True, False)


def test_pytorch_profile_has_each_layers_backward_pass_and_its_own_trace(framework_bench):
    bench = framework_bench("pytorch-cpu")
    outcome = bench.run(framework="pytorch", profile=True, weight_update=True)
    ran = {(row["name"], row["kind"]) for row in outcome.layers if row["step_s"] > 0}
    names = [layer.name for layer in TOPOLOGIES["lenet"].build().layers]
    assert ran >= {(name, way) for name in names for way in ("forward", "backward")}
    assert ("weight_update", "update") in ran
    with zipfile.ZipFile(io.BytesIO(bench.spool.read(PROFILE, 0, 2**24))) as archive:
        events = json.loads(archive.read("trace.json"))["traceEvents"]
    assert sum(event.get("name") == "aten::convolution_backward" for event in events) == 2 * 3


@pytest.mark.full
def test_largest_batch_in_real_caffe_is_bounded_by_the_memory_limit(framework_bench):
    bench = framework_bench("caffe-cpu")
    # So wide that a few images fill the limit, and so plain that they take no time.
    wide = 'input: "x" input_shape { dim: 4 dim: 8000000 } '
    wide += 'layer { name: "a" type: "TanH" bottom: "x" top: "a" }'
    outcome = bench.run(
        framework="caffe", prototxt=wide, batch_size=4, search=True, memory_bytes=2**29
    )
    assert outcome.reason == "", bench.log
    assert outcome.largest_batch in (7, 8)  # an input and an output of 32 MB each, and Caffe itself
    assert "ran out of host memory" in outcome.detail


@EACH
def test_framework_that_cannot_see_the_gpu_fails_as_cpu_fallback(framework_bench, lab, framework):
    outcome = framework_bench(f"{framework}-cpu").run(card=V100, framework=framework, iterations=1)
    assert (outcome.reason, outcome.measurement) == ("cpu_fallback", None)


def test_caffe_figures_are_those_of_its_own_log(framework_bench):
    bench = framework_bench("caffe-cpu")
    outcome = bench.run(framework="caffe", batch_size=2, iterations=5, warmup=9)
    measured = outcome.measurement
    forward, backward = map(float, re.findall(r"Average \w+ pass: (\S+) ms", bench.log))
    assert outcome.metrics["forward_throughput"] == pytest.approx(2000 / forward)
    assert outcome.metrics["training_throughput"] == pytest.approx(2000 / (forward + backward))
    assert (measured.steps, measured.warmup_steps) == ({"training": 5}, {"training": 1})


def test_input_for_nvidias_fork_is_taken_off_the_time(framework_bench):
    """BVLC's Caffe has the layers that this input is made of, too."""
    bench = framework_bench("caffe-cpu")
    outcome = bench.run(framework="caffe", source="nvidia", batch_size=2, iterations=5)
    [total] = map(float, re.findall(r"Average Forward pass: (\S+) ms", bench.log))
    own = sum(map(float, re.findall(r"synthetic/\S+\tforward: (\S+) ms", bench.log)))
    assert own > 0
    assert outcome.metrics["forward_throughput"] == pytest.approx(2000 / (total - own))
    assert outcome.environment["parameters"] == 431_080
    assert bench.log.count("lr_mult: 1e-06") == 8


@pytest.mark.parametrize("batch_size", [16_384, 32_768])
def test_batch_beyond_caffes_indices_is_the_requests_fault(framework_bench, batch_size):
    job = {"framework": "caffe", "topology": "alexnet_group2", "iterations": 1}
    assert (
        framework_bench("caffe-cpu").run(batch_size=batch_size, **job).reason == "batch_too_large"
    )


@pytest.mark.parametrize("source", ["bvlc", "nvidia"])
def test_caffe_input_is_not_zero(framework_bench, source):
    """With zeros in and no bias, every class would be as likely as the next."""
    bench = framework_bench("caffe-cpu")
    losses = set()
    for _ in range(3):
        bench.run(framework="caffe", source=source, iterations=1)
        losses.add(float(re.search(r"Initial loss: (\S+)", bench.log)[1]))
    assert len(losses) > 1
    assert all(loss == pytest.approx(math.log(10), rel=0.1) for loss in losses)


def test_caffe_profile_has_each_layer_in_both_directions(framework_bench):
    bench = framework_bench("caffe-cpu")
    outcome = bench.run(framework="caffe", profile=True)
    times = {(row["name"], row["kind"]): row["step_s"] for row in outcome.layers}
    assert times["conv2", "forward"] > 0
    assert times["conv2", "backward"] > 0
    with zipfile.ZipFile(io.BytesIO(bench.spool.read(PROFILE, 0, 2**24))) as archive:
        assert b"Benchmark ends" in archive.read("caffe-time.log")


def test_tensorflow_really_runs_the_backward_pass(framework_bench):
    """Its own profiler must see the gradient of every kernel being computed."""
    bench = framework_bench("tensorflow-cpu")
    ran = [row["name"] for row in bench.run(profile=True).layers if row["step_s"] > 0]
    for layer in ("conv1", "conv2"):
        assert f"gradient_tape/{layer}/Conv2DBackpropFilter" in ran
    for layer in ("fc1", "fc2"):
        assert sum(name.startswith(f"gradient_tape/{layer}/MatMul") for name in ran) == 2


@pytest.mark.full
def test_tensorflow_auto_settles_then_times_about_twenty_seconds(framework_bench):
    bench = framework_bench("tensorflow-cpu")
    outcome = bench.run(batch_size=64)
    steps = [
        s for event in bench.records(EVENTS) if event["event"] == "steps" for s in event["seconds"]
    ]
    measured = outcome.measurement
    assert 19.99 <= sum(steps) <= 20 + 2 * max(steps)
    training = steps[-measured.steps["training"] :]
    assert outcome.metrics["training_throughput"] == pytest.approx(
        64 * len(training) / sum(training), rel=1e-4
    )
    assert min(measured.warmup_steps.values()) >= 3
    assert (outcome.environment["tf32"], outcome.environment["xla"]) == (False, False)


def test_caffe_soaks_in_a_call_of_its_own_and_then_times_what_was_asked(framework_bench):
    bench = framework_bench("caffe-cpu")
    measured = bench.run(framework="caffe", iterations=7, soak_s=1).measurement
    phases = {phase["name"]: phase for phase in bench.spool.progress()["phases"]}
    assert list(phases) == ["starting", "calibration", "soak", "warmup", "training", "finishing"]
    assert (measured.steps, measured.phases["training"].median_s > 0) == ({"training": 7}, True)
