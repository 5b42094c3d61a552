"""While jobs keep arriving: which waiting job a free GPU takes, and when a node turns on."""

import bisect
import itertools
import math
from collections import deque
from collections.abc import Iterable

from benchmarks.planner.best.floor import Floor
from benchmarks.planner.best.paces import USUAL, Paces
from benchmarks.planner.model import ROUNDING

_JOBS_LOOKED_AT, _NODES_LOOKED_AT = 96, 32
_CAUTION = 8  # GPUs to count on for each waiting job, since more jobs may come
# In lengths of a typical job:
_EASY = 0.3  # how long the pressing jobs can still wait before nodes start to drain
_RIPE = 1.5  # how soon a node must end to be worth draining
_IDLE_ON_A_NEW_NODE = 0.01
# The shares of a cost that hurrying a job may use up in order to avoid it:
_TO_KEEP_OFF, _TO_KEEP_DRAINING, _TO_END_IDLING = 0.5, 0.15, 0.5


class Dispatcher:
    def __init__(self, floor: Floor, paces: Paces) -> None:
        self.floor, self.paces, self.cluster = floor, paces, floor.cluster
        self.pool: list[tuple[float, int]] = []  # by latest start
        self.lost: deque[int] = deque()  # too late already, so they give way to the others
        self.draining: set[int] = set()  # nodes that take no job which would outlast them
        self.typical = 0.0  # the minutes of recent jobs
        self._seen = 0

    @property
    def waiting(self) -> list[int]:
        return [*(job for _, job in self.pool), *self.lost]

    def admit(self, jobs: list[int]) -> None:
        for job in jobs:
            bisect.insort(self.pool, (self.paces.latest_start(job), job))
            self._seen += 1
            self.typical += (self.paces.usual[job] - self.typical) / min(self._seen, 200)

    def forget(self, started: set[int]) -> None:
        self.pool = [entry for entry in self.pool if entry[1] not in started]
        self.lost = deque(job for job in self.lost if job not in started)
        self.draining.clear()

    def run(self, until: float) -> None:
        """Takes every decision that falls before `until`."""
        floor = self.floor
        while floor.now < until:
            self._decide()
            if not self.pool and not self.lost:
                break
            floor.advance(min(floor.next_finish, self._last_call(), until))

    def _decide(self) -> None:
        floor = self.floor
        self._fill_vacancies()
        while self._last_call() <= floor.now:
            self._make_room()
            self._fill_vacancies()
        while self.lost and not self.pool and (floor.vacant or floor.off):
            node = self._lasting(floor.vacant) if floor.vacant else self._turn_on()
            job = self.lost.popleft()
            floor.start(job, node, self.paces.shortest[job])

    def _last_call(self) -> float:
        """When the first job needs a GPU: sooner than its latest start, if few are left off."""
        floor, pool = self.floor, self.pool
        call = pool[0][0] if pool else math.inf
        if floor.off or floor.vacant:
            spare = len(floor.off) * self.cluster.gpus_per_node
            count, minutes_each = len(pool), self.typical / self.cluster.gpus
            while _CAUTION * count > spare:
                call = min(call, pool[count - 1][0] - (_CAUTION * count - spare) * minutes_each)
                count //= 2
        return call

    def _lasting(self, nodes: Iterable[int]) -> int:
        return max(nodes, key=self.floor.horizon.__getitem__)

    def _fill_vacancies(self) -> None:
        floor = self.floor
        while self.pool and floor.vacant:
            working = (node for node in floor.vacant if node not in self.draining)
            if nodes := list(itertools.islice(working, _NODES_LOOKED_AT)):
                if self._can_spare(node := self._lasting(nodes)):
                    self.draining.add(node)
                else:
                    self._start(0 if floor.off else self._pick_when_crowded(), node)
            elif (rank := self._filler(node := self._lasting(floor.vacant))) is not None:
                self._start(rank, node)
            else:
                return

    def _can_spare(self, node: int) -> bool:
        """The longer the pressing jobs can wait, the more nodes drain, up to half."""
        floor, cluster = self.floor, self.cluster
        if cluster.gpus_per_node == 1 or cluster.sleep_after is None:
            return False
        rank = min(len(floor.horizon) * cluster.gpus_per_node // 32, len(self.pool) - 1)
        ease = (self.pool[rank][0] - floor.now) / self.typical - _EASY
        if ease <= 0 or floor.horizon[node] - floor.now > _RIPE * self.typical:
            return False
        self.draining = {one for one in self.draining if one in floor.horizon}
        return len(self.draining) + 1 <= min(ease, 1) / 2 * len(floor.horizon)

    def _pick_when_crowded(self) -> int:
        """The earliest deadline, if the most pressing job can wait for it."""
        floor, paces, first = self.floor, self.paces, self.pool[0][1]
        deadlines = [paces.deadline[job] for _, job in self.pool[:_JOBS_LOOKED_AT]]
        rank = deadlines.index(min(deadlines))
        next_chance = min(floor.now + paces.shortest[self.pool[rank][1]], floor.next_finish)
        return rank if next_chance + paces.shortest[first] <= paces.deadline[first] else 0

    def _filler(self, node: int) -> int | None:
        """The longest of the pressing jobs that end before a draining node does."""
        gap, usual = self.floor.horizon[node] - self.floor.now, self.paces.usual
        pressing = enumerate(self.pool[:_JOBS_LOOKED_AT])
        fitting = [(usual[job], rank) for rank, (_, job) in pressing if usual[job] <= gap]
        return max(fitting)[1] if fitting else None

    def _start(self, rank: int, node: int) -> None:
        floor, paces = self.floor, self.paces
        _, job = self.pool.pop(rank)
        left = paces.deadline[job] - floor.now
        floor.start(job, node, max(min(self._pace(job, node), left), paces.shortest[job]))

    def _pace(self, job: int, node: int) -> float:
        floor, paces, idle_w = self.floor, self.paces, self.cluster.idle_w
        if self.pool and node not in self.draining:
            return paces.usual[job] if floor.off else self._pace_when_crowded(job)
        # No job is in sight for this GPU, so a slower run replaces idling until the node's end.
        # Past that end, it keeps the node's other GPUs idling.
        slowest = paces.minutes_for(job, idle_w if floor.off or self.draining else 0)
        if self.cluster.sleep_after is None:
            return slowest
        others_w = idle_w * (len(floor.vacant[node]) - 1)
        fastest = paces.minutes_for(job, -_TO_END_IDLING * others_w)
        return min(max(floor.horizon[node] - floor.now, fastest), slowest)

    def _pace_when_crowded(self, job: int) -> float:
        """The slowest pace at which the whole cluster gets through the pressing jobs in time."""
        jobs = [job, *(other for _, other in self.pool[:_JOBS_LOOKED_AT])]
        minutes = self.paces.minutes[jobs, : USUAL + 1]
        ahead = self.typical + minutes[:-1].cumsum(axis=0)  # one job more, for what is running
        ends = self.floor.now + ahead / self.cluster.gpus + minutes[1:]
        in_time = (ends <= [[self.paces.deadline[other]] for other in jobs[1:]]).all(axis=0)
        return float(minutes[0, in_time].max(initial=minutes[0, 0]))

    def _make_room(self) -> None:
        """The first job waits for the next free GPU and hurries, unless that costs too much."""
        floor, paces, job = self.floor, self.paces, self.pool[0][1]
        left = paces.deadline[job] - floor.next_finish
        possible = left >= paces.shortest[job] - ROUNDING
        alone = self.pool[0][0] <= floor.now  # else it is called early, for those behind it
        cost = paces.extra_energy(job, left) if possible and alone else math.inf
        if floor.vacant and cost >= _TO_KEEP_DRAINING * self._node_cost():
            self.draining.discard(node := self._lasting(floor.vacant))
            self._start(0, node)
        elif floor.off and cost >= _TO_KEEP_OFF * self._node_cost():
            self._start(0, self._turn_on())
        elif possible:
            del self.pool[0]
            floor.start_next(job, max(min(left, paces.usual[job]), paces.shortest[job]))
        else:
            self.lost.append(self.pool.pop(0)[1])

    def _turn_on(self) -> int:
        self.draining.discard(node := self.floor.turn_on())
        return node

    def _node_cost(self) -> float:
        """Roughly what one more spell of a node adds."""
        cluster = self.cluster
        idle_minutes = cluster.gpus_per_node * min(cluster.linger, self.typical)
        idle_minutes += _IDLE_ON_A_NEW_NODE * self.typical * (cluster.gpus_per_node - 1)
        return cluster.turn_on + cluster.idle_w * idle_minutes
