"""The metrics of a load, from what was recorded of its requests."""

from __future__ import annotations

import math
from collections import Counter
from typing import TYPE_CHECKING, Iterable, Mapping

if TYPE_CHECKING or __package__:
    from benchmarks.workloads.scripts import load_terms
else:
    import load_terms

# With fewer requests than these, p90 and p99 are merely the slowest one's figures.
ENOUGH_REQUESTS = {50: 5, 90: 10, 99: 100}


def metrics(load: load_terms.Load, recording: load_terms.Recording) -> dict[str, float]:
    """Failed requests add their time, and no tokens. In a percentile they are the slowest.

    A percentile that falls among them has no value, and is left out.
    """
    succeeded, duration_s = recording.succeeded, _counted_duration_s(load, recording)
    found = {
        "output_throughput": sum(one.output_tokens for one in succeeded) / duration_s,
        "request_throughput": len(succeeded) / duration_s,
        "goodput": sum(not one.misses(load.targets) for one in succeeded) / duration_s,
        "failed_requests": len(recording.requests) - len(succeeded),
    }
    latencies_ms = {
        "ttft": _counted(one.ttft_ms for one in succeeded),
        "tpot": _counted(one.tpot_ms for one in succeeded),
        "itl": {gap_us / 1000: count for gap_us, count in recording.gaps_us.items()},
        "e2e": _counted(one.e2e_ms for one in succeeded),
    }
    for name, counts in latencies_ms.items():
        if not counts:
            continue
        with_failed = -(-sum(counts.values()) * len(recording.requests) // len(succeeded))
        for percentile in ENOUGH_REQUESTS:
            value = _at_rank(counts, load_terms.rank_of(percentile, with_failed))
            if value is not None:
                found[f"{name}_p{percentile}"] = value
    return found


def percentile_of(values: Iterable[float], percentile: int) -> float:
    """Zero of no values."""
    ordered = sorted(values)
    return ordered[load_terms.rank_of(percentile, len(ordered)) - 1] if ordered else 0.0


def _counted_duration_s(load: load_terms.Load, recording: load_terms.Recording) -> float:
    """Requests that fail at once can cut off a load's idle tail, which would raise its throughput.

    So it is never counted as higher than if they had been answered like the others.
    """
    requests, succeeded = recording.requests, recording.succeeded
    if len(succeeded) == len(requests):
        return recording.duration_s
    usual_s = percentile_of((one.e2e_ms or 0 for one in succeeded), 50) / 1000
    if load.concurrency:
        if_answered_s = math.ceil(len(requests) / load.concurrency) * usual_s
    else:
        if_answered_s = max(one.due_s for one in requests) + usual_s
    return max(recording.duration_s, if_answered_s * len(succeeded) / len(requests))


def _counted(values: Iterable[float | None]) -> Mapping[float, int]:
    return Counter(value for value in values if value is not None)


def _at_rank(counts: Mapping[float, int], rank: int) -> float | None:
    for value in sorted(counts):
        rank -= counts[value]
        if rank <= 0:
            return value
    return None
