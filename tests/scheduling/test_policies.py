"""Whose turn it is, under each policy and between queues; and what the forecast makes of that."""

from dataclasses import replace

import pytest

from benchmarks.scheduling.forecast import Moment, forecast
from benchmarks.scheduling.quotes import quote
from benchmarks.scheduling.snapshot import QueueView, Start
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
    snapshot,
    trial,
)


def first(waiting, policy, devices=(V100,), **fields):
    decisions = decide(devices, waiting, policy, **fields)
    return [number for number, one in enumerate(decisions) if isinstance(one, Start)]


def order(waiting, policy, **fields):
    ids = [one.id for one in waiting]
    return [ids.index(one) for one in forecast(snapshot([V100], waiting, policy, **fields)).order]


def sweep(count, takes=100, **fields):
    one = request(**fields)
    return [run(one, takes=takes) for _ in range(count)]


def test_first_come_ignores_deadlines():
    assert first([*sweep(1), *sweep(1, deadline=NOW + 150)], "first_come") == [0]


def test_round_robin_alternates_between_requests():
    waiting = [*sweep(3, last_start=NOW + 1), *sweep(2)]
    assert order(waiting, "round_robin") == [3, 0, 4, 1, 2]
    assert first(waiting, "round_robin", [V100, V100_B]) == [0, 3]


def test_round_robin_lets_no_stream_of_new_requests_starve_a_sweep():
    assert first([*sweep(1, last_start=NOW - 60), *sweep(1)], "round_robin") == [0]


def test_least_slack_counts_the_time_needed_and_then_age():
    waiting = [*sweep(1), *sweep(1, deadline=NOW + 5000), *sweep(1, 4000, deadline=NOW + 6000)]
    assert order([*waiting, *sweep(1)], "least_slack") == [2, 1, 0, 3]


@pytest.mark.parametrize(
    ("takes", "deadline", "card"),
    [
        (None, None, "GPU-v"),
        ({V100: 100, H100: 50}, None, "GPU-v"),
        ({V100: 100, H100: 50}, NOW + 70, "GPU-h"),
        ({V100: 100, H100: 20}, None, "GPU-h"),
    ],
)
def test_cost_aware_takes_the_cheapest_run_that_meets_the_deadline(takes, deadline, card):
    cards = [replace(H100, price=3), replace(V100, price=1)]
    assert leases(decide(cards, sweep(1, takes, deadline=deadline), "cost_aware")) == [(card,)]


def test_cost_aware_gives_a_tie_to_the_higher_budget_an_hour():
    waiting = [*sweep(1, 1000), *sweep(1, 10)]
    budgets = {waiting[0].request.id: 50, waiting[1].request.id: 5}
    assert first(waiting, "cost_aware", budgets=budgets) == [1]


def test_fair_lets_a_colleague_past_a_sweep():
    waiting = [*sweep(500), *sweep(2, user=2)]
    assert first(waiting, "fair", used_s={1: 150}) == [500]
    assert order(waiting, "fair", used_s={1: 50})[:4] == [500, 0, 501, 1]


def test_fair_counts_what_is_running_and_goes_by_slack_within_a_user():
    waiting = [*sweep(1), *sweep(1, user=2), *sweep(1, user=2, deadline=NOW + 10**6)]
    assert first(waiting, "fair", [V100, V100_B], running=[trial(V100_B)]) == [2]


@pytest.mark.parametrize(("due_in_s", "starts"), [(401, 0), (399, 3)])
def test_deadline_overtakes_another_users_turn_only_when_it_would_be_missed(due_in_s, starts):
    waiting = [*sweep(3), *sweep(1, user=2, deadline=NOW + due_in_s)]
    assert first(waiting, "fair", used_s={2: 10**6}) == [starts]


def test_rescue_does_not_push_aside_the_same_users_tighter_deadline():
    waiting = [
        *sweep(1, 200, deadline=NOW + 400),
        *sweep(1, 40, deadline=NOW + 150),
        *sweep(2, user=2),
    ]
    assert first(waiting, "fair", used_s={1: 90}) == [1]


def test_run_that_keeps_one_host_costs_its_queue_no_turn_on_another():
    other = replace(V100_B, host_id=2, queue_served_at={"default": 1, "other": 2})
    waiting = [run(demand=ON_CPU), run(), run(request(queue="other"))]
    fields = {"queues": [QueueView("other", "fair", 60)], "running": [trial(V100)]}
    assert first(waiting, "first_come", [CPU, V100, other], **fields) == [1]


def test_forecast_chooses_as_the_pass_does_and_its_upper_limit_holds_on_any_card():
    cards = [replace(V100, price=36), replace(H100, price=72)]
    known, unknown = sweep(1, {V100: 100, H100: 10}), sweep(1, None)
    assert forecast(snapshot(cards, known, "cost_aware")).slots[known[0].id].lease == ("GPU-h",)
    assert quote(unknown, snapshot(cards, [])).cost == 72


def test_queues_take_turns_on_each_device():
    queues = [QueueView("other", "fair", 60)]
    on_v100 = replace(ON_GPU, models=(V100.model,))
    waiting = [run(demand=on_v100), run(demand=on_v100), run(request(queue="other"), on_v100)]
    cards = [
        replace(V100, queue_served_at={"default": 2, "other": 1}),
        replace(H100, queue_served_at={"other": 3}),
    ]
    assert first(waiting, "fair", cards, queues=queues) == [2]
    assert first(waiting, "fair", [V100, V100_B], queues=queues) == [0, 2]


def test_forecast_lays_runs_end_to_end_and_marks_what_rests_on_no_history():
    waiting = [*sweep(3), *sweep(2, None), *sweep(1, held=True)]
    cards = [replace(card, price=36) for card in (V100, V100_B)]
    made = forecast(snapshot(cards, waiting, running=[trial(V100, left_s=30)]))
    slots = [made.slots.get(one.id) for one in waiting]
    assert [slot.start.at - NOW for slot in slots[:5]] == [0, 30, 100, 130, 200]
    assert (slots[0].end, slots[0].cost) == (Moment(NOW + 100), 1)
    assert (slots[3].end, slots[3].cost, slots[5]) == (Moment(NOW + 3730, latest=True), 36, None)


def test_forecast_keeps_to_a_users_cap():
    waiting = sweep(2)
    made = forecast(snapshot([V100, V100_B], waiting, max_running={1: 1}))
    assert made.slots[waiting[1].id].start == Moment(NOW + 100)
