"""Against the public simulator's results and an independent checker. benchmark.py does them all."""

import pytest

from benchmarks.planner.simulation import POLICIES, Cluster, simulate
from tests.planner.cast import SHARED_SETS, TOTALS, checked, shared_set, sound_references
from tests.support.needs import shared


@pytest.fixture(scope="module")
def sets():
    return {name: shared_set(shared("energy"), name) for name in SHARED_SETS}


def test_offline_runs_at_factory_clocks_match_the_public_simulator(sets):
    rows = sound_references(shared("energy"))
    assert len(rows) == 30
    for row in rows:
        cluster = Cluster(gpus_per_node=int(row["gpus_per_node"]))
        found = simulate(sets[row["job_set"]], cluster, row["algo"], dvfs=False).summary()
        assert found["nodes_used"] == int(row["nodes_used"]), row
        assert found["run_energy"] == pytest.approx(float(row["run_energy"]), abs=1e-3)


def test_bounds_are_the_known_ones(sets):
    bounds = [simulate(some, Cluster(), "edf+ff").bound for some in sets.values()]
    assert bounds == pytest.approx([40_653_000, 78_876_274, 79_886_576], abs=1)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.slow
def test_checker_accepts_the_schedule_and_agrees_with_the_totals(policy, sets, tmp_path):
    turn = POLICIES.index(policy)
    for number, (name, some) in enumerate(sets.items(), turn):
        cluster = Cluster(gpus_per_node=(1, 4, 16)[number % 3])
        plan = simulate(some, cluster, policy, dvfs=number % 4 != 1, theta=0.9)
        theirs, ours = checked(shared("energy"), name, plan, tmp_path), plan.summary()
        assert ours["deadline_misses"] == theirs["deadline_misses"] == 0
        assert [ours[key] for key in TOTALS] == pytest.approx([theirs[key] for key in TOTALS])
