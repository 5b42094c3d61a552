"""What the readers of load generators' results share."""

import json
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime
from typing import Annotated

from pydantic import Field

from benchmarks.log_readers.logged_run import LoggedRun, is_measure
from benchmarks.reasons import Reason
from benchmarks.workloads.failures import readable
from benchmarks.workloads.job import FASTEST
from benchmarks.workloads.parameters import Value
from benchmarks.workloads.serving.workload import LLM_SERVING

Count = Annotated[int, Field(ge=0, lt=10**15)]
Amount = Annotated[float, Field(ge=0, lt=1e15)]


def served_run(
    method: str,
    load: Mapping[str, Value | None],
    counts: tuple[int, int],
    seconds: float,
    output_tokens: float,
    latencies_ms: Mapping[str, float | None],
    logged_at: datetime | None,
    document: object,
) -> LoggedRun:
    """`counts` are of the requests that succeeded and that failed. `document` is the run's log."""
    succeeded, failed = counts
    args = {
        name: readable(one) if isinstance(one, str) else one for name, one in load.items() if one
    }
    run = LoggedRun(
        framework="other",
        method=method,
        topology=LLM_SERVING.name,
        could_be=(),
        precision=FASTEST,
        args=args,
        metrics={},
        timed_s=seconds or None,
        logged_at=logged_at,
        text=json.dumps(document, indent=1) + "\n",
    )
    if not (succeeded and is_measure(seconds)):
        detail = f"No request succeeded, and {failed:,} failed."
        return replace(run, state="failed", reason=Reason.WORKLOAD_ERROR.value, detail=detail)
    # As in Benchyard's own loads, a percentile that falls among failed requests has no value.
    answered_percent = 100 * succeeded / (succeeded + failed)
    known = {
        name: ms
        for name, ms in latencies_ms.items()
        if ms and is_measure(ms) and int(name.rpartition("_p")[2]) <= answered_percent
    }
    metrics = {
        "output_throughput": output_tokens / seconds,
        "request_throughput": succeeded / seconds,
        "failed_requests": float(failed),
        **known,
    }
    left_out = f"Its latencies leave out {failed:,} failed requests, so they may look too good."
    notes, doubts = [], {"failed_requests": left_out} if failed else {}
    if succeeded < 100:
        notes.append(f"With {succeeded} requests, a 99th percentile is only the slowest of them.")
    return replace(run, metrics=metrics, notes=notes, doubts=doubts)
