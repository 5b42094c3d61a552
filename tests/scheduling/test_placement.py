"""Where a run may start, and what it says when it may not."""

from dataclasses import replace

import pytest

from benchmarks.scheduling.assignment import assign
from benchmarks.scheduling.demand import Demand, InstallKey
from benchmarks.scheduling.snapshot import (
    Affinity,
    GiveUp,
    InstallView,
    Past,
    Prepare,
    QueueView,
    Start,
    Wait,
)
from tests.scheduling.cast import (
    CPU,
    H100,
    NOW,
    ON_CPU,
    ON_GPU,
    V100,
    V100_B,
    decide,
    leases,
    request,
    run,
    server,
    snapshot,
    trial,
)

KEY = InstallKey(4, 1, "docker")
GIB = 2**30


def runs(*demands):
    one = request()
    return [run(one, demand) for demand in demands]


def test_earlier_runs_get_the_free_cards():
    assert leases(decide([V100, V100_B], runs(*[ON_GPU] * 3))) == [("GPU-v",), ("GPU-w",), None]


def test_of_equal_cards_the_least_used_is_taken():
    assert leases(decide([replace(V100, used_s=9), V100_B], [run()])) == [("GPU-w",)]


def test_later_run_uses_a_card_that_the_earlier_one_cannot():
    waiting = runs(replace(ON_GPU, models=(H100.model,)), ON_GPU)
    assert leases(decide([H100, V100], waiting, running=[trial(H100)])) == [None, ("GPU-v",)]


def test_cpu_or_exclusive_run_has_the_host_to_itself_and_pays_for_it():
    devices = [replace(CPU, price=1), replace(V100, price=2)]
    assert leases(decide(devices, runs(ON_CPU, ON_GPU))) == [("cpu-1", "GPU-v"), None]
    [alone] = decide(devices, runs(replace(ON_GPU, exclusive=True)))
    assert (alone.allocation.lease, alone.price) == (("GPU-v", "cpu-1"), 3)
    assert alone.allocation.devices == ("GPU-v",)


def test_gpu_work_cannot_starve_an_earlier_cpu_run_and_says_why_a_card_is_idle():
    first, second = decide([CPU, V100, V100_B], runs(ON_CPU, ON_GPU), running=[trial(V100)])
    assert ("host to itself" in first.why, "kept for a run ahead" in second.why) == (True, True)


def test_run_that_needs_a_whole_host_keeps_the_one_that_is_free_first():
    second = [replace(one, id=f"2-{one.id}", host_id=2) for one in (CPU, V100, V100_B)]
    running = [trial(V100, left_s=3000), trial(second[1], left_s=30)]
    decisions = decide([CPU, V100, V100_B, *second], [run(demand=ON_CPU), run()], running=running)
    assert leases(decisions) == [None, ("GPU-w",)]


def test_exclusive_run_keeps_to_its_queues_devices_and_share_and_to_an_idle_host():
    alone, cards = replace(ON_GPU, exclusive=True), [V100, V100_B, replace(H100, host_id=2)]
    one_card = QueueView("default", "fair", 60, devices=frozenset({"GPU-v"}))
    assert leases(decide(cards, runs(alone), queues=[one_card])) == [None]
    two_thirds = QueueView("default", "fair", 60, share=2 / 3)
    assert "whole share" in decide(cards, runs(alone, ON_GPU), queues=[two_thirds])[1].why
    assert "busy" in decide([V100, replace(V100_B, blocked="it is busy")], runs(alone))[0].why


def test_request_whose_model_has_been_disabled_says_so():
    waiting = [run(request(affinity=Affinity(V100.model)), replace(ON_GPU, shares_model=True))]
    assert "began on the Tesla V100" in decide([replace(V100, enabled=False), H100], waiting)[0].why


def test_search_and_measurement_together_must_fit_the_deadline():
    pasts = [{V100.model: Past(seconds, seconds)} for seconds in (30, 600)]
    waiting = replace(run(request(deadline=NOW + 100)), pasts=pasts, trials_to_result=2)
    assert decide([V100], [waiting])[0].reason == "deadline"


def test_request_for_any_model_stays_on_one():
    waiting = runs(*[replace(ON_GPU, shares_model=True)] * 3)
    assert leases(decide([V100, H100, V100_B], waiting)) == [("GPU-v",), ("GPU-w",), None]


def test_run_that_waits_for_its_stack_holds_no_device():
    installs = {InstallKey(3, 1, "docker"): InstallView(True)}
    first, second = decide([V100], runs(ON_GPU, Demand((3,), "gpu")), installs=installs)
    assert (first, second.allocation.lease) == (Prepare(KEY), ("GPU-v",))


def test_cpu_run_waits_for_its_own_requests_installs_and_for_no_others():
    installs = {InstallKey(1, 1, "docker"): InstallView(True)}
    own = decide([CPU, V100], runs(ON_CPU, ON_GPU), installs=installs)
    assert (type(own[0]), own[1]) == (Wait, Prepare(KEY))
    others = decide([CPU, V100], [run(), run(demand=ON_CPU)], installs=installs)
    assert (others[0], type(others[1])) == (Prepare(KEY), Start)
    installs[KEY] = InstallView(failed_at=NOW)
    failed = decide([CPU, V100], runs(ON_CPU, ON_GPU), installs=installs)
    assert (type(failed[0]), failed[1]) == (Start, GiveUp(KEY))


def test_install_is_tried_again_only_for_a_run_submitted_since_it_failed():
    def after(delay_s):
        return decide([V100], [run()], installs={KEY: InstallView(failed_at=NOW + delay_s)})

    assert (after(1), after(-1)) == ([GiveUp(KEY)], [Prepare(KEY)])


def test_another_host_is_tried_before_giving_up():
    devices = [V100, replace(V100_B, host_id=2)]
    decisions = decide(devices, [run()], installs={KEY: InstallView(failed_at=NOW)})
    assert decisions == [Prepare(KEY._replace(host_id=2))]


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"usable": False}, "Waiting for its device to come back online."),
        ({"drained": True}, "An administrator has drained GPU 0 of host1."),
        ({"reserved_for": 2}, "Another user has a reservation for GPU 0 of host1."),
        ({"blocked": "it is busy"}, "Waiting for GPU 0 of host1 to be idle: it is busy."),
        ({"cooling": "it is hot"}, "Waiting for GPU 0 of host1 to be idle: it is hot."),
    ],
)
def test_idle_card_that_may_not_be_used_is_explained_even_beside_a_busy_one(changes, why):
    assert decide([CPU, replace(V100, **changes)], [run()]) == [Wait(why)]
    [beside] = decide([V100_B, replace(V100, **changes)], [run()], running=[trial(V100_B)])
    assert beside == Wait(f"{why} Waiting for a GPU to come free.")


def test_reservation_admits_its_user_and_keeps_others_whole_host_runs_away():
    devices = [CPU, replace(V100, reserved_for=2)]
    assert leases(decide(devices, [run(demand=ON_CPU), run(request(user=2))])) == [None, ("GPU-v",)]


def test_held_request_waits_and_a_promoted_one_goes_before_every_queue():
    waiting = [run(request(held=True)), run(), run(request(queue="other", promoted_at=NOW))]
    held, _, ahead = decide([V100], waiting, queues=[QueueView("other", "fair", 60)])
    assert ("on hold" in held.why, ahead.allocation.lease) == (True, ("GPU-v",))


def test_user_cap_and_queue_share_and_queue_devices_are_kept():
    cards = [V100, V100_B, H100]
    capped = decide(cards, runs(ON_GPU, ON_GPU), running=[trial(H100)], max_running={1: 2})
    assert capped[1] == Wait("Its owner may have 2 running at a time.")
    third = decide(
        cards, runs(ON_GPU, ON_GPU), queues=[QueueView("default", "fair", 60, share=0.5)]
    )
    assert third[1] == Wait("The default queue is using its whole share of the fleet.")
    only = QueueView("default", "fair", 60, devices=frozenset({"GPU-h"}))
    assert leases(decide(cards, runs(ON_GPU, ON_GPU), queues=[only])) == [("GPU-h",), None]


def test_memory_limits_on_one_host_never_add_up_to_more_than_it_has():
    large = replace(ON_GPU, memory_bytes=40 * GIB)
    first, second = decide([V100, V100_B], runs(large, large))
    assert (type(first), "host's memory" in second.why) == (Start, True)


@pytest.mark.parametrize(
    ("fields", "past", "expected"),
    [
        (
            {"wall_s": 7, "demand": replace(ON_GPU, memory_bytes=GIB)},
            Past(9, 9, 9),
            (7, "request", GIB, "request"),
        ),
        ({}, Past(100, 200, 3 * GIB), (800, "history", 6 * GIB, "history")),
        ({}, Past(1, 1, 1), (300, "history", 2 * GIB, "history")),
        ({}, Past(9000, 9000, 9 * GIB), (1000, "history", 10 * GIB, "history")),
        ({"searches": True}, Past(1, 1, 1), (300, "history", 4 * GIB, "queue")),
        ({}, None, (60, "queue", 4 * GIB, "queue")),
    ],
)
def test_limits_come_from_the_request_else_history_else_the_queue(fields, past, expected):
    queue = QueueView("default", "fair", 60, 1000, 4 * GIB, 10 * GIB)
    waiting = replace(run(**fields), pasts=[{V100.model: past} if past else {}])
    [start] = decide([V100], [waiting], queues=[queue])
    assert tuple(vars(start.limits).values()) == expected


def test_run_that_can_no_longer_meet_its_deadline_fails_without_a_device():
    due = request(deadline=NOW + 50)
    waiting = [
        run(due, wall_s=60, takes=1),
        run(due, takes=60),
        run(request(deadline=NOW)),
        run(due),
    ]
    *failed, unknown = decide([V100], waiting)
    assert ([one.reason for one in failed], type(unknown)) == (["deadline"] * 3, Start)


def test_card_that_is_too_slow_for_the_deadline_is_passed_over():
    waiting = [run(request(deadline=NOW + 50), takes={V100: 60, H100: 20})]
    assert (
        "V100 is too slow" in decide([V100, H100], waiting, running=[trial(H100, left_s=5)])[0].why
    )


def test_budget_is_split_between_runs_that_start_together():
    cards = [replace(card, price=3600) for card in (V100, V100_B)]
    waiting = runs(*[ON_GPU] * 3)
    first, second, third = decide(cards, waiting, budgets={waiting[0].request.id: 10})
    assert (first.reserved, second.reserved, "set aside" in third.why) == (5, 5, True)


def test_budget_is_split_so_that_dear_and_cheap_cards_last_equally_long():
    cards = [replace(V100, price=3600), replace(H100, price=3 * 3600)]
    waiting = runs(ON_GPU, ON_GPU)
    assert [
        one.reserved for one in decide(cards, waiting, budgets={waiting[0].request.id: 12})
    ] == [3, 9]


@pytest.mark.parametrize(
    ("deadline", "budget", "card"), [(NOW + 10, None, "GPU-h"), (None, 2, "GPU-v")]
)
def test_any_chooses_a_model_on_which_the_whole_request_fits(deadline, budget, card):
    cards = [replace(V100, price=360, used_s=bool(budget)), replace(H100, price=3600, used_s=0.5)]
    one, demand = (
        request(deadline=deadline),
        replace(ON_GPU, shares_model=True, models=(V100.model, H100.model)),
    )
    waiting = [run(one, demand, {V100: 4, H100: 1}) for _ in range(3)]
    first, second, _ = decide(cards, waiting, budgets={one.id: budget} if budget else {})
    assert first.allocation.lease == (card,)
    assert "keeps to one GPU model" in second.why


def test_known_length_is_paid_in_full_or_not_begun():
    cards, one = [replace(card, price=3600) for card in (V100, V100_B)], request()
    waiting = [run(one, takes=seconds) for seconds in (8, 8, 11)]
    first, second, third = decide(cards, waiting, budgets={one.id: 10})
    assert (first.reserved, type(second), third.reason) == (10, Wait, "budget")


def test_running_trial_is_topped_up_before_another_starts():
    cards, one = [replace(card, price=3600) for card in (V100, V100_B)], request()
    low = trial(V100, one, price=3600, reserved=20, elapsed_s=10)
    made = assign(snapshot(cards, [run(one)], running=[low], budgets={one.id: 45}))
    assert (made.top_ups, leases(made.decisions.values())) == ({low.id: 25}, [None])


@pytest.mark.parametrize("policy", ["fair", "cost_aware"])
def test_card_that_failed_its_acceptance_is_taken_only_when_its_twins_are_busy(policy):
    failed, passed = replace(V100, failed_acceptance=True), replace(V100_B, used_s=1000)
    taken = leases(decide([failed, passed], [run(), run()], policy))
    assert taken == [(passed.id,), (failed.id,)]


def test_run_on_several_cards_avoids_one_that_failed_its_acceptance():
    first, *others = server(3)
    cards = [replace(first, failed_acceptance=True), *others]
    assert leases(decide(cards, [run(demand=replace(ON_GPU, gpus=2))])) == [("1-1", "1-2")]
