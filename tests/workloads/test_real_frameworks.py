"""The built-in workloads in real Caffe and real TensorFlow."""

import io
import math
import re
import zipfile

import pytest

from benchmarks.runner.spool import EVENTS, PROFILE
from benchmarks.workloads.topologies import TOPOLOGIES
from tests.standin.lab import V100

pytestmark = pytest.mark.slow

PUBLISHED_PARAMETERS = {
    "lenet": 431_080,
    "alexnet_group1": 62_378_344,
    "alexnet_group2": 60_965_224,
    "googlenet": 6_998_552,
    "vgg_19": 143_667_240,
}
BOTH = pytest.mark.parametrize("framework", ["caffe", "tensorflow"])


@BOTH
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_network_has_its_published_parameters(framework_bench, framework, topology):
    bench = framework_bench(f"{framework}-cpu")
    outcome = bench.run(
        framework=framework, topology=topology, batch_size=1, iterations=1, warmup=0
    )
    assert outcome.reason == "", bench.log
    assert outcome.environment["parameters"] == PUBLISHED_PARAMETERS[topology]


@BOTH
def test_framework_that_cannot_see_the_gpu_fails_as_cpu_fallback(framework_bench, lab, framework):
    outcome = framework_bench(f"{framework}-cpu").run(card=V100, framework=framework, iterations=1)
    assert (outcome.reason, outcome.measurement) == ("cpu_fallback", None)


def test_caffe_figures_are_those_of_its_own_log(framework_bench):
    bench = framework_bench("caffe-cpu")
    measured = bench.run(framework="caffe", batch_size=2, iterations=5, warmup=9).measurement
    forward, backward = map(float, re.findall(r"Average \w+ pass: (\S+) ms", bench.log))
    assert measured.forward_throughput == pytest.approx(2000 / forward)
    assert measured.training_throughput == pytest.approx(2000 / (forward + backward))
    assert (measured.steps, measured.warmup_steps) == ({"training": 5}, {"training": 1})


def test_caffe_input_is_not_zero(framework_bench):
    """With zeros in and no bias, every class would be as likely as the next."""
    bench = framework_bench("caffe-cpu")
    losses = set()
    for _ in range(3):
        bench.run(framework="caffe", iterations=1)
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


def test_tensorflow_auto_settles_then_times_about_twenty_seconds(framework_bench):
    bench = framework_bench("tensorflow-cpu")
    outcome = bench.run(batch_size=64)
    steps = [
        s for event in bench.records(EVENTS) if event["event"] == "steps" for s in event["seconds"]
    ]
    measured = outcome.measurement
    assert 19.99 <= sum(steps) <= 20 + 2 * max(steps)
    training = steps[-measured.steps["training"] :]
    assert measured.training_throughput == pytest.approx(
        64 * len(training) / sum(training), rel=1e-4
    )
    assert min(measured.warmup_steps.values()) >= 3
    assert (outcome.environment["tf32"], outcome.environment["xla"]) == (False, False)
