"""Which of a workload's measured settings trade one of its metrics for energy best."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.metrics import Metric


class Operating(NamedTuple):
    value: float  # of the metric
    joules: float  # see `Summary.joules_for`


@dataclass(frozen=True)
class Advice:
    best: int  # an index into the points
    saving: float  # of the reference's energy
    slowdown: float  # see `loss`
    at_the_edge: bool  # nothing worse was measured, so more may be saved beyond it


def loss(metric: Metric, reference: float, value: float) -> float:
    """For a rate, how much longer the same work takes. Otherwise the share by which it is worse."""
    worse_by = metric.better.sign * (reference - value)
    size = abs(value if metric.is_speed else reference)
    if worse_by and not size:
        return math.copysign(math.inf, worse_by)
    return worse_by and worse_by / size


def frontier(metric: Metric, points: Sequence[Operating]) -> list[int]:
    """Those that no other beats in both the metric and energy, from the best in the metric on."""
    kept: list[int] = []
    ranks = [(-metric.better.sign * point.value, point.joules) for point in points]
    for index in sorted(range(len(points)), key=ranks.__getitem__):
        if not kept or points[index].joules < points[kept[-1]].joules:
            kept.append(index)
    return kept


def advise(
    metric: Metric, points: Sequence[Operating], reference: Operating, slowdown: float
) -> Advice | None:
    """The least energy among those whose loss against the reference is at most `slowdown`."""
    losses = [loss(metric, reference.value, point.value) for point in points]
    if not (allowed := [i for i in frontier(metric, points) if losses[i] <= slowdown + 1e-12]):
        return None
    best = allowed[-1]
    return Advice(
        best=best,
        saving=1 - points[best].joules / reference.joules,
        slowdown=max(losses[best], -1),
        at_the_edge=losses[best] == max(losses),
    )
