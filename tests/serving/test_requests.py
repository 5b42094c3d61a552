"""What a request for `llm_serving` becomes, and what is refused."""

from dataclasses import replace

import pytest

from benchmarks.models.catalogue import Stack, shipped_stacks
from benchmarks.scheduling.admission import admit
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.problems import InvalidRequest
from benchmarks.workloads.assets import Asset, Format
from benchmarks.workloads.serving.workload import LLM_SERVING
from tests.scheduling.cast import CPU, H100, server

NEW_H100 = replace(H100, driver="580.65")
MODEL = Asset("org/model", "abc", Format.SAFETENSORS, model_type="llama", context_length=2048)


def admitted(*devices, args=None, **fields):
    """Each run's spec, stack and group of turns, in a lab with the shipped stacks."""
    shipped = enumerate(shipped_stacks().items())
    stacks = {pk: Stack(pk, name=name, **given).view() for pk, (name, given) in shipped}
    planned = parse_request({"workload": "llm_serving", "args": args, **fields})
    runs = admit(planned.runs, Fleet(devices, stacks)).runs
    return [(run.spec, stacks[run.demand.stacks[0]].name, run.interleave_group) for run in runs]


def load_of(spec):
    return {name: value for name, value in spec.args if name != "model"}


def test_with_no_other_field_each_device_gets_a_server_and_a_load_that_suit_it():
    on_cpu, on_gpu = admitted(CPU, NEW_H100, gpu_model=["cpu", "H100"])
    assert (on_cpu[1], on_gpu[1]) == ("llama.cpp-cpu", "vllm-cuda13.0")
    assert load_of(on_cpu[0]) == {"concurrency": 2, "prompt_tokens": 64, "output_tokens": 32}
    assert load_of(on_gpu[0]) == {"concurrency": 32, "prompt_tokens": 512, "output_tokens": 128}


def test_host_without_docker_gets_a_server_that_needs_none():
    [(_, stack, _)] = admitted(replace(NEW_H100, engines=("local",)))
    assert stack == "transformers-cuda13.0"


def test_what_is_given_leaves_no_room_for_its_alternative():
    [(spec, *_)] = admitted(CPU, args={"rate": 2, "dataset": "chats"})
    assert load_of(spec) == {"rate": 2, "output_tokens": 32, "dataset": "chats"}
    [(spec, *_)] = admitted(CPU, args={"shared_prefix_tokens": 100, "requests": 1})
    assert (load_of(spec)["prompt_tokens"], load_of(spec)["concurrency"]) == (164, 1)


def test_servers_take_turns_at_each_load():
    runs = admitted(CPU, framework=["llama.cpp", "transformers"], args={"concurrency": "1, 4"})
    groups = {(spec.framework, load_of(spec)["concurrency"]): group for spec, _, group in runs}
    assert groups["llama.cpp", 1] == groups["transformers", 1] is not None
    assert groups["llama.cpp", 4] == groups["transformers", 4] != groups["llama.cpp", 1]


def test_rates_sweep_beside_the_search_for_the_highest():
    runs = admitted(CPU, args={"rate": "0.5, 2, Max", "ttft_target_ms": 500})
    assert [load_of(spec)["rate"] for spec, *_ in runs] == [0.5, 2, "max"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"args": {"rate": 1, "concurrency": 2}}, "args.rate"),
        ({"args": {"dataset": "chats", "prompt_tokens": 9}}, "args.dataset"),
        ({"args": {"rate": "max"}}, "args.rate"),
        ({"args": {"rate": "fast"}}, "args.rate"),
        ({"args": {"percentile": 90}}, "args.percentile"),
        ({"args": {"prompt_tokens": 50, "shared_prefix_tokens": 50}}, "args.shared_prefix_tokens"),
        ({"args": {"requests": 3, "concurrency": 4}}, "args.requests"),
        ({"args": {"slots": 4}, "stack": "transformers-cuda13.0"}, "args.slots"),
        ({"args": {"concurrency": 300}, "framework": "llama.cpp"}, "args.slots"),
        ({"framework": "transformers", "gpus": 2}, "gpus"),
        ({"gpu_model": "cpu", "gpus": 2}, "gpus"),
        ({"framework": "vllm", "threads": 2}, "threads"),
        ({"framework": "pytorch"}, "topology"),
        ({"batch_size": 8}, "batch_size"),
    ],
)
def test_what_cannot_be_served_as_asked_is_refused(fields, field):
    with pytest.raises(InvalidRequest) as refused:
        admitted(CPU, *server(2, driver="580.65"), **fields)
    assert [problem.field for problem in refused.value.problems] == [field]


@pytest.mark.parametrize(
    ("changes", "framework", "prompt_tokens", "fields"),
    [
        ({}, "llama.cpp", 2015, []),
        ({}, "vllm", 2016, ["args.prompt_tokens"]),
        ({"context_length": 0}, "vllm", 2016, []),
        ({"format": Format.GGUF, "quantized": True}, "llama.cpp", 64, []),
        ({"format": Format.GGUF}, "transformers", 64, ["framework"]),
        ({"model_type": "gemma"}, "llama.cpp", 64, ["args.model"]),
        ({"quantized": True}, "llama.cpp", 64, ["args.model"]),
        ({"model_type": "gemma", "quantized": True}, "vllm", 64, []),
    ],
)
def test_model_must_suit_the_server_and_hold_the_lengths(changes, framework, prompt_tokens, fields):
    args = {"prompt_tokens": prompt_tokens, "output_tokens": 32}
    found = LLM_SERVING.asset_objections(args, {"model": replace(MODEL, **changes)}, framework)
    assert [objection.field for objection in found] == fields
