"""The policies of Wang et al.: each job joins a GPU's queue for good when it arrives."""

import heapq
import math

import numpy as np

from benchmarks.planner.cluster import Cluster, Placements, Progress, batches
from benchmarks.planner.jobs import Jobs
from benchmarks.planner.model import ROUNDING, Floats

ORDERS = ("edf", "lpt")
RULES = ("spt", "ff", "bf", "wf", "bin")


class _Queues:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.ends = np.full(cluster.gpus, np.inf)  # infinite while the node is off
        self.load = np.zeros(cluster.gpus)
        self.summed = np.zeros(cluster.gpus)
        self.ever_on = 0  # no GPU beyond these needs a look
        self.off = list(range(cluster.nodes))
        self.sleeps_at = [0.0] * cluster.nodes
        self.alarms: list[tuple[float, int]] = []  # one for each powered node, perhaps too early

    def sleep_until(self, now: float) -> None:
        while self.alarms and self.alarms[0][0] < now:
            _, node = heapq.heappop(self.alarms)
            if self.sleeps_at[node] >= now:
                heapq.heappush(self.alarms, (self.sleeps_at[node], node))
            else:
                gpus = self.cluster.gpus_of(node)
                self.ends[gpus.start : gpus.stop] = np.inf
                heapq.heappush(self.off, node)

    def turn_on(self, now: float) -> int:
        node = heapq.heappop(self.off)
        gpus = self.cluster.gpus_of(node)
        these = slice(gpus.start, gpus.stop)
        self.ends[these], self.load[these], self.summed[these] = now, 0, 0
        self.ever_on = max(self.ever_on, gpus.stop)
        heapq.heappush(self.alarms, (now, node))
        return gpus.start

    def first_free(self) -> int:
        return int(self.ends[: self.ever_on or 1].argmin())

    def choose(self, rule: str, latest_start: float) -> int:
        """A GPU that fits, if the rule finds any."""
        if rule == "spt" or not self.ever_on:
            return self.first_free()
        fits = self.ends[: self.ever_on] <= latest_start
        if rule == "ff":
            return int(fits.argmax())
        fitting = fits.nonzero()[0]
        if not len(fitting):
            return 0
        if rule == "wf":
            return int(fitting[self.load[fitting].argmin()])
        return int(fitting[-1 - self.load[fitting][::-1].argmax()])

    def append(self, gpu: int, end: float, minutes: float, deadline: float) -> None:
        node = gpu // self.cluster.gpus_per_node
        self.ends[gpu] = end
        self.summed[gpu] += math.ceil(minutes)
        self.load[gpu] = max(self.load[gpu], self.summed[gpu] / deadline)
        self.sleeps_at[node] = max(self.sleeps_at[node], end + self.cluster.linger)


def place(
    jobs: Jobs, cluster: Cluster, policy: str, usual: Floats, least: Floats, progress: Progress
) -> Placements:
    """`usual` are the jobs' minutes, and `least` those to which readjustment may cut them."""
    order, named_rule = policy.split("+")
    queues, placed = _Queues(cluster), Placements.blank(len(jobs))
    # A job that cannot be on time fits wherever it starts at once.
    deadlines = np.maximum(jobs.deadline, jobs.arrival + usual).tolist()
    usual_minutes, least_minutes = usual.tolist(), least.tolist()
    for now, batch in batches(jobs.arrival, jobs.deadline if order == "edf" else -usual, progress):
        queues.sleep_until(now)
        rule = named_rule if named_rule != "bin" else "ff" if now else "wf"
        for job in batch:
            minutes, deadline = usual_minutes[job], deadlines[job]
            latest_start = deadline - minutes + ROUNDING
            gpu = queues.choose(rule, latest_start)
            if (free := float(queues.ends[gpu])) > latest_start:
                if rule == "spt" and deadline - free >= least_minutes[job]:
                    minutes = deadline - free
                else:
                    gpu = queues.turn_on(now) if queues.off else queues.first_free()
            start = max(now, float(queues.ends[gpu]))
            queues.append(gpu, start + minutes, minutes, deadline)
            placed.put(job, gpu, start, minutes)
    return placed
