"""The way in: jobs, a cluster and a policy give a plan."""

import numpy as np

from benchmarks.planner import optimum, published_policies
from benchmarks.planner.best import policy as best
from benchmarks.planner.best.paces import tabulate
from benchmarks.planner.cluster import Cluster, Progress
from benchmarks.planner.jobs import Jobs, validate
from benchmarks.planner.plan import Plan
from benchmarks.spec.problems import unknown

__all__ = ["POLICIES", "Cluster", "Plan", "simulate"]

POLICIES = (
    *(
        f"{order}+{rule}"
        for order in published_policies.ORDERS
        for rule in published_policies.RULES
    ),
    "best",
)


def simulate(
    jobs: Jobs,
    cluster: Cluster,
    policy: str,
    *,
    dvfs: bool = True,
    theta: float = 1.0,
    progress: Progress | None = None,
) -> Plan:
    """`progress` hears of shares that rise to 1. Raises ValueError with a sentence."""
    if policy not in POLICIES:
        raise ValueError(unknown("policy", policy, POLICIES))
    if not 0 < theta <= 1:
        raise ValueError(f"Theta must be above 0 and at most 1, not {theta:g}.")
    validate(jobs)
    progress = progress or (lambda share: None)
    ideal = optimum.least_energy(jobs, jobs.allowed)
    usual = ideal if dvfs else optimum.factory(jobs)
    if policy == "best":
        paces = tabulate(jobs, usual, cluster.idle_w, dvfs)
        placed = best.place(jobs.arrival, cluster, paces, progress)
    else:
        shortest = optimum.shortest_minutes(jobs) if dvfs else usual.minutes
        least = np.maximum(theta * usual.minutes, shortest)
        placed = published_policies.place(jobs, cluster, policy, usual.minutes, least, progress)
    settings = optimum.retimed(jobs, usual, placed.minutes)
    progress(1.0)
    bound = float(ideal.energy.sum())
    return Plan(jobs, cluster, policy, dvfs, theta, placed.gpu, placed.start, settings, bound)
