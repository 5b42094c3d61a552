"""The times of single steps: their median and tail, whether they drift, and a chart of them."""

import math
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

from benchmarks.analysis import telemetry
from benchmarks.analysis.intervals import Estimate
from benchmarks.workloads.events import Event

_BLOCKS = 10
_FEWEST_FOR_DRIFT = 6
_CLEAR_SLOPE = 4  # standard errors
_MOST_RANKED = 100_000


@dataclass(frozen=True)
class StepFigures:
    median_s: float
    p95_s: float
    variation: float | None  # between the means of each tenth of the steps, as a share of theirs
    drift: float | None  # from the first step to the last, as a share; 0 where no trend is clear


def step_figures(seconds: Iterable[float], most: int) -> StepFigures | None:
    """`most` is the phase's count of steps. Of very many, an even sample is ranked."""
    blocks = min(most, _BLOCKS)
    totals, counts, ranked = [0.0] * blocks, [0] * blocks, []
    stride = most // _MOST_RANKED + 1
    for number, step_s in enumerate(seconds):
        block = min(number * blocks // most, blocks - 1)
        totals[block] += step_s
        counts[block] += 1
        if not number % stride:
            ranked.append(step_s)
    if not any(totals):
        return None
    ranked.sort()
    means = [total / count for total, count in zip(totals, counts, strict=True) if count]
    p95_s = ranked[math.ceil(0.95 * len(ranked)) - 1]
    return StepFigures(statistics.median(ranked), p95_s, Estimate.of(means).spread, _drift(means))


def _drift(means: list[float]) -> float | None:
    if (count := len(means)) < _FEWEST_FOR_DRIFT:
        return None
    slope, first = statistics.linear_regression(range(count), means)
    scatter = math.dist(means, [first + slope * at for at in range(count)]) / math.sqrt(count - 2)
    error = scatter / math.sqrt(count * (count**2 - 1) / 12)
    return slope * count / statistics.fmean(means) if abs(slope) > _CLEAR_SLOPE * error else 0.0


def times_in(events: Iterable[Event], phase: str) -> Iterator[float]:
    current = ""
    for event in events:
        if event["event"] == "phase":
            current = event["name"]
        elif event["event"] == "steps" and current == phase:
            yield from event.get("seconds", ())


def step_samples(event: Event) -> Iterator[telemetry.Sample]:
    """When each step ended and how long it took. A gap separates the phases."""
    if event["event"] == "phase":
        yield {"time": event["time"], "step_s": None}
    elif event["event"] == "steps" and (steps := event.get("seconds")):
        began = event["time"] - sum(steps)
        for step_s, spent in zip(steps, accumulate(steps), strict=True):
            yield {"time": began + spent, "step_s": step_s}
