"""When to dispatch job by job, and when to plan all the waiting jobs at once.

No decision may depend on a job that has not arrived, nor on whether any will. So the time of
the next arrival is used only to stop what was decided without it.
"""

import itertools
import math

import numpy as np

from benchmarks.planner.best.dispatch import Dispatcher
from benchmarks.planner.best.floor import Floor
from benchmarks.planner.best.levelling import level
from benchmarks.planner.best.paces import Paces
from benchmarks.planner.best.pacing import pace
from benchmarks.planner.best.packing import Lane, pack
from benchmarks.planner.cluster import Cluster, Placements, Progress, batches
from benchmarks.planner.model import Floats

_BURST = 32  # jobs at one moment
_LULL = 6  # usual gaps between arrivals
_EFFORT_FOR_A_JOB, _EFFORT_FOR_A_PLAN = 3, 40
_GIVE, _GIVE_AT_FIXED_CLOCKS = 0.15, 0.02  # the share by which a job's time moves cheaply


def place(arrival: Floats, cluster: Cluster, paces: Paces, progress: Progress) -> Placements:
    planner = _Planner(Floor(cluster, len(arrival)), paces)
    arrivals = batches(arrival, np.zeros(len(arrival)), lambda share: progress(0.8 * share))
    for (now, jobs), (until, _) in itertools.pairwise(itertools.chain(arrivals, [(math.inf, [])])):
        planner.arrive(now, jobs, until)
    return planner.floor.placed


class _Planner:
    def __init__(self, floor: Floor, paces: Paces) -> None:
        self.floor, self.paces, self.dispatcher = floor, paces, Dispatcher(floor, paces)
        self.arrivals, self.last_arrival, self.usual_gap = 0, 0.0, 0.0
        self.effort_left = 10 * _EFFORT_FOR_A_PLAN  # keeps the time linear in the number of jobs

    def arrive(self, now: float, jobs: list[int], until: float) -> None:
        if self.arrivals:
            self.usual_gap += (now - self.last_arrival - self.usual_gap) / min(self.arrivals, 20)
        self.arrivals, self.last_arrival = self.arrivals + 1, now
        self.effort_left += _EFFORT_FOR_A_JOB * len(jobs)
        self.floor.advance(now)
        burst = len(jobs) >= max(_BURST, len(self.dispatcher.pool) / 2)
        self.dispatcher.admit(jobs)
        lull = now if burst else now + _LULL * self.usual_gap
        self.dispatcher.run(min(lull, until))
        if lull >= until or not (waiting := self.dispatcher.waiting):
            return
        powered = len(self.floor.horizon) * self.floor.cluster.gpus_per_node
        if (effort := _EFFORT_FOR_A_PLAN + len(waiting) + powered) > self.effort_left:
            self.dispatcher.run(until)
        else:
            self.effort_left -= effort
            self._follow(self._plan(waiting), until)

    def _plan(self, jobs: list[int]) -> list[Lane]:
        cluster, paces = self.floor.cluster, self.paces
        lanes = pack(jobs, self.floor.room(), cluster, paces)
        # Nodes that never sleep all stay on to the end, so they are one group.
        nodes = [0 if cluster.sleep_after is None else self.floor.node_of(one.gpu) for one in lanes]
        groups = np.unique(nodes, return_inverse=True)[1]
        if groups[-1] + 1 < len(lanes):
            flexible = any(paces.shortest[job] < paces.usual[job] for job in jobs)
            level(lanes, groups, _GIVE if flexible else _GIVE_AT_FIXED_CLOCKS)
        for _, group in itertools.groupby(zip(groups, lanes, strict=True), lambda pair: pair[0]):
            pace([lane for _, lane in group], paces, cluster.idle_w)
        return lanes

    def _follow(self, lanes: list[Lane], until: float) -> None:
        starts = []
        for lane in lanes:
            start = lane.free
            for job, minutes, _ in lane.slots:
                if start < until:
                    starts.append((job, lane.gpu, start, minutes))
                start += minutes
        self.floor.adopt(starts)
        self.dispatcher.forget({job for job, *_ in starts})
