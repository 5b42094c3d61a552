"""How accurate and how fast the load generator is, beside GuideLLM."""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

import httpx

from benchmarks.engines.base import EngineSettings
from benchmarks.engines.installer import install
from benchmarks.engines.recipe import Recipe
from tests.bench.load_clients import FIGURES, MODEL, Benchyard, GuideLlm, on_core
from tests.standin import model_server
from tests.support.hub import smollm2
from tests.support.needs import CACHE, eventually, free_port
from tests.support.portal import ROOT

_WORKLOADS = ROOT / "benchmarks" / "workloads"
_KNOWN = {"ttft_ms": 100, "tpot_ms": 10}
_PROMPT_TOKENS, _OUTPUT_TOKENS, _SECONDS = 64, 100, 4
_STEADY_S = (1.1, 2.9)  # of a load: after its first answer has ended, and before any is cut off
# GuideLLM is slow to start, so it takes its rates in groups. A group runs if the last one held.
_RATES = ((5, 10, 20, 40), (80,), (160,), (320,), (480,), (640,))
_DRIFT = 0.05
_LLAMA_REQUESTS, _LLAMA_TOKENS = 7, 24
_TITLES = {"ttft_ms": "TTFT", "tpot_ms": "TPOT", "e2e_ms": "end to end"}


def load():
    _, model = smollm2()
    with tempfile.TemporaryDirectory(prefix="benchyard-bench-") as name:
        folder = Path(name)
        yield from _against_known_timings(_clients(_OUTPUT_TOKENS, model, folder))
        yield from _against_llama(_clients(_LLAMA_TOKENS, model, folder), model, folder)


def _clients(output_tokens, model, folder):
    lengths = (_PROMPT_TOKENS, output_tokens)
    return Benchyard(*lengths), GuideLlm(*lengths, model, folder)


def _against_known_timings(clients):
    yield "Against the stand-in's own record. The first line of each shows its accuracy."
    port, limits = free_port(), []
    command = [*on_core(-1), sys.executable, model_server.__file__, str(port), json.dumps(_KNOWN)]
    with _serving(command, port) as url:
        for client in clients:
            held = 0
            for chunks_per_s, measured, truth in _rising(client, url):
                yield f"{client.name}, {chunks_per_s:,.0f} chunks/s: {_errors(measured, truth)}"
                held = max(held, chunks_per_s) if _holds(measured, truth) else held
            limits.append(held)
    ours, peers = limits
    ratio = f", {ours / peers:.1f} times as many" if peers else ""
    yield f"Chunks/s within {_DRIFT:.0%}: GuideLLM {peers:,.0f}, Benchyard {ours:,.0f}{ratio}"


def _rising(client, url):
    for rates in _RATES:
        loads = list(client.at_rates(url, rates, _SECONDS))
        records = httpx.get(f"{url}/timings", trust_env=False).json()
        for measured in loads:
            own = [one for one in records if _is_within(one, measured)][-measured.requests :]
            truth = _medians(own)
            yield _chunks_per_s(own), measured, truth
        if not _holds(measured, truth):
            return


def _is_within(record, measured):
    return measured.began_at <= record["arrived_at"] and record["ended_at"] <= measured.ended_at


def _chunks_per_s(records):
    """That the server really sent, so a client that falls behind its rate gets no credit."""
    first = min(record["arrived_at"] for record in records)
    start, end = (first + seconds for seconds in _STEADY_S)
    chunks = 0
    for record in records:
        began, ended = record["arrived_at"] + record["ttft_ms"] / 1000, record["ended_at"]
        chunks += _OUTPUT_TOKENS * max(min(ended, end) - max(began, start), 0) / (ended - began)
    return chunks / (end - start)


def _against_llama(clients, model, folder):
    yield "Against llama-server's own timings, one request at a time."
    programs, weights, log = _llama_programs(), folder / "model.gguf", folder / "llama.log"
    convert = (
        "import sys, pathlib, gguf_conversion;"
        "gguf_conversion.convert(*map(pathlib.Path, sys.argv[1:]), 'fp32')"
    )
    scripts = _WORKLOADS / "scripts"
    subprocess.run([programs / "python3", "-Bc", convert, model, weights], cwd=scripts, check=True)
    port = free_port()
    command = [
        *(*on_core(-1), programs / "llama-server", "--offline", "--model", weights),
        *("--alias", MODEL, "--port", str(port), "--threads", "1"),
        *("--parallel", "1", "--ctx-size", "512", "--cache-ram", "0"),
    ]
    with log.open("wb") as output, _serving(command, port, stderr=output) as url:
        for client in clients:
            measured = client.one_by_one(url, _LLAMA_REQUESTS)
            truth = _medians(_llama_timings(log.read_text())[-_LLAMA_REQUESTS:])
            yield f"{client.name}: {_errors(measured, truth)}"


def _llama_programs():
    stacks = tomllib.loads((_WORKLOADS / "stacks" / "servers.toml").read_text())
    recipe = Recipe.parse(stacks["llama.cpp-cpu"]["recipe"], "local")
    settings = EngineSettings("bench", CACHE / "stacks", "")
    return Path(
        install("local", settings, recipe, "bench", lambda _: None).installed.location, "bin"
    )


def _llama_timings(log):
    """It logs the `timings` of each answer. The `eval time` starts at the first token."""
    pattern = r"prompt eval time = *([\d.]+) ms.*\n.* eval time = *([\d.]+) ms / *(\d+) tokens"
    return [
        {"ttft_ms": prompt, "tpot_ms": rest / max(tokens - 1, 1), "e2e_ms": prompt + rest}
        for prompt, rest, tokens in (map(float, found) for found in re.findall(pattern, log))
    ]


@contextmanager
def _serving(command, port, **options):
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        assert server.poll() is None, "the server has ended"
        try:
            return httpx.get(f"{url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(command, **options) as server:
        try:
            eventually(is_ready)
            yield url
        finally:
            server.kill()


def _medians(records):
    """By nearest rank, as both clients take theirs."""
    return {name: statistics.median_low(record[name] for record in records) for name in FIGURES}


def _holds(measured, truth):
    return all(abs(measured.medians[name] / truth[name] - 1) <= _DRIFT for name in FIGURES)


def _errors(measured, truth):
    return "; ".join(
        f"{_TITLES[name]} {value:,.2f} ms for {truth[name]:,.2f} ({value / truth[name] - 1:+.2%})"
        for name, value in measured.medians.items()
    )
