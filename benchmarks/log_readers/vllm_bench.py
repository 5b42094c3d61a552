"""What `vllm bench serve --save-result` writes. Its latencies are defined as Benchyard's are."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from pydantic import BaseModel, Field, RootModel

from benchmarks.log_readers.json_documents import validated
from benchmarks.log_readers.logged_run import LoggedRun
from benchmarks.log_readers.served_load import Amount, Count, served_run

METHOD = "vllm bench serve"

_LATENCIES = {"ttft": "ttft", "tpot": "tpot", "itl": "itl", "e2e": "e2el"}
_STATISTICS = {"p50": "median", "p90": "p90", "p99": "p99"}
_STATISTIC_NAMES = tuple(_STATISTICS.values())


class _Result(BaseModel, protected_namespaces=()):
    date: str = ""
    model_id: str = ""
    num_prompts: Count = 0
    request_rate: float = Field(math.inf, gt=0)  # "inf" sends them all at once
    max_concurrency: Count | None = None
    duration: Amount
    completed: Count
    failed: Count = 0  # older versions leave it out
    total_input_tokens: Count = 0
    total_output_tokens: Count
    request_goodput: Amount | None = None


_Latencies = RootModel[dict[str, Amount | None]]


def read(document: dict[str, object]) -> Iterator[LoggedRun]:
    if not document.keys() >= {"completed", "total_output_tokens", "output_throughput"}:
        return
    result = validated(_Result, document, METHOD)
    in_ms = {name: one for name, one in document.items() if name.startswith(_STATISTIC_NAMES)}
    latencies = validated(_Latencies, in_ms, METHOD).root
    answered, is_paced = result.completed or 1, math.isfinite(result.request_rate)
    run = served_run(
        METHOD,
        {
            "model": result.model_id,
            "concurrency": result.max_concurrency or (None if is_paced else result.num_prompts),
            "rate": result.request_rate if is_paced else None,
            "prompt_tokens": round(result.total_input_tokens / answered),
            "output_tokens": round(result.total_output_tokens / answered),
        },
        (result.completed, max(result.failed, result.num_prompts - result.completed)),
        result.duration,
        result.total_output_tokens,
        {
            f"{own}_{percentile}": latencies.get(f"{statistic}_{theirs}_ms")
            for own, theirs in _LATENCIES.items()
            for percentile, statistic in _STATISTICS.items()
        },
        _moment(result.date),
        {name: value for name, value in document.items() if not isinstance(value, list)},
    )
    if run.metrics and result.request_goodput is not None:
        run = replace(run, metrics={**run.metrics, "goodput": result.request_goodput})
    if is_paced and result.max_concurrency:
        run = replace(run, notes=[*run.notes, "Its latencies leave out the wait for a free place."])
    yield run


def _moment(date: str) -> datetime | None:
    with suppress(ValueError):
        return datetime.strptime(date, "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    return None
