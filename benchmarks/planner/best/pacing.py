"""Slowing and hurrying the jobs of a node, so that its GPUs end together at the least cost."""

from dataclasses import dataclass

import numpy as np

from benchmarks.planner.best.paces import Paces
from benchmarks.planner.best.packing import Lane
from benchmarks.planner.model import ROUNDING, Floats

_ENDS_TRIED = 200


@dataclass(frozen=True, eq=False)
class _Choices:
    """One lane at each pace, with no job late. So is none at any mix of two paces."""

    minutes: list[Floats]  # of each job
    ends: Floats
    energy: Floats


def pace(lanes: list[Lane], paces: Paces, idle_w: float) -> None:
    """The lanes are those that sleep together."""
    used = [(lane, _choices(lane, paces)) for lane in lanes if lane.slots]
    if not used:
        return
    earliest = max(*(lane.free for lane in lanes), *(choices.ends[0] for _, choices in used))
    ends = np.unique(np.maximum([choices.ends for _, choices in used], earliest))
    ends = ends[:: 1 + len(ends) // _ENDS_TRIED]
    cost = idle_w * len(lanes) * ends
    for _, choices in used:
        cost += np.interp(ends, choices.ends, choices.energy - idle_w * choices.ends)
    end = ends[cost.argmin()]
    for lane, choices in used:
        lane.slots = [
            slot._replace(minutes=float(np.interp(end, choices.ends, minutes)))
            for slot, minutes in zip(lane.slots, choices.minutes, strict=True)
        ]


def _choices(lane: Lane, paces: Paces) -> _Choices:
    shares = _fair_shares(lane, paces)
    latest_ends, latest = [], np.full(len(paces.credits_w), np.inf)
    for slot, share in zip(reversed(lane.slots), reversed(shares), strict=True):
        latest_ends.append(np.minimum(latest, slot.deadline))
        latest = latest_ends[-1] - np.minimum(paces.minutes[slot.job], share)
    minutes, ends, energy = [], np.full(len(latest), lane.free), np.zeros(len(latest))
    for (job, _, _), share, latest_end in zip(lane.slots, shares, latest_ends[::-1], strict=True):
        wished, most = paces.minutes[job], latest_end - ends
        if share < paces.usual[job]:  # it must not dawdle while a later job has to hurry
            most = np.minimum(most, paces.usual[job])
        minutes.append(np.maximum(np.minimum(wished, most), wished[0]))
        ends = ends + minutes[-1]
        energy += np.interp(minutes[-1], wished, paces.energy[job])
    return _Choices(minutes, np.maximum.accumulate(ends), energy)


def _fair_shares(lane: Lane, paces: Paces) -> list[float]:
    """Each job's minutes at the slowest pace which, if all kept it, makes no later job late."""
    minutes = paces.minutes[[slot.job for slot in lane.slots]]
    deadlines = np.array([[slot.deadline] for slot in lane.slots])
    in_time = lane.free + minutes.cumsum(axis=0) <= deadlines + ROUNDING / 2
    slowest = np.minimum.accumulate(in_time.sum(axis=1)[::-1])[::-1] - 1
    return list(minutes[np.arange(len(minutes)), np.maximum(slowest, 0)])
