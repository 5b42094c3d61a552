"""The built-in networks on several ranks, in the real frameworks."""

import re
from pathlib import Path

import pytest

from benchmarks.workloads.registered.definition import Registered
from tests.standin.lab import A100, V100
from tests.workloads.driven import driven, shown

pytestmark = pytest.mark.slow

# Each driver holds the gradients of the workload's own training step against two references that
# no distributed code has touched: the mean of all batches' gradients, and those of one batch alone.
PYTORCH = """
import json, time, torch, built_in, pytorch_model

def gradients(job, weights, images, labels):
    model = pytorch_model.Model(job)
    model.load_state_dict(weights)
    torch.nn.functional.cross_entropy(model(images), labels).backward()
    return torch.cat([one.grad.flatten() for one in model.parameters()])

def checked_first(job, steps, ranks, measure=built_in.measure):
    batches = [None] * ranks.count
    torch.distributed.all_gather_object(batches, (steps.images, steps.labels))
    each = [gradients(job, steps.model.state_dict(), *batch) for batch in batches]
    steps.train()
    got = torch.cat([one.grad.flatten() for one in steps.parameters])
    references = {"mean": sum(each) / len(each), "own": each[ranks.rank]}
    apart = {k: float((got - v).norm() / v.norm()) for k, v in references.items()}
    print("SHOWN", json.dumps(apart))
    if ranks.rank == 1:
        steps.model.register_forward_hook(lambda *_: time.sleep(0.4))
    measure(job, steps, ranks)

built_in.measure = checked_first
built_in.main()
"""
TENSORFLOW = """
import json, tensorflow as tf, built_in, tensorflow_model

def flat(tensors):
    return tf.concat([tf.reshape(one, [-1]) for one in tensors], 0)

def gradients(job, weights, images, labels):
    model = tensorflow_model.Model(job)
    for own, given in zip(model.variables, weights):
        own.assign(given.numpy())
    with tf.GradientTape() as tape:
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model(images, True))
        loss = tf.reduce_mean(losses)
    return flat(tape.gradient(loss, model.variables))

def checked_first(job, steps, measure=built_in.measure):
    batches = zip(steps.images.values, steps.labels.values)
    each = [gradients(job, steps.model.variables, *batch) for batch in batches]
    for own, (_, *got) in zip(each, steps.training()()):
        references = {"mean": sum(each) / len(each), "own": own}
        apart = {k: float(tf.norm(flat(got) - v) / tf.norm(v)) for k, v in references.items()}
        print("SHOWN", json.dumps(apart))
    measure(job, steps)

built_in.measure = checked_first
built_in.main()
"""
TWO_RANKS = {"gpus": 2, "batch_size": 4, "iterations": 2, "warmup": 1}
FRAMEWORKS = pytest.mark.parametrize("framework", ["pytorch", "tensorflow"])


def assert_trained_together(bench, outcome):
    assert outcome.reason == "", bench.log
    distances = shown(bench.log)
    assert len(distances) == 2
    assert all(one["mean"] < 1e-5 and one["own"] > 0.1 for one in distances)
    measured = outcome.measurement
    assert (measured.batch_size, measured.items_per_step, outcome.environment["gpus"]) == (4, 8, 2)
    assert measured.steps == {"forward": 2, "training": 2}
    assert [(part.metric, part.gpu) for part in measured.parts] == [
        ("rank_step_s", 0),
        ("rank_step_s", 1),
    ]


def test_pytorch_averages_its_ranks_gradients_and_names_the_slow_one(pytorch_on_each_engine):
    bench = pytorch_on_each_engine
    outcome = bench.run(framework="pytorch", workload=driven("lenet", PYTORCH), **TWO_RANKS)
    assert_trained_together(bench, outcome)
    slowest = outcome.measurement.slowest_rank
    assert (slowest.rank, slowest.step_s >= 0.4) == (1, True)
    assert slowest.lag > 0.5  # a rank that waited for the other would have the same time
    assert max(outcome.metrics.values()) <= 8 / 0.4  # forward steps too, in which none waits


def test_tensorflow_averages_its_replicas_gradients(framework_bench):
    bench = framework_bench("tensorflow-cpu")
    assert_trained_together(bench, bench.run(workload=driven("lenet", TENSORFLOW), **TWO_RANKS))


@pytest.mark.full
def test_three_ranks_agree_when_an_automatic_warm_up_a_soak_and_the_timing_end(framework_bench):
    bench = framework_bench("pytorch-cpu")
    outcome = bench.run(framework="pytorch", gpus=3, auto_s=2, soak_s=1, wall_time_s=300)
    assert outcome.reason == "", bench.log
    assert min(outcome.measurement.steps.values()) >= 3


@pytest.mark.full
@FRAMEWORKS
@pytest.mark.parametrize("topology", ["mobilenet_v2", "alexnet_group2", "vit_b_16"])
def test_each_kind_of_layer_trains_on_two_ranks(framework_bench, framework, topology):
    bench = framework_bench(f"{framework}-cpu")
    job = {"gpus": 2, "batch_size": 2, "iterations": 1, "warmup": 1, "weight_update": True}
    outcome = bench.run(framework=framework, topology=topology, **job)
    assert (outcome.reason, outcome.environment.get("finite")) == ("", True), bench.log


@pytest.mark.full
@FRAMEWORKS
def test_profile_of_two_ranks_has_the_first_ones_layers(framework_bench, framework):
    bench = framework_bench(f"{framework}-cpu")
    outcome = bench.run(framework=framework, gpus=2, profile=True, precision="bf16")
    names = {row["name"] for row in outcome.layers if row["step_s"] > 0}
    assert any("conv2" in name for name in names), bench.log
    assert not any("replica" in name for name in names)


@pytest.mark.full
@FRAMEWORKS
def test_ranks_that_see_no_gpu_fail_as_cpu_fallback(framework_bench, lab, framework):
    bench = framework_bench(f"{framework}-cpu")
    outcome = bench.run(card=V100, further_cards=[A100], framework=framework, **TWO_RANKS)
    assert outcome.reason == "cpu_fallback", bench.log


@pytest.mark.full
@pytest.mark.parametrize(
    ("end", "reason", "words"),
    [
        ("os.kill(os.getpid(), 9)", "workload_error", "SIGKILL"),
        ("torch.empty(2**50)", "out_of_host_memory", "allocate"),
    ],
)
def test_rank_that_dies_in_training_is_named_and_not_its_peers(
    pytorch_on_each_engine, end, reason, words
):
    driver = f"""
import os, torch, built_in
if os.environ["RANK"] == "2":
    built_in.Steps.train = lambda _: {end}
built_in.main()
"""
    job = {**TWO_RANKS, "gpus": 3, "workload": driven("lenet", driver)}
    outcome = pytorch_on_each_engine.run(framework="pytorch", **job)
    assert (outcome.reason, outcome.detail[:7]) == (reason, "Rank 2:")
    assert words in outcome.detail


@pytest.mark.full
@pytest.mark.parametrize("gpus", [1, 2])
def test_example_in_the_docs_runs_as_a_registered_workload(framework_bench, gpus):
    page = (Path(__file__).parents[2] / "docs/topics/several-gpus.md").read_text()
    example = r"^    (python3 launcher.py .*?)\n\n```python\n(.*?)```"
    command, script = re.search(example, page, re.DOTALL | re.MULTILINE).groups()
    workload = Registered(name="own", title="Own", command=command, script=script)
    bench = framework_bench("pytorch-cpu")
    outcome = bench.run(framework="pytorch", workload=workload, **{**TWO_RANKS, "gpus": gpus})
    assert outcome.reason == "", bench.log
    assert outcome.measurement.items_per_step == 4 * gpus
