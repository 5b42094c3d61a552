"""The machine room: which nodes are on and which GPUs are free, as time passes."""

import heapq
import math

from benchmarks.planner.best.packing import Room
from benchmarks.planner.cluster import Cluster, Placements


class Floor:
    def __init__(self, cluster: Cluster, jobs: int) -> None:
        self.cluster, self.placed, self.now = cluster, Placements.blank(jobs), 0.0
        self.free = [0.0] * cluster.gpus
        self.horizon: dict[int, float] = {}  # of each powered node: when its last job ends
        self.vacant: dict[int, list[int]] = {}  # the idle GPUs of each powered node that has any
        self.off = list(range(cluster.nodes))
        self.finishes: list[tuple[float, int]] = []  # one for each busy GPU
        self._sleeps: list[tuple[float, int]] = []

    @property
    def next_finish(self) -> float:
        return self.finishes[0][0] if self.finishes else math.inf

    def node_of(self, gpu: int) -> int:
        return gpu // self.cluster.gpus_per_node

    def advance(self, now: float) -> None:
        self.now = now
        while self.next_finish <= now:
            end, gpu = heapq.heappop(self.finishes)
            node = self.node_of(gpu)
            self.vacant.setdefault(node, []).append(gpu)
            if end == self.horizon[node]:
                heapq.heappush(self._sleeps, (end + self.cluster.linger, node))
        while self._sleeps and self._sleeps[0][0] < now:
            _, node = heapq.heappop(self._sleeps)
            if self.horizon.get(node, math.inf) + self.cluster.linger < now:
                del self.horizon[node], self.vacant[node]
                heapq.heappush(self.off, node)

    def turn_on(self) -> int:
        node = heapq.heappop(self.off)
        self.horizon[node], self.vacant[node] = self.now, [*reversed(self.cluster.gpus_of(node))]
        return node

    def start(self, job: int, node: int, minutes: float) -> None:
        """Now, on a vacant GPU."""
        gpu = self.vacant[node].pop()
        if not self.vacant[node]:
            del self.vacant[node]
        heapq.heappush(self.finishes, (self._put(job, gpu, self.now, minutes), gpu))

    def start_next(self, job: int, minutes: float) -> None:
        """On the busy GPU that finishes first."""
        start, gpu = self.finishes[0]
        heapq.heapreplace(self.finishes, (self._put(job, gpu, start, minutes), gpu))

    def room(self) -> Room:
        gpus = (gpu for node in sorted(self.horizon) for gpu in self.cluster.gpus_of(node))
        return Room(
            self.now, {gpu: max(self.free[gpu], self.now) for gpu in gpus}, sorted(self.off)
        )

    def adopt(self, starts: list[tuple[int, int, float, float]]) -> None:
        """Jobs, each with its GPU, start and minutes, that follow what their GPUs run already."""
        for job, gpu, start, minutes in starts:
            self.horizon.setdefault(self.node_of(gpu), start)
            self._put(job, gpu, start, minutes)
        self.off = sorted(node for node in self.off if node not in self.horizon)
        gpus = (gpu for node in self.horizon for gpu in self.cluster.gpus_of(node))
        self.finishes, self.vacant = sorted((self.free[gpu], gpu) for gpu in gpus), {}
        self._sleeps = []

    def _put(self, job: int, gpu: int, start: float, minutes: float) -> float:
        self.placed.put(job, gpu, start, minutes)
        node, end = self.node_of(gpu), start + minutes
        self.free[gpu], self.horizon[node] = end, max(self.horizon[node], end)
        return end
