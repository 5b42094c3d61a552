"""The cluster, and what a policy decides about it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.planner.model import Floats, Indices

MAX_GPUS = 100_000
MAX_GPUS_PER_NODE = 128

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Cluster:
    """GPUs are numbered node by node. The last node has what is left over."""

    gpus: int = 2048
    gpus_per_node: int = 1
    idle_w: float = 85
    turn_on: float = 200  # watt-minutes
    sleep_after: float | None = 2  # minutes; None if a node stays on until the last job ends

    def __post_init__(self) -> None:
        for what, count, most in (
            ("A cluster", self.gpus, MAX_GPUS),
            ("A node", self.gpus_per_node, MAX_GPUS_PER_NODE),
        ):
            if not isinstance(count, int) or not 1 <= count <= most:
                raise ValueError(f"{what} has from 1 to {most:,} GPUs, not {count}.")
        for what, amount in (
            ("The idle power", self.idle_w),
            ("The energy to turn a node on", self.turn_on),
            ("The delay before a node sleeps", self.sleep_after or 0),
        ):
            if not 0 <= amount <= 1e6:
                raise ValueError(f"{what} must be from 0 to 1,000,000, not {amount:g}.")

    @property
    def nodes(self) -> int:
        return -(-self.gpus // self.gpus_per_node)

    @property
    def linger(self) -> float:
        return math.inf if self.sleep_after is None else self.sleep_after

    def gpus_of(self, node: int) -> range:
        return range(node * self.gpus_per_node, min((node + 1) * self.gpus_per_node, self.gpus))


@dataclass(frozen=True, eq=False)
class Placements:
    """For each job, in the order of the set."""

    gpu: Indices
    start: Floats
    minutes: Floats

    @classmethod
    def blank(cls, count: int) -> "Placements":
        return cls(np.zeros(count, np.intp), np.zeros(count), np.zeros(count))

    def put(self, job: int, gpu: int, start: float, minutes: float) -> None:
        self.gpu[job], self.start[job], self.minutes[job] = gpu, start, minutes


def batches(arrival: Floats, rank: Floats, progress: Progress) -> Iterator[tuple[float, list[int]]]:
    """Each moment at which jobs arrive, with those jobs by rank."""
    order = np.lexsort((rank, arrival))
    moments, firsts = np.unique(arrival[order], return_index=True)
    jobs, edges = order.tolist(), [*firsts.tolist(), len(order)]
    for moment, first, last in zip(moments.tolist(), edges, edges[1:], strict=False):
        yield moment, jobs[first:last]
        if last * 50 // len(jobs) > first * 50 // len(jobs):
            progress(0.95 * last / len(jobs))
