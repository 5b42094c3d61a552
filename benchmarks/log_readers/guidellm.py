"""GuideLLM's report: a run for each of its benchmarks.

Its "inter-token latency" is each request's mean gap, which Benchyard calls TPOT. Its "time per
output token" includes the wait for the first, and it keeps no single gaps, so there is no ITL.
"""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from benchmarks.log_readers.json_documents import validated
from benchmarks.log_readers.logged_run import LoggedRun
from benchmarks.log_readers.served_load import Amount, Count, served_run

METHOD = "GuideLLM"

_LONG = ("requests", "scheduler_state")  # they hold every prompt and answer


class _Distribution(BaseModel):
    """Of the requests that ended well."""

    mean: Amount = Field(0, validation_alias=AliasPath("successful", "mean"))
    median: Amount = Field(0, validation_alias=AliasPath("successful", "median"))
    p90: Amount = Field(0, validation_alias=AliasPath("successful", "percentiles", "p90"))
    p99: Amount = Field(0, validation_alias=AliasPath("successful", "percentiles", "p99"))


class _Metrics(BaseModel):
    request_latency: _Distribution  # in seconds
    time_to_first_token_ms: _Distribution
    inter_token_latency_ms: _Distribution
    prompt_token_count: _Distribution
    output_token_count: _Distribution


class _Totals(BaseModel):
    successful: Count
    errored: Count = 0
    incomplete: Count = 0


class _Strategy(BaseModel):
    type_: str = ""
    streams: Count = 0
    rate: Amount = 0
    max_concurrency: Count | None = None


def _either(*paths: str) -> AliasChoices:
    """Where a fact is from version 0.4 on, and where it was before."""
    return AliasChoices(*(AliasPath(*path.split(".")) for path in paths))


class _Benchmark(BaseModel):
    metrics: _Metrics
    start_time: float = Field(ge=0, lt=1e10)
    duration: Amount
    totals: _Totals = Field(validation_alias=_either("metrics.request_totals", "request_totals"))
    strategy: _Strategy = Field(validation_alias=_either("config.strategy", "args.strategy"))
    model: str | None = Field(
        None, validation_alias=_either("config.backend.model", "worker.backend_model")
    )


def read(document: dict[str, object]) -> Iterator[LoggedRun]:
    benchmarks = document.get("benchmarks")
    for one in benchmarks if isinstance(benchmarks, list) else ():
        if isinstance(one, dict) and one.get("type_") == "generative_benchmark":
            short = {name: value for name, value in one.items() if name not in _LONG}
            yield _run(validated(_Benchmark, one, METHOD), {"benchmarks": [short]})


def _run(benchmark: _Benchmark, document: object) -> LoggedRun:
    metrics, totals, strategy = benchmark.metrics, benchmark.totals, benchmark.strategy
    concurrency = {"synchronous": 1, "throughput": strategy.max_concurrency}
    latencies = {
        "ttft": (metrics.time_to_first_token_ms, 1),
        "tpot": (metrics.inter_token_latency_ms, 1),
        "e2e": (metrics.request_latency, 1000),
    }
    run = served_run(
        METHOD,
        {
            "model": benchmark.model,
            "concurrency": concurrency.get(strategy.type_, strategy.streams),
            "rate": float(f"{strategy.rate:.4g}"),
            "prompt_tokens": round(metrics.prompt_token_count.mean),
            "output_tokens": round(metrics.output_token_count.mean),
        },
        (totals.successful, totals.errored),
        benchmark.duration,
        metrics.output_token_count.mean * totals.successful,
        {
            f"{name}_{percentile}": value * to_ms
            for name, (one, to_ms) in latencies.items()
            for percentile, value in (("p50", one.median), ("p90", one.p90), ("p99", one.p99))
        },
        datetime.fromtimestamp(benchmark.start_time, UTC),
        document,
    )
    notes = list(run.notes)
    if totals.incomplete:
        notes.append(f"{totals.incomplete:,} requests were cut off at its end, and do not count.")
    if strategy.type_ == "constant":
        notes.append("Its requests came at even intervals, which is kinder than Poisson arrivals.")
    return replace(run, label=strategy.type_[:20], notes=notes)
