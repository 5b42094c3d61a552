"""`transformer_lm`, and `compile` in it and in the networks."""

import re

import pytest

from benchmarks.models import Request, Stack
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.ready_presets import READY_PRESETS
from benchmarks.workloads.language_model.sizes import SIZES
from benchmarks.workloads.script_stage import script_text
from tests.support.cast import browser_of, script_of
from tests.support.results import measured

# SmolLM2-135M and 360M, TinyLlama-1.1B, Llama 3.2 3B and Llama 2 7B, as their weights count.
PUBLISHED = {
    **{"135m": 134_515_008, "360m": 361_821_120, "1b": 1_100_048_384},
    **{"3b": 3_212_749_824, "7b": 6_738_415_616},
}
TINY = {"topology": "transformer_lm", "framework": "pytorch", "precision": "auto", "batch_size": 2}
TINY |= {"iterations": 3, "warmup": 1, "weight_update": True}
DECODER_CHECKS = """
import timing
from torch.utils.flop_counter import FlopCounterMode
with torch.device("meta"):
    print("COUNTS", [sum(p.numel() for p in Decoder(shape, 8).parameters()) for shape in SHAPES])
    large, tokens = Decoder(SHAPES[0], 512), torch.zeros(1, 513, dtype=torch.long)
    with FlopCounterMode(display=False) as counter:
        large(tokens).backward()
    print("FLOPS", counter.get_total_flops() // 512)
model, tokens = Decoder(TINY, 16), torch.randint(4096, (1, 17))
changed = torch.cat([tokens[:, :10], tokens[:, 10:] ^ 1], 1)
before, after = model.logits(tokens[:, :-1]), model.logits(changed[:, :-1])
assert torch.allclose(before[:, :10], after[:, :10], atol=1e-6), "a token sees later ones"
assert not torch.allclose(before[:, 10:], after[:, 10:], atol=1e-3)
optimiser, first = torch.optim.AdamW(model.parameters(), 3e-3), model(tokens).item()
for _ in range(20):
    optimiser.zero_grad(), model(tokens).backward(), optimiser.step()
print("LOSSES", first, model(tokens).item())
"""


@pytest.fixture
def yard(yard):
    Stack.objects.update(enabled=False)
    Stack.objects.create(**yard.lab.pytorch_stack())
    return yard


def language_model(yard, **fields):
    usual = {"stack": "simulated-pytorch", "topology": "transformer_lm", "batch_size": None}
    return yard.submit(**usual | {"batch_size": "default"} | fields)


def test_each_size_has_the_parameters_of_its_published_model():
    assert {name: SIZES[name].parameters for name in PUBLISHED} == PUBLISHED


@pytest.mark.slow
def test_the_decoder_has_those_parameters_and_flops_sees_no_later_token_and_learns(framework_bench):
    shapes = f"SHAPES, TINY = {[vars(SIZES[name]) for name in PUBLISHED]}, {vars(SIZES['tiny'])}"
    bench = framework_bench("pytorch-cpu")
    bench.run(f"{script_text('decoder.py')}\n{shapes}\n{DECODER_CHECKS}", framework="pytorch")
    assert f"COUNTS {list(PUBLISHED.values())}" in bench.log, bench.log
    counted = int(re.search(r"FLOPS (\d+)", bench.log)[1])
    assert counted == pytest.approx(SIZES["135m"].training_flops(512), rel=0.001)
    first, last = map(float, re.search(r"LOSSES (\S+) (\S+)", bench.log).groups())
    assert (first, last < first / 2) == (pytest.approx(8.3, abs=0.3), True)  # ln 4,096


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpus", "args"),
    [(1, {}), pytest.param(2, {"weights": "bf16", "sequence_length": 16}, marks=pytest.mark.full)],
)
def test_it_trains_and_counts_the_tokens_of_every_rank(framework_bench, gpus, args):
    bench = framework_bench("pytorch-cpu")
    outcome = bench.run(**TINY, gpus=gpus, args=args)
    assert list(outcome.metrics) == ["training_throughput", "peak_memory"], bench.log
    assert outcome.measurement.items_per_step == gpus * 2 * args.get("sequence_length", 128)
    facts = outcome.environment
    assert (facts["parameters"], facts["finite"]) == (SIZES["tiny"].parameters, True)
    assert facts["precision"] == args.get("weights", "fp32")


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize(
    "job",
    [
        TINY,
        {"framework": "pytorch", "gpus": 2},
        {"framework": "tensorflow", "weight_update": True},
        {"framework": "tensorflow", "topology": "mobilenet_v2", "batch_size": 1, "iterations": 1},
    ],
    ids=["decoder", "pytorch", "tensorflow", "batch-normalisation"],
)
def test_compiling_is_timed_apart_from_the_steps(framework_bench, job):
    bench = framework_bench(f"{job['framework']}-cpu")
    outcome = bench.run(**{"iterations": 3, "warmup": 0} | job, options={"compile": True})
    assert not outcome.reason, bench.log
    phases = [one["name"] for one in bench.records("events") if one["event"] == "phase"]
    assert phases[:2] == ["compile", "warmup"]
    assert (outcome.metrics["compile_time"] > 0, outcome.environment["finite"]) == (True, True)
    assert outcome.environment.get("xla", False) == (job["framework"] == "tensorflow")


def test_a_script_that_ignores_compile_gives_no_result(yard):
    Stack.objects.update(enabled=True)
    run = yard.finished(compile=True).runs.get()
    assert (run.state, "compile_time" in run.detail) == ("failed", True)


def test_with_no_args_it_is_one_run_at_a_size_that_suits_its_device(yard):
    run = language_model(yard).runs.get()
    assert dict(run.spec.args) == {"size": "135m", "sequence_length": 1024, "weights": "fp32"}
    assert dict(language_model(yard, args={"size": "7b"}).runs.get().spec.args)["weights"] == "bf16"


@pytest.mark.parametrize(
    ("fields", "stack", "field"),
    [
        ({"args": {"size": "7b"}, "precision": "fp32"}, {}, "precision"),
        ({}, {"version": "1.13.1"}, "topology"),
        ({"topology": "lenet", "compile": True}, {"version": "1.13.1"}, "compile"),
        ({"topology": "lenet", "compile": True}, {"framework": "caffe"}, "compile"),
        (
            {"topology": "lenet", "compile": True, "gpus": 2, "gpu_model": "cpu"},
            {"framework": "tensorflow", "device_kind": "cpu", "cuda": "", "cudnn": ""},
            "compile",
        ),
        ({"topology": "lenet", "compile": True, "profiling": True}, {}, "profiling"),
    ],
)
def test_what_cannot_be_done_is_refused(yard, fields, stack, field):
    Stack.objects.filter(name="simulated-pytorch").update(**stack)
    with pytest.raises(InvalidRequest) as refused:
        language_model(yard, **fields)
    assert {problem.field for problem in refused.value.problems} == {field}


def test_its_answer_has_the_share_of_the_cards_peak_flops(yard):
    facts = {"training_flops": 1_000_000_000, "precision": "bf16"}
    rates = {"training_throughput": 156_000, "peak_memory": 9}
    asked = {"stack": "simulated-pytorch", "topology": "transformer_lm", "gpu_model": "A100"}
    run = measured(yard, rates, how={"environment": facts}, **asked)
    answer = script_of(yard.owner).get(f"/api/v1/runs/{run.pk}").json()
    assert answer["peaks"]["training_throughput"]["share"] == pytest.approx(0.5)


@pytest.mark.parametrize("slug", ["resnet-50", "language-model-training"])
def test_a_ready_preset_is_one_click_from_an_empty_portal(yard, slug):
    browser, path = browser_of(yard.owner), f"/presets/ready/{slug}/"
    assert f'formaction="{path}"' in browser.get("/").text
    assert browser.post(path).status_code == 302
    run = Request.objects.get(name=READY_PRESETS[slug].name).runs.get()
    assert (run.spec.weight_update, run.demand["models"]) == (True, ["NVIDIA A100-SXM4-80GB"])
    expected = (256, "fp16", False) if slug == "resnet-50" else (4, "auto", True)
    assert (run.batch_size, run.precision, run.spec.compile) == expected


def test_chat_serving_preset_sweeps_the_concurrency(yard):
    Stack.objects.create(**yard.lab.serving_stack())
    assert browser_of(yard.owner).post("/presets/ready/chat-serving/").status_code == 302
    runs = Request.objects.get().runs.order_by("pk")
    assert [dict(run.spec.args)["concurrency"] for run in runs] == [1, 8, 32]


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("pytorch_on_each_engine", ["docker"], indirect=True)
def test_the_image_of_pytorch_can_compile(pytorch_on_each_engine):
    bench = pytorch_on_each_engine
    outcome = bench.run(framework="pytorch", options={"compile": True}, iterations=2, warmup=1)
    assert outcome.reason == "", bench.log
    assert outcome.metrics["compile_time"] > 0


def test_a_ready_preset_passes_over_a_larger_card_that_no_stack_supports(yard):
    Stack.objects.update(enabled=False)
    Stack.objects.create(
        **yard.lab.pytorch_stack(name="old", min_capability="7.0", max_capability="7.5")
    )
    assert browser_of(yard.owner).post("/presets/ready/resnet-50/").status_code == 302
    assert "V100" in Request.objects.get().runs.get().spec.gpu_model
