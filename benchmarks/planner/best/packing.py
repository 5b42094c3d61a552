"""Packing the waiting jobs onto few GPUs, as if no more would arrive."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.planner.best.paces import Paces
from benchmarks.planner.cluster import Cluster
from benchmarks.planner.model import ROUNDING

_HURRIES_W = (-20, -60, -130, -280, -600, -1e9)
_SQUEEZE_SHARE = 0.1  # of the cost of another GPU, which later jobs would have used too


class Slot(NamedTuple):
    job: int
    minutes: float
    deadline: float  # for a late job, its end as packed


@dataclass
class Lane:
    """What one GPU is to run, without a pause, from when it is free."""

    gpu: int
    free: float
    slots: list[Slot] = field(default_factory=list)

    @property
    def end(self) -> float:
        return self.free + sum(slot.minutes for slot in self.slots)


@dataclass(frozen=True)
class Room:
    now: float
    powered: dict[int, float]  # when each GPU is free
    off: Sequence[int]  # nodes


def pack(jobs: list[int], room: Room, cluster: Cluster, paces: Paces) -> list[Lane]:
    """Every GPU of the nodes that are on or needed. Jobs hurry only if some would be late."""
    orders = [sorted(jobs, key=key) for key in (paces.deadline.__getitem__, paces.latest_start)]
    tried: list[_Packing] = []
    for credit_w in (0, *_HURRIES_W):
        minutes = {job: paces.minutes_for(job, credit_w) for job in jobs}
        tried += (_Packing(room, cluster, paces).filled(order, minutes) for order in orders)
        best = min(tried, key=lambda packing: (packing.late, packing.cost))
        if not best.late:
            break
    return best.whole_nodes()


class _Packing:
    def __init__(self, room: Room, cluster: Cluster, paces: Paces) -> None:
        self.now, self.cluster, self.paces = room.now, cluster, paces
        self.lanes = {gpu: Lane(gpu, free) for gpu, free in room.powered.items()}
        self.ends = sorted((free, gpu) for gpu, free in room.powered.items())
        self.unused: Iterator[int] = (gpu for node in room.off for gpu in cluster.gpus_of(node))
        self.gpu_cost = cluster.turn_on / cluster.gpus_per_node
        self.gpu_cost += cluster.idle_w * min(cluster.linger, 1000)
        self.late, self.cost = 0, 0.0

    def filled(self, jobs: list[int], minutes: dict[int, float]) -> "_Packing":
        late = [job for job in jobs if not self._fit(job, minutes[job])]
        for job in late:
            self._append(0, job, self.paces.shortest[job])
        self.late = len(late)
        return self

    def whole_nodes(self) -> list[Lane]:
        nodes = sorted({gpu // self.cluster.gpus_per_node for gpu in self.lanes})
        gpus = (gpu for node in nodes for gpu in self.cluster.gpus_of(node))
        return [self.lanes.get(gpu) or Lane(gpu, self.now) for gpu in gpus]

    def _fit(self, job: int, minutes: float) -> bool:
        """On the GPU that is free last but in time, else in a hurry, else on another GPU."""
        deadline = self.paces.deadline[job]
        if fitting := bisect.bisect(self.ends, (deadline - minutes + ROUNDING, -1)):
            self._append(fitting - 1, job, minutes)
            return True
        left = deadline - self.ends[0][0] if self.ends else -1
        possible = left >= self.paces.shortest[job]
        cheap = possible and self.paces.extra_energy(job, left) < _SQUEEZE_SHARE * self.gpu_cost
        if not cheap and (gpu := next(self.unused, None)) is not None:
            self.lanes[gpu] = Lane(gpu, self.now)
            self.ends.insert(0, (self.now, gpu))
            self.cost += self.gpu_cost
            left, possible = max(deadline - self.now, self.paces.shortest[job]), True
        if possible:
            self._append(0, job, min(left, minutes))
        return possible

    def _append(self, rank: int, job: int, minutes: float) -> None:
        start, gpu = self.ends.pop(rank)
        end = start + minutes
        self.lanes[gpu].slots.append(Slot(job, minutes, max(self.paces.deadline[job], end)))
        bisect.insort(self.ends, (end, gpu))
        if minutes != self.paces.usual[job]:
            self.cost += self.paces.extra_energy(job, minutes)
