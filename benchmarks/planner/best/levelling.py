"""Exchanging jobs between GPUs until those of each node end at about the same time.

Each round gives every node a target end, cuts every GPU's queue in two, and joins heads and
tails again by solving an assignment problem in which no job may become late.
"""

import math

import numpy as np

from benchmarks.planner.best.packing import Lane, Slot
from benchmarks.planner.model import Flags, Floats, Indices

_ROUNDS = 80
_BLOCK = 128  # GPUs in one assignment problem, whose time grows with the cube


def level(lanes: list[Lane], groups: Indices, give: float) -> None:
    """The lanes of a group sleep together. A job's time can move cheaply by the share `give`."""
    random = np.random.default_rng(0)
    free = np.array([lane.free for lane in lanes])
    earliest = np.zeros(groups.max() + 1)
    np.maximum.at(earliest, groups, free)
    _sort_new_lanes(lanes, earliest[groups] == free.min())
    for _ in range(min(_ROUNDS, 4 * sum(len(lane.slots) for lane in lanes))):
        ends = np.array([lane.end for lane in lanes])
        targets = _targets(ends, (ends - free) * give, groups, earliest)[groups]
        cuts = random.random(len(lanes))
        for block in np.array_split(random.permutation(len(lanes)), -(-len(lanes) // _BLOCK)):
            _rejoin([lanes[one] for one in block], cuts[block], targets[block], give)


def _sort_new_lanes(lanes: list[Lane], new: Flags) -> None:
    """On nodes that are empty now, any queue may go to any GPU."""
    alike = [lane for lane, is_new in zip(lanes, new, strict=True) if is_new]
    queues = [lane.slots for lane in sorted(alike, key=lambda lane: -lane.end)]
    for lane, slots in zip(alike, queues, strict=True):
        lane.slots = slots


def _waste(over: Floats, leeway: Floats) -> Floats:
    """In idle minutes, for a queue that ends `over` minutes after its node's target."""
    leeway = leeway + 1e-3
    absorbed = np.maximum(over, -leeway)
    return np.asarray(absorbed**2 / (2 * leeway) + absorbed - over)


def _targets(ends: Floats, leeway: Floats, groups: Indices, earliest: Floats) -> Floats:
    """For each group, the end with the least waste, by bisection on the slope."""
    low, high = earliest, np.full(len(earliest), ends.max())
    for _ in range(20):
        middle = (low + high) / 2
        slope = np.maximum((ends - middle[groups]) / (leeway + 1e-3), -1)
        later = np.bincount(groups, slope) > 0
        low, high = np.where(later, middle, low), np.where(later, high, middle)
    return high


def _length_and_latest_start(slots: list[Slot]) -> tuple[float, float]:
    length, latest = 0.0, math.inf
    for _, minutes, deadline in slots:
        length += minutes
        latest = min(latest, deadline - length)
    return length, latest


def _rejoin(lanes: list[Lane], cuts: Floats, targets: Floats, give: float) -> None:
    from scipy.optimize import linear_sum_assignment  # slow to load, and often not needed

    places = [int(cut * (len(lane.slots) + 1)) for lane, cut in zip(lanes, cuts, strict=True)]
    tails = [lane.slots[place:] for lane, place in zip(lanes, places, strict=True)]
    for lane, place in zip(lanes, places, strict=True):
        del lane.slots[place:]
    free, head_ends = np.array([(lane.free, lane.end) for lane in lanes]).T[:, :, None]
    lengths, latest_starts = np.array([_length_and_latest_start(tail) for tail in tails]).T
    ends = head_ends + lengths
    allowed = (head_ends <= latest_starts) | np.eye(len(lanes), dtype=bool)
    waste = _waste(ends - targets[:, None], (ends - free) * give)
    _, chosen = linear_sum_assignment(np.where(allowed, waste, np.inf))
    for lane, tail in zip(lanes, chosen, strict=True):
        lane.slots += tails[tail]
