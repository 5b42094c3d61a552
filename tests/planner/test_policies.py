"""The published policies, the price of a schedule, and what holds for every policy."""

import json

import pytest

from benchmarks.planner.generation import generate
from benchmarks.planner.simulation import POLICIES, Cluster, simulate
from tests.planner.cast import audit, awkward, fixed, jobs, schedule


def nodes(some, policy, **options):
    return schedule(simulate(some, Cluster(), policy, **options))["node"].tolist()


@pytest.mark.parametrize(
    ("rule", "chosen"), [("ff", 0), ("spt", 1), ("bf", 2), ("wf", 3), ("bin", 3)]
)
def test_each_rule_takes_its_own_gpu(rule, chosen):
    four = [fixed(60, 70), fixed(50, 72), fixed(73, 74), fixed(55, 100)]
    assert nodes(jobs(*four, fixed(5, 500)), f"edf+{rule}") == [0, 1, 2, 3, chosen]


def test_bin_is_first_fit_after_minute_zero():
    some = jobs(fixed(60, 61), fixed(50, 100), fixed(5, 500, arrival=1))
    assert (nodes(some, "edf+bin"), nodes(some, "edf+wf")) == ([0, 1, 0], [0, 1, 1])


def test_edf_starts_with_the_earliest_deadline_and_lpt_with_the_longest_job():
    some = jobs(fixed(10, 100), fixed(30, 200))
    starts = [simulate(some, Cluster(), one).start.tolist() for one in ("edf+ff", "lpt+ff")]
    assert starts == [[0, 10], [30, 0]]


def test_readjustment_hurries_a_job_to_save_a_node():
    some = jobs(fixed(90, 90), {})
    assert nodes(some, "edf+spt") == nodes(some, "edf+spt", theta=0.99) == [0, 1]
    plan = simulate(some, Cluster(), "edf+spt", theta=0.8)
    assert (plan.gpu.tolist(), plan.end.tolist()) == ([0, 0], pytest.approx([90, 200]))


def test_readjustment_that_cannot_succeed_changes_nothing():
    some = jobs(fixed(120, 120), {})
    tried, plain = (simulate(some, Cluster(), "edf+spt", theta=theta) for theta in (0.1, 1))
    assert tried.schedule_csv() == plain.schedule_csv()
    assert not audit(tried)


@pytest.mark.parametrize(
    ("sleep_after", "idle_minutes", "powered"),
    [
        (2, 2 * 24 - 20, ([0, 12, 20, 32], [1, 0, 1, 0])),
        (10, 2 * 40 - 20, ([0, 40], [1, 0])),
        (0, 20, ([0, 10, 20, 30], [1, 0, 1, 0])),
        (None, 2 * 30 - 20, ([0, 30], [1, 0])),
    ],
)
def test_node_is_paid_for_until_it_sleeps(sleep_after, idle_minutes, powered):
    cluster = Cluster(4, 2, idle_w=50, turn_on=7, sleep_after=sleep_after)
    plan = simulate(jobs(fixed(10, 10), fixed(10, 30, arrival=20)), cluster, "edf+ff")
    found = plan.summary()
    assert plan.nodes_powered() == powered
    assert (found["run_energy"], found["bound"]) == (2000, 2000)
    assert found["idle_energy"] == 50 * idle_minutes
    assert found["total_energy"] == 2000 + 50 * idle_minutes + 7 * sum(powered[1])


@pytest.mark.parametrize("policy", ["edf+ff", "best"])
def test_last_node_has_only_the_gpus_that_are_left_over(policy):
    found = simulate(jobs(*[fixed(10, 10)] * 5), Cluster(5, 4), policy).summary()
    assert (found["nodes_used"], found["idle_energy"]) == (2, pytest.approx(5 * 2 * 85))


@pytest.mark.parametrize("policy", ["edf+spt", "lpt+bf", "best"])
def test_late_jobs_still_run_and_are_named_with_the_cause(policy):
    def reasons(some, cluster, **options):
        late = simulate(some, cluster, policy, **options).summary()["late_jobs"]
        return [(job["job_id"], job["reason"]) for job in late]

    tight = jobs({"utilization": 2}, {"utilization": 1.05}, {})
    assert reasons(tight, Cluster()) == [("j0", "too_tight")]
    assert reasons(tight, Cluster(), dvfs=False) == [("j0", "too_tight"), ("j1", "needs_dvfs")]
    assert reasons(jobs(*[fixed(10, 15)] * 3), Cluster(2)) == [("j2", "cluster_full")]


@pytest.mark.parametrize("policy", POLICIES)
def test_no_deadline_is_missed_where_there_is_room(policy):
    some = generate("online", 4, gpus=100)
    for size, dvfs in ((1, True), (4, False), (16, True)):
        plan = simulate(some, Cluster(gpus_per_node=size), policy, dvfs=dvfs, theta=0.85)
        assert not audit(plan)
        assert plan.summary()["above_bound"] > 0


@pytest.mark.parametrize("policy", POLICIES)
def test_awkward_jobs_on_small_clusters_get_a_possible_schedule_and_an_honest_report(policy):
    clusters = [Cluster(1), Cluster(2, 8), Cluster(7, 3, sleep_after=None), Cluster(8, 4, 0, 0, 0)]
    for seed, cluster in enumerate([*clusters, Cluster(8, 2), Cluster(2048, 16)]):
        plan = simulate(awkward(seed), cluster, policy, dvfs=seed != 1, theta=0.7)
        found = json.loads(json.dumps(plan.summary(), allow_nan=False))
        assert [job["job_id"] for job in found["late_jobs"]] == audit(plan)
        assert found["peak_nodes"] <= cluster.nodes
    assert {job["reason"] for job in found["late_jobs"]} == {"too_tight"}


@pytest.mark.parametrize("policy", ["edf+ff", "best"])
def test_progress_rises_to_one(policy):
    heard = []
    simulate(generate("online", 1, gpus=50), Cluster(), policy, progress=heard.append)
    assert heard == sorted(heard)
    assert 10 < len(heard) < 100
    assert heard[-1] == 1


@pytest.mark.parametrize(
    "wrong",
    [{"gpus": 0}, {"gpus_per_node": 1.5}, {"idle_w": float("nan")}, {"sleep_after": -1}],
)
def test_impossible_cluster_is_refused(wrong):
    with pytest.raises(ValueError, match=f"not {next(iter(wrong.values()))}"):
        Cluster(**wrong)


def test_jobs_that_came_from_no_file_are_checked_too():
    with pytest.raises(ValueError, match=r"Job 2: D must be from 0 .* not nan"):
        simulate(jobs({}, {"D": float("nan")}), Cluster(), "best")
