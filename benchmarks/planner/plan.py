"""A finished schedule, and what it costs."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TypedDict

import numpy as np

from benchmarks.planner import optimum
from benchmarks.planner.cluster import Cluster
from benchmarks.planner.jobs import Jobs, as_csv
from benchmarks.planner.model import LATE_AFTER, Flags, Floats, Indices

REASONS = {
    "too_tight": "No setting can finish it in time.",
    "needs_dvfs": "It is too slow at factory clocks; faster ones would do.",
    "cluster_full": "No GPU was free in time: the cluster is too small for this policy.",
}


class LateJob(TypedDict):
    job_id: str
    minutes_late: float
    reason: str  # one of REASONS
    why: str


class Summary(TypedDict):
    """Energies are in watt-minutes."""

    policy: str
    dvfs: bool
    theta: float | None
    cluster: dict[str, float | None]
    jobs: int
    run_energy: float
    idle_energy: float
    turn_on_energy: float
    total_energy: float
    bound: float
    above_bound: float | None
    factory_energy: float
    nodes_used: int
    peak_nodes: int
    turn_ons: int
    last_end: float
    deadline_misses: int
    late_jobs: list[LateJob]


@dataclass(frozen=True, eq=False)
class Plan:
    jobs: Jobs
    cluster: Cluster
    policy: str
    dvfs: bool
    theta: float
    gpu: Indices  # numbered across the cluster
    start: Floats
    settings: optimum.Settings
    bound: float

    @property
    def end(self) -> Floats:
        return self.start + self.settings.minutes

    def summary(self) -> Summary:
        cluster, late = self.cluster, self._late_jobs()
        powered = math.fsum(len(cluster.gpus_of(n)) * (off - on) for n, on, off in self._spells)
        run = float(self.settings.energy.sum())
        idle = cluster.idle_w * max(powered - float(self.settings.minutes.sum()), 0.0)
        turn_on = float(cluster.turn_on * len(self._spells))
        total = sum([run, idle, turn_on])
        return {
            "policy": self.policy,
            "dvfs": self.dvfs,
            "theta": self.theta,
            "cluster": asdict(self.cluster),
            "jobs": len(self.jobs),
            "run_energy": run,
            "idle_energy": idle,
            "turn_on_energy": turn_on,
            "total_energy": total,
            "bound": self.bound,
            "above_bound": total / self.bound - 1 if self.bound else None,
            "factory_energy": float(optimum.factory(self.jobs).energy.sum()),
            "nodes_used": len({node for node, _, _ in self._spells}),
            "peak_nodes": max(self.nodes_powered()[1]),
            "turn_ons": len(self._spells),
            "last_end": float(self.end.max()),
            "deadline_misses": len(late),
            "late_jobs": late,
        }

    def nodes_powered(self) -> tuple[list[float], list[int]]:
        """From each of these minutes until the next, this many nodes are on."""
        _, ons, offs = zip(*self._spells, strict=True)
        moments, which = np.unique([*ons, *offs], return_inverse=True)
        changes = np.bincount(which, np.repeat([1, -1], len(ons)))
        return moments.tolist(), np.cumsum(changes).astype(int).tolist()

    def schedule_csv(self) -> str:
        node, gpu = np.divmod(self.gpu, self.cluster.gpus_per_node)
        return as_csv(
            ("job_id", "node", "gpu", "start", "core", "memory"),
            (self.jobs.job_id, node, gpu, self.start, self.settings.core, self.settings.memory),
        )

    @cached_property
    def _spells(self) -> list[tuple[int, float, float]]:
        """Each time that a node is powered: the node, on and off."""
        nodes, linger = self.gpu // self.cluster.gpus_per_node, self.cluster.linger
        order = np.lexsort((self.start, nodes))
        offs = self.end + linger if linger < math.inf else np.full(len(nodes), self.end.max())
        grace = max(LATE_AFTER - linger, 0)  # so that rounding between two jobs is no sleep
        spells: list[tuple[int, float, float]] = []
        for node, on, off in zip(
            *(a[order].tolist() for a in (nodes, self.start, offs)), strict=True
        ):
            if spells and spells[-1][0] == node and on <= spells[-1][2] + grace:
                _, on, off_so_far = spells.pop()
                off = max(off, off_so_far)
            spells.append((node, on, off))
        return spells

    def _late_jobs(self) -> list[LateJob]:
        jobs, end, deadline = self.jobs, self.end, self.jobs.deadline

        def too_long(minutes: Floats) -> Flags:
            return minutes > jobs.allowed + LATE_AFTER

        reasons = np.select(
            [
                too_long(optimum.shortest_minutes(jobs)),
                too_long(jobs.t0 + jobs.D) & (not self.dvfs),
            ],
            ["too_tight", "needs_dvfs"],
            "cluster_full",
        )
        return [
            {
                "job_id": str(jobs.job_id[job]),
                "minutes_late": float(end[job] - deadline[job]),
                "reason": str(reasons[job]),
                "why": REASONS[reasons[job]],
            }
            for job in np.flatnonzero(end > deadline + LATE_AFTER)
        ]
