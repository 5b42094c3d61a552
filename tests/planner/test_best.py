"""Our own policy."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.planner.generation import generate
from benchmarks.planner.simulation import Cluster, simulate
from tests.planner.cast import audit, awkward, fixed, jobs, schedule

DAY = generate("online", 11, gpus=120)
PAUSED = replace(DAY, arrival=DAY.arrival + 200 * (DAY.arrival > 500))
BURSTS = replace(DAY, arrival=DAY.arrival // 400 * 400)


def begun_before(moment, some, cluster):
    plan = simulate(some, cluster, "best")
    rows = zip(some.job_id, plan.start, *schedule(plan).values(), strict=True)
    return {name: rest for name, start, *rest in rows if start < moment}


@pytest.mark.parametrize(
    ("some", "cluster", "moments"),
    [
        (DAY, Cluster(gpus_per_node=4), (0.5, 300, 1200)),
        (PAUSED, Cluster(gpus_per_node=4), (530, 700)),
        (PAUSED, Cluster(24, 4), (700,)),
        (BURSTS, Cluster(gpus_per_node=8), (400, 799)),
        (awkward(3), Cluster(64, 2, sleep_after=None), (300.5,)),
    ],
)
@pytest.mark.slow
def test_nothing_that_begins_before_a_job_arrives_depends_on_that_job(some, cluster, moments):
    for moment in moments:
        later = some.arrival >= moment
        changed = replace(
            some,
            arrival=np.where(later, moment + (some.arrival.max() - some.arrival) / 9, some.arrival),
            D=np.where(later, some.D * 3, some.D),
            utilization=np.where(later, 0.99, some.utilization),
        )
        past = begun_before(moment, some, cluster)
        assert len(past) > 5
        assert begun_before(moment, some[~later], cluster) == past
        assert begun_before(moment, changed, cluster) == past


@pytest.mark.parametrize(
    ("kind", "size", "most"),
    [
        *(("offline", 1, 0.008), ("offline", 4, 0.01), ("offline", 16, 0.025)),
        *(("online", 1, 0.006), ("online", 4, 0.01), ("online", 16, 0.02)),
    ],
)
@pytest.mark.slow
def test_total_is_close_to_the_bound(kind, size, most):
    plan = simulate(generate(kind, 1), Cluster(gpus_per_node=size), "best")
    assert not audit(plan)
    assert 0 < plan.summary()["above_bound"] < most


def test_jobs_of_one_node_are_paced_to_end_together():
    plan = simulate(
        jobs({"D": 100, "utilization": 0.7}, {"utilization": 0.6}), Cluster(2, 2), "best"
    )
    assert sorted(plan.gpu) == [0, 1]
    assert plan.end[0] == pytest.approx(plan.end[1])


def test_job_waits_for_a_powered_gpu_while_its_deadline_allows():
    some = jobs(fixed(50, 50), fixed(10, 100, arrival=5), fixed(10, 20, arrival=6))
    plan = simulate(some, Cluster(), "best")
    assert (plan.start.tolist(), plan.summary()["turn_ons"]) == ([0, 20, 10], 2)


def test_jobs_hurry_where_a_small_cluster_would_make_them_late():
    some, cluster = jobs(*[{"utilization": 0.33}] * 3), Cluster(1)
    assert audit(simulate(some, cluster, "edf+ff"))
    assert not audit(simulate(some, cluster, "best"))


def test_job_that_is_late_anyway_delays_no_other():
    some = jobs(fixed(50, 50), fixed(40, 45, arrival=1), fixed(10, 62, arrival=2))
    assert audit(simulate(some, Cluster(1), "best")) == ["j1"]


@pytest.mark.parametrize("dvfs", [True, False])
@pytest.mark.parametrize("sleep_after", [2, None])
def test_it_beats_first_fit_with_or_without_dvfs_and_sleep(dvfs, sleep_after):
    cluster = Cluster(gpus_per_node=4, sleep_after=sleep_after)
    ours, theirs = (simulate(DAY, cluster, one, dvfs=dvfs).summary() for one in ("best", "edf+ff"))
    assert ours["total_energy"] < theirs["total_energy"]
    assert not ours["deadline_misses"]
