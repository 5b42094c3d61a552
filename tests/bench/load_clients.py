"""The two load generators that the part `load` compares, each held to one core."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest

from tests.support.needs import CACHE
from tests.support.portal import BENCHYARD

GUIDELLM = "guidellm==0.8.1"
MODEL = "served"
FIGURES = ("ttft_ms", "tpot_ms", "e2e_ms")


@dataclass
class Measured:
    """What a client says of one load. Its times are those of `time.monotonic`."""

    medians: dict  # by the names in FIGURES
    requests: int  # that it timed
    began_at: float
    ended_at: float


def on_core(index):
    return ["taskset", "--cpu-list", str(sorted(os.sched_getaffinity(0))[index])]


class Benchyard:
    name = "Benchyard"

    def __init__(self, prompt_tokens, output_tokens):
        self._lengths = [f"--prompt-tokens={prompt_tokens}", f"--output-tokens={output_tokens}"]

    def at_rates(self, url, rates, seconds):
        for rate in rates:
            yield self._run(url, rate * seconds, f"--rate={rate}")

    def one_by_one(self, url, requests):
        return self._run(url, requests, "--concurrency=1")

    def _run(self, url, requests, load):
        command = [BENCHYARD, "load-test", url, f"--model={MODEL}", f"--requests={requests}", load]
        began_at = time.monotonic()
        output = _output_of([*on_core(0), *command, *self._lengths, "--json"])
        metrics = json.loads(output)["metrics"]
        medians = {name: metrics[name.replace("_ms", "_p50")]["value"] for name in FIGURES}
        return Measured(medians, requests, began_at, time.monotonic())


class GuideLlm:
    name = "GuideLLM"

    def __init__(self, prompt_tokens, output_tokens, tokenizer, folder):
        self._program, self._result = _installed_guidellm(), folder / "guidellm.json"
        data = f"kind=synthetic_text,prompt_tokens={prompt_tokens},output_tokens={output_tokens}"
        self._options = ["--data", data, "--tokenizer", f"kind=huggingface_auto,model={tokenizer}"]

    def at_rates(self, url, rates, seconds):
        profile = {"kind": "poisson", "rate": list(rates)}
        return self._run(url, profile, f"kind=max_duration,seconds={seconds}")

    def one_by_one(self, url, requests):
        return self._run(url, {"kind": "synchronous"}, f"kind=max_requests,count={requests}")[0]

    def _run(self, url, profile, constraint):
        command = [
            *(*on_core(0), self._program, "run", *self._options),
            *("--backend", f"kind=openai_http,target={url},model={MODEL}"),
            *("--profile", json.dumps(profile), "--constraint", constraint),
            *("--output", f"kind=json,path={self._result}"),
        ]
        command += ["--disable-console", "--data-loader", "kind=pytorch,prefetch_factor=16"]
        # These suit one core. By default ten workers take turns on it, and with the making of
        # thousands of prompts ahead.
        settings = {
            "GUIDELLM__MAX_WORKER_PROCESSES": "1",
            "GUIDELLM__MP_MAX_PENDING_BUFFER_PERCENT": "0.005",
            "HF_HUB_OFFLINE": "1",
        }
        _output_of(command, cwd=self._result.parent, env=os.environ | settings)
        return list(map(_from_guidellm, json.loads(self._result.read_bytes())["benchmarks"]))


def _from_guidellm(benchmark):
    """Its own time per output token includes the first token; its inter-token latency is TPOT."""
    metrics, epoch = benchmark["metrics"], time.time() - time.monotonic()
    medians = {
        "ttft_ms": metrics["time_to_first_token_ms"]["successful"]["median"],
        "tpot_ms": metrics["inter_token_latency_ms"]["successful"]["median"],
        "e2e_ms": 1000 * metrics["request_latency"]["successful"]["median"],
    }
    began_at, ended_at = (benchmark[name] - epoch for name in ("start_time", "end_time"))
    return Measured(medians, metrics["request_totals"]["successful"], began_at, ended_at)


def _installed_guidellm():
    """In an environment of its own, because it brings PyTorch."""
    environment = CACHE / GUIDELLM.replace("==", "-")
    program = environment / "bin" / "guidellm"
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        install = [environment / "bin" / "pip", "install", "--quiet", GUIDELLM, "torch==2.13.0"]
        if subprocess.run(install, check=False).returncode:
            pytest.skip("GuideLLM could not be installed")
    return program


def _output_of(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
