"""The policies of Wang et al.: each job joins a GPU's queue for good when it arrives."""

import bisect
import heapq
import math
from array import array

import numpy as np

from benchmarks.planner.cluster import Cluster, Placements, Progress, batches
from benchmarks.planner.jobs import Jobs
from benchmarks.planner.model import ROUNDING, Floats

ORDERS = ("edf", "lpt")
RULES = ("spt", "ff", "bf", "wf", "bin")


class _ByLoad:
    """The powered GPUs, kept in the order in which `bf` or `wf` prefers them."""

    def __init__(self, rule: str) -> None:
        self.sign = -1 if rule == "bf" else 1
        self.summed_and_load: dict[int, tuple[int, float]] = {}
        self.keys: list[tuple[float, int]] = []
        self.ends = array("d")

    def add(self, gpu: int, end: float, summed: int = 0, load: float = 0.0) -> None:
        self.summed_and_load[gpu] = summed, load
        rank = bisect.bisect(self.keys, key := (self.sign * load, self.sign * gpu))
        self.keys.insert(rank, key)
        self.ends.insert(rank, end)

    def remove(self, gpu: int) -> tuple[int, float]:
        summed, load = self.summed_and_load.pop(gpu)
        rank = bisect.bisect_left(self.keys, (self.sign * load, self.sign * gpu))
        del self.keys[rank], self.ends[rank]
        return summed, load

    def append(self, gpu: int, end: float, minutes: float, deadline: float) -> None:
        summed, load = self.remove(gpu)
        summed += math.ceil(minutes)
        self.add(gpu, end, summed, max(load, summed / deadline))

    def first_fit(self, latest_start: float) -> int:
        return abs(self.keys[(np.frombuffer(self.ends) <= latest_start).argmax()][1])


class _Queues:
    def __init__(self, cluster: Cluster, rule: str) -> None:
        self.cluster, self.rule = cluster, rule
        self.by_load = None if rule in ("spt", "ff") else _ByLoad(rule)
        self.ends = np.full(cluster.gpus, np.inf)  # infinite while the node is off
        self.ever_on = 0  # no GPU beyond these needs a look
        self.off = list(range(cluster.nodes))
        self.sleeps_at = [0.0] * cluster.nodes
        self.alarms: list[tuple[float, int]] = []  # one for each powered node, perhaps too early

    def advance(self, now: float) -> None:
        if self.rule == "bin" and now > 0:
            self.rule, self.by_load = "ff", None
        while self.alarms and self.alarms[0][0] < now:
            _, node = heapq.heappop(self.alarms)
            if self.sleeps_at[node] >= now:
                heapq.heappush(self.alarms, (self.sleeps_at[node], node))
                continue
            heapq.heappush(self.off, node)
            for gpu in self.cluster.gpus_of(node):
                self.ends[gpu] = np.inf
                if self.by_load:
                    self.by_load.remove(gpu)

    def turn_on(self, now: float) -> int:
        node = heapq.heappop(self.off)
        heapq.heappush(self.alarms, (now, node))
        for gpu in (gpus := self.cluster.gpus_of(node)):
            self.ends[gpu] = now
            if self.by_load:
                self.by_load.add(gpu, now)
        self.ever_on = max(self.ever_on, gpus.stop)
        return gpus.start

    def first_free(self) -> int:
        return int(self.ends[: self.ever_on or 1].argmin())

    def choose(self, latest_start: float) -> int:
        """A GPU that fits, if the rule finds any."""
        if self.rule == "spt" or not self.alarms:
            return self.first_free()
        if self.by_load:
            return self.by_load.first_fit(latest_start)
        return int((self.ends[: self.ever_on] <= latest_start).argmax())

    def append(self, gpu: int, end: float, minutes: float, deadline: float) -> None:
        node = gpu // self.cluster.gpus_per_node
        self.ends[gpu] = end
        self.sleeps_at[node] = max(self.sleeps_at[node], end + self.cluster.linger)
        if self.by_load:
            self.by_load.append(gpu, end, minutes, deadline)


def place(
    jobs: Jobs, cluster: Cluster, policy: str, usual: Floats, least: Floats, progress: Progress
) -> Placements:
    """`usual` are the jobs' minutes, and `least` those to which readjustment may cut them."""
    order, rule = policy.split("+")
    queues, placed = _Queues(cluster, rule), Placements.blank(len(jobs))
    # A job that cannot be on time fits wherever it starts at once.
    deadlines = np.maximum(jobs.deadline, jobs.arrival + usual).tolist()
    usual_minutes, least_minutes = usual.tolist(), least.tolist()
    for now, batch in batches(jobs.arrival, jobs.deadline if order == "edf" else -usual, progress):
        queues.advance(now)
        for job in batch:
            minutes, deadline = usual_minutes[job], deadlines[job]
            latest_start = deadline - minutes + ROUNDING
            gpu = queues.choose(latest_start)
            if (free := float(queues.ends[gpu])) > latest_start:
                if rule == "spt" and deadline - free >= least_minutes[job]:
                    minutes = deadline - free
                else:
                    gpu = queues.turn_on(now) if queues.off else queues.first_free()
            start = max(now, float(queues.ends[gpu]))
            queues.append(gpu, start + minutes, minutes, deadline)
            placed.put(job, gpu, start, minutes)
    return placed
