"""Trials against the stand-in server, and against servers that go wrong."""

import json
import sys
from dataclasses import replace

import pytest

from benchmarks.runner.spool import IN_FLIGHT
from benchmarks.workloads.assets import Asset, Format
from benchmarks.workloads.serving import stage
from tests.standin.lab import A100, HERE, V100
from tests.support.hub import model_files, put

MODEL = Asset("org/model", "abc", Format.SAFETENSORS, model_type="llama", context_length=8192)
LOAD = {"concurrency": 2, "requests": 6, "prompt_tokens": 40, "output_tokens": 4}
# It serves until it has had this many requests, of which the warm-up makes four.
DIES = """
import os, sys, threading, time
sys.path.append({here!r})
import model_server

def admit(server, call, usual=model_server.ModelServer._admit):
    if len(server.bodies) == {after}:
        print({words!r}, flush=True)
        os._exit(3)
    usual(server, call)

model_server.ModelServer._admit = admit
"""


@pytest.fixture
def serve(bench, lab, tmp_path):
    put(tmp_path / "model", model_files())

    def run(script=None, args=LOAD, card=V100, assets=(), folders=(), **job):
        return bench.run(
            lab.serving_script(ttft_ms=5, tpot_ms=1) if script is None else script,
            card=card,
            **{"framework": "vllm", "topology": "llm_serving", "precision": "auto", **job},
            args=args,
            assets={"model": MODEL, **dict(assets)},
            asset_folders={"model": tmp_path / "model", **dict(folders)},
        )

    return run


def dying(lab, after, words):
    return DIES.format(here=str(HERE), after=after, words=words) + lab.serving_script()


def test_trial_reports_the_load_and_gives_the_server_room_for_it(serve, bench):
    outcome = serve(further_cards=[A100], gpus=2, capability="7.0")
    assert (outcome.reason, outcome.metrics["failed_requests"]) == ("", 0)
    metrics, seen = outcome.metrics, outcome.environment
    assert metrics["output_throughput"] == pytest.approx(4 * metrics["request_throughput"])
    assert 5 / 3.2 <= metrics["ttft_p50"] <= metrics["e2e_p50"] <= metrics["e2e_p99"]
    assert "cost_per_million_tokens" not in metrics
    assert (seen["slots"], seen["weights"], seen["gpus"]) == (2, "fp16", 2)
    assert 44 < seen["context_tokens"] < 256
    assert list(outcome.measurement.phases) == ["measure"]
    assert any("p99" in remark for remark in outcome.measurement.remarks)
    in_flight = [sample["in_flight"] for sample in bench.records(IN_FLIGHT)]
    assert (max(in_flight), in_flight[-1]) == (2, 0)


@pytest.mark.parametrize(
    ("target_ms", "holds"), [pytest.param(400, True, marks=pytest.mark.slow), (1, False)]
)
def test_search_reports_the_rate_and_only_its_last_load(serve, lab, monkeypatch, target_ms, holds):
    monkeypatch.setitem(stage._SIZES, "gpu", stage._SIZES["gpu"]._replace(seconds=0))
    args = {"rate": "max", "ttft_target_ms": target_ms, "percentile": "50", "slots": 1}
    outcome = serve(
        lab.serving_script(ttft_ms=10, tpot_ms=1),
        {**args, "prompt_tokens": 40, "output_tokens": 4},
    )
    assert (outcome.reason, outcome.metrics["sustained_rate"] > 0) == ("", holds)
    assert (outcome.metrics["ttft_p50"] <= target_ms) == holds
    assert len(outcome.measurement.phases["measure"].windows) == 1
    assert any("No rate holds" in one for one in outcome.measurement.remarks) != holds


def test_data_sets_longest_prompt_fits_the_context(serve, tmp_path):
    lines = "".join(json.dumps({"prompt": text}) + "\n" for text in ("short", "é " * 400))
    put(tmp_path / "chats", {"prompts.jsonl": lines.encode()})
    outcome = serve(
        args={"rate": 200.0, "requests": 4, "output_tokens": 4, "dataset": "chats"},
        assets={"dataset": Asset("chats", "1", Format.DATASET)},
        folders={"dataset": tmp_path / "chats"},
    )
    assert (outcome.reason, outcome.environment["weights"]) == ("", "bf16")
    assert outcome.environment["context_tokens"] > 1200


@pytest.mark.parametrize(
    ("faults", "reason", "doubted"),
    [(["", "", "", "status"], "", True), (["", "drop", "status"], "server_failed", False)],
)
def test_some_failed_requests_are_a_doubt_and_most_leave_no_result(
    serve, lab, faults, reason, doubted
):
    outcome = serve(lab.serving_script(faults=faults))
    assert (outcome.reason, bool(outcome.metrics)) == (reason, doubted)
    if doubted:
        assert "failed_requests" in outcome.measurement.doubts
    else:
        assert "4 of 6" in outcome.detail


@pytest.mark.parametrize(
    ("after", "words", "reason", "detail"),
    [
        (0, "Segmentation fault", "server_failed", "status 3 during the warm-up"),
        (7, "Segmentation fault", "server_failed", "status 3 under load"),
        (7, "torch.OutOfMemoryError: CUDA out of memory.", "out_of_memory", "CUDA"),
    ],
)
def test_server_that_dies_fails_with_its_cause_and_last_words(
    serve, lab, after, words, reason, detail
):
    outcome = serve(dying(lab, after, words))
    assert (outcome.reason, outcome.metrics) == (reason, {})
    assert detail in outcome.detail
    assert words in outcome.excerpt


@pytest.mark.parametrize(
    "words",
    [
        "ggml_backend_cuda_buffer_type_alloc_buffer: allocating 9 MiB on device 0: cudaMalloc "
        "failed: out of memory",
        "ValueError: No available memory for the cache blocks. Try increasing",
        "RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.",
    ],
)
def test_model_that_leaves_no_room_is_out_of_memory(serve, words):
    assert serve(f"raise SystemExit({words!r})").reason == "out_of_memory"


def test_server_that_never_gets_ready_fails_with_its_last_words(serve, monkeypatch):
    monkeypatch.setitem(stage._SIZES, "gpu", stage._SIZES["gpu"]._replace(ready_s=2))
    outcome = serve("import time; print('Waiting for a lock'); time.sleep(600)")
    assert (outcome.reason, outcome.excerpt[-2]) == ("server_failed", "Waiting for a lock")
    assert "not ready" in outcome.detail


def test_llama_cpp_that_lists_no_card_is_never_started(serve, bench, tmp_path):
    programs = tmp_path / "stack" / "bin"
    put(programs, {"llama-server": b"#!/bin/sh\necho 'Available devices:'; echo '  BLAS: MKL'"})
    (programs / "llama-server").chmod(0o755)
    (programs / "python3").symlink_to(sys.executable)
    bench.location = str(programs.parent)
    assert serve("", framework="llama.cpp").reason == "cpu_fallback"
    assert "Starting llama-server" not in bench.log


@pytest.mark.parametrize(
    ("framework", "expected"),
    [
        ("llama.cpp", "--parallel 4 --ctx-size 1200|--device CUDA0,CUDA1 --n-gpu-layers all"),
        ("vllm", "--tensor-parallel-size 2 --max-model-len 300 --max-num-seqs 4"),
        ("sglang", "--tensor-parallel-size 2|--context-length 300 --max-running-requests 4"),
    ],
)
def test_server_gets_its_cards_context_and_slots(script, lab, monkeypatch, framework, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", f"{A100.uuid},{V100.uuid}")
    servers = script("model_servers")
    setup = servers.Setup("m.gguf", "", 8000, "gpu", 2, "bf16", 300, 4, limits_slots=True)
    command = servers.SERVERS[framework].command(setup)
    assert all(part in " ".join(command.words) for part in expected.split("|"))
    assert command.words[command.words.index("--host") + 1] == "127.0.0.1"
    if framework == "sglang":
        assert command.environment["CUDA_VISIBLE_DEVICES"] == "1,0"
        assert (
            "CUDA_VISIBLE_DEVICES"
            not in servers.Sglang().command(replace(setup, gpus=1)).environment
        )
