"""Prints the figures of docs/topics/planner.md: python -m tests.planner.benchmark [PART...]"""

import itertools
import math
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from benchmarks.planner.generation import generate
from benchmarks.planner.simulation import POLICIES, Cluster, simulate
from tests.planner.cast import SHARED_SETS, TOTALS, audit, checked, shared_set, sound_references
from tests.support.needs import shared

SIZES = (1, 4, 16)
SEEDS = range(1, 11)  # `best` was tuned on seeds from 100 up
VARIANTS = [*((policy, 1.0) for policy in POLICIES), ("edf+spt", 0.9), ("lpt+spt", 0.9)]


def references():
    folder = shared("energy")
    rows, matched = sound_references(folder), 0
    for row in rows:
        some, size = shared_set(folder, row["job_set"]), int(row["gpus_per_node"])
        found = simulate(some, Cluster(gpus_per_node=size), row["algo"], dvfs=False).summary()
        matched += all(abs(found[k] - float(row[k])) < 1e-3 for k in ("run_energy", "nodes_used"))
    print(f"{matched} of {len(rows)} rows match the public simulator.")
    assert matched == len(rows)


def matrix():
    """Stops at the first schedule that the checker refuses or prices otherwise."""
    folder, count = shared("energy"), 0
    for name, size in itertools.product(SHARED_SETS, SIZES):
        some, found = shared_set(folder, name), []
        for (policy, theta), dvfs in itertools.product(VARIANTS, (True, False)):
            plan = simulate(some, Cluster(gpus_per_node=size), policy, dvfs=dvfs, theta=theta)
            with tempfile.TemporaryDirectory() as scratch:
                theirs = checked(folder, name, plan, Path(scratch))
            found.append(ours := plan.summary())
            assert all(math.isclose(ours[key], theirs[key], rel_tol=1e-9) for key in TOTALS), ours
        count += len(found)
        found.sort(key=lambda one: one["total_energy"])
        best = next(one for one in found if one["policy"] == "best")
        rival = next(one for one in found if one["policy"] != "best")
        print(
            f"{name}, {size} per node: best {best['above_bound']:.2%} above the bound, "
            f"{1 - best['total_energy'] / best['factory_energy']:.1%} below factory clocks; "
            f"{rival['policy']}, theta {rival['theta']}, DVFS {rival['dvfs']}: "
            f"{rival['above_bound']:.2%}"
        )
    print(f"The checker accepts {count} schedules, finds no miss, and agrees with the totals.")


def fresh():
    for kind, size in itertools.product(("offline", "online"), SIZES):
        plans = [simulate(generate(kind, s), Cluster(gpus_per_node=size), "best") for s in SEEDS]
        above = [plan.summary()["above_bound"] for plan in plans]
        print(
            f"Generated {kind}, {size} per node: mean {statistics.mean(above):.2%}, "
            f"worst {max(above):.2%}, {sum(len(audit(plan)) for plan in plans)} late"
        )


def small():
    for gpus, size in ((8, 4), (64, 4), (256, 4)):
        sets = [generate("online", seed, gpus=gpus) for seed in SEEDS]
        for policy in ("best", "edf+ff"):
            found = [simulate(some, Cluster(gpus, size), policy).summary() for some in sets]
            print(
                f"Generated online, {gpus} GPUs, {size} per node, {policy}: mean "
                f"{statistics.mean(one['above_bound'] for one in found):.1%}, "
                f"{sum(one['deadline_misses'] for one in found)} late"
            )


def _seconds(some, cluster, policy, theta, repeats):
    """Of the processor and of the clock."""
    processor, clock = time.process_time(), time.perf_counter()
    for _ in range(repeats):
        simulate(some, cluster, policy, theta=theta).summary()
    return (time.process_time() - processor) / repeats, (time.perf_counter() - clock) / repeats


def speed():
    """The two sizes take turns, for about as long each, so that a busy machine slows both."""
    sets = [(generate("online", 1, gpus=gpus), gpus) for gpus in (2048, 20_480)]
    for (policy, theta), size in itertools.product(VARIANTS, SIZES):
        turns = [
            [_seconds(some, Cluster(n, size), policy, theta, 20_480 // n) for some, n in sets]
            for _ in range(3)
        ]
        one, ten = np.median(turns, axis=0)
        print(
            f"{policy}, theta {theta}, {size} per node: {one[0]:.3f} s CPU ({one[1]:.3f} s wall); "
            f"tenfold {ten[0]:.2f} s ({ten[1]:.2f} s), {ten[0] / one[0]:.1f} times as long"
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (references, matrix, fresh, small, speed)}
    for asked in sys.argv[1:] or parts:
        try:
            parts[asked]()
        except pytest.skip.Exception as absent:
            print(f"Left out {asked}: {absent}.")
