"""Which of a network's measured settings trade speed for energy best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Operating(NamedTuple):
    throughput: float
    joules_per_item: float


@dataclass(frozen=True)
class Advice:
    best: int  # an index into the points
    saving: float  # of the reference's energy for each item
    slowdown: float  # how much longer the same work takes
    at_the_edge: bool  # nothing slower was measured, so more may be had beyond it


def frontier(points: Sequence[Operating]) -> list[int]:
    """Those that no other beats in both speed and energy, the fastest first."""
    kept: list[int] = []
    for index in sorted(range(len(points)), key=lambda i: (-points[i][0], points[i][1])):
        if not kept or points[index].joules_per_item < points[kept[-1]].joules_per_item:
            kept.append(index)
    return kept


def advise(points: Sequence[Operating], reference: Operating, slowdown: float) -> Advice | None:
    """The least energy among those that take at most `slowdown` longer than the reference."""
    slowest = reference.throughput / (1 + slowdown)
    if not (allowed := [i for i in frontier(points) if points[i].throughput >= slowest]):
        return None
    best = points[allowed[-1]]
    return Advice(
        best=allowed[-1],
        saving=1 - best.joules_per_item / reference.joules_per_item,
        slowdown=reference.throughput / best.throughput - 1,
        at_the_edge=best.throughput == min(point.throughput for point in points),
    )
