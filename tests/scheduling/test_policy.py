from dataclasses import replace
from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.scheduling.demand import Demand, InstallKey, options
from benchmarks.scheduling.policy import (
    GiveUp,
    InstallView,
    Prepare,
    Snapshot,
    Start,
    Wait,
    WaitingRun,
    first_come_first_served,
)
from tests.scheduling.cast import CPU, H100, P100, STACKS, V100, V100_B, fleet

NOW = datetime(2030, 1, 1, tzinfo=UTC)
READY = {InstallKey(s.id, host, "docker"): InstallView(True) for s in STACKS for host in (1, 2)}
ON_GPU = Demand((4, 3), "gpu")
ON_CPU = Demand((1,), "cpu")
KEY = InstallKey(4, 1, "docker")


def decide(devices, demands, leased=(), installs=READY):
    waiting = [WaitingRun(number, 1, NOW, demand) for number, demand in enumerate(demands)]
    snapshot = Snapshot(fleet(*devices), frozenset(leased), installs, waiting)
    return list(first_come_first_served(snapshot).values())


def leases(decisions):
    return [decision.lease if isinstance(decision, Start) else None for decision in decisions]


def test_earlier_runs_get_the_free_cards():
    assert leases(decide([V100, V100_B], [ON_GPU] * 3)) == [("GPU-v",), ("GPU-w",), None]


def test_later_run_uses_a_card_that_the_earlier_one_cannot():
    demands = [replace(ON_GPU, models=(H100.model,)), ON_GPU]
    assert leases(decide([H100, V100], demands, leased=["GPU-h"])) == [None, ("GPU-v",)]


def test_cpu_run_has_the_host_to_itself():
    assert leases(decide([CPU, V100], [ON_CPU, ON_GPU])) == [("cpu-1", "GPU-v"), None]


def test_gpu_work_cannot_starve_an_earlier_cpu_run():
    assert leases(decide([CPU, V100, V100_B], [ON_CPU, ON_GPU], leased=["GPU-v"])) == [None, None]


def test_request_for_any_model_stays_on_one():
    shared = replace(ON_GPU, shares_model=True)
    assert leases(decide([V100, H100, V100_B], [shared] * 3)) == [("GPU-v",), ("GPU-w",), None]


def test_run_that_waits_for_its_stack_holds_no_device():
    installs = {InstallKey(3, 1, "docker"): InstallView(True)}
    first, second = decide([V100], [ON_GPU, Demand((3,), "gpu")], installs=installs)
    assert (first, second.lease) == (Prepare(KEY), ("GPU-v",))


def test_cpu_run_waits_for_its_own_requests_installs_and_for_no_others():
    installs = {InstallKey(1, 1, "docker"): InstallView(True)}
    own = decide([CPU, V100], [ON_CPU, ON_GPU], installs=installs)
    assert (type(own[0]), own[1]) == (Wait, Prepare(KEY))

    waiting = [WaitingRun(0, 1, NOW, ON_GPU), WaitingRun(1, 2, NOW, ON_CPU)]
    others = first_come_first_served(Snapshot(fleet(CPU, V100), frozenset(), installs, waiting))
    assert (others[0], type(others[1])) == (Prepare(KEY), Start)

    failed = decide(
        [CPU, V100], [ON_CPU, ON_GPU], installs={**installs, KEY: InstallView(failed_at=NOW)}
    )
    assert (type(failed[0]), failed[1]) == (Start, GiveUp(KEY))


def test_install_is_tried_again_only_for_a_run_submitted_since_it_failed():
    def after(delay):
        return decide([V100], [ON_GPU], installs={KEY: InstallView(failed_at=NOW + delay)})

    assert after(timedelta(seconds=1)) == [GiveUp(KEY)]
    assert after(timedelta(seconds=-1)) == [Prepare(KEY)]


def test_another_host_is_tried_before_giving_up():
    devices = [V100, replace(V100_B, host_id=2)]
    decisions = decide(devices, [ON_GPU], installs={KEY: InstallView(failed_at=NOW)})
    assert decisions == [Prepare(replace(KEY, host_id=2))]


def test_offline_card_is_waited_for_and_the_run_says_so():
    [decision] = decide([replace(V100, usable=False)], [ON_GPU])
    assert decision == Wait("Waiting for its device to come back online.")


DEVICES = [CPU, P100, V100, replace(V100_B, host_id=2), replace(H100, host_id=2, enabled=False)]
DEMANDS = [ON_CPU, ON_GPU, Demand((2,), "gpu"), replace(ON_GPU, device="GPU-w")]


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(DEMANDS)), st.sets(st.sampled_from([d.id for d in DEVICES])))
def test_no_device_is_given_twice_or_against_a_demand(demands, leased):
    decisions = decide(DEVICES, demands, leased)
    held = [*leased, *(device for lease in leases(decisions) for device in lease or ())]
    assert len(held) == len(set(held))
    for demand, decision in zip(demands, decisions, strict=True):
        assert isinstance(decision, Wait) or decision.option in options(demand, fleet(*DEVICES))
