"""A run on several cards: which it gets, what it counts for, and who may use them meanwhile."""

from dataclasses import replace

import pytest

from benchmarks.hardware.links import Links
from benchmarks.scheduling.assignment import assign
from benchmarks.scheduling.card_sets import joined_by
from benchmarks.scheduling.forecast import forecast
from benchmarks.scheduling.quotes import cost_limit, quote
from benchmarks.scheduling.snapshot import QueueView, Start
from tests.scheduling.cast import (
    H100,
    NOW,
    ON_GPU,
    V100,
    decide,
    leases,
    request,
    run,
    server,
    snapshot,
    trial,
)

GIB = 2**30


def on(gpus, of=None, takes=None, demand=ON_GPU, **fields):
    return run(of, replace(demand, gpus=gpus), takes, **fields)


def numbers(decision):
    return [int(card.split("-")[1]) for card in decision.allocation.devices]


def started(decisions):
    return [isinstance(one, Start) for one in decisions]


def linked(cards, nvlink=(), switches=(), nodes=()):
    """Each argument has groups of indexes."""

    def group_of(at, groups):
        return next((number for number, group in enumerate(groups) if at in group), None)

    def links(at):
        peers = {cards[one].id for group in nvlink if at in group for one in group if one != at}
        switch = group_of(at, switches)
        return Links(frozenset(peers), "" if switch is None else f"s{switch}", group_of(at, nodes))

    return [replace(card, links=links(at)) for at, card in enumerate(cards)]


def test_cards_are_of_one_model_on_one_host_and_all_or_none():
    devices = [*server(1), replace(V100, id="1-9"), *server(1, host=2), *server(2, host=3)]
    first, second = decide(devices, [on(2), on(2)])
    assert (first.allocation.devices, isinstance(second, Start)) == (("3-0", "3-1"), False)


@pytest.mark.parametrize(
    ("links", "cards", "words"),
    [
        ({"nvlink": [(2, 5)], "switches": [(0, 1)], "nodes": [(0, 1, 3)]}, [2, 5], "NVLink"),
        ({"switches": [(3, 4)], "nodes": [(0, 1), (2, 3, 4)]}, [3, 4], "one PCIe switch"),
        ({"nodes": [(0,), (1, 5)]}, [1, 5], "PCIe, on one NUMA node"),
        ({}, [4, 5], "PCIe"),
    ],
)
def test_nvlink_goes_before_a_switch_that_before_a_node_and_that_before_wear(links, cards, words):
    devices = linked([replace(one, used_s=9 - one.index) for one in server(6)], **links)
    assert numbers(decide(devices, [on(2)])[0]) == cards
    assert joined_by([devices[at] for at in cards]) == words


def test_four_of_a_cube_mesh_are_a_whole_side_and_four_bridged_cards_are_two_pairs():
    worn = [replace(one, used_s=one.index in (2, 3, 6)) for one in server(8)]
    mesh = linked(worn, nvlink=[(0, 1, 2, 3), (4, 5, 6, 7), (0, 4), (1, 5), (2, 6), (3, 7)])
    assert numbers(decide(mesh, [on(4)])[0]) == [4, 5, 6, 7]
    bridged = linked(server(8), nvlink=[(0, 1), (2, 3), (4, 5), (6, 7)])
    running = [trial(bridged[1]), trial(bridged[4])]
    assert numbers(decide(bridged, [on(4)], running=running)[0]) == [2, 3, 6, 7]


def test_host_with_nvlink_is_preferred_to_a_less_used_one_without():
    joined = linked([replace(one, used_s=99) for one in server(2, host=2)], nvlink=[(0, 1)])
    assert leases(decide([*server(2), *joined], [on(2)])) == [("2-0", "2-1")]


def test_named_cards_are_taken_in_their_order_or_waited_for():
    cards, exact = server(4), replace(ON_GPU, device="1-3", further_devices=("1-1",))
    assert leases(decide(cards, [on(2, demand=exact)])) == [("1-3", "1-1")]
    assert leases(decide(cards, [on(2, demand=exact)], running=[trial(cards[1])])) == [None]


@pytest.mark.parametrize(
    "closed", [{"quarantined": True}, {"drained": True}, {"reserved_for": 2}, {"blocked": "busy"}]
)
def test_card_that_is_closed_is_passed_over_and_keeps_no_others_idle(closed):
    first, *others = server(3)
    cards = [replace(first, **closed), *others]
    assert leases(decide(cards, [on(2)])) == [("1-1", "1-2")]
    large, small = decide(cards, [on(3), run()])
    assert ("GPU 0" in large.why, isinstance(small, Start)) == (True, True)


def test_all_of_its_cards_must_be_its_queues():
    queue = QueueView("default", "fair", 60, devices=frozenset({"1-0", "1-2"}))
    assert leases(decide(server(4), [on(3), on(2)], queues=[queue])) == [None, ("1-0", "1-2")]


def test_exclusive_run_computes_on_its_count_and_holds_and_pays_for_the_rest():
    [start] = decide(server(3, price=2), [on(2, demand=replace(ON_GPU, exclusive=True))])
    assert (start.allocation, start.price) == ((("1-0", "1-1"), ("1-2",)), 6)


def test_price_and_host_memory_are_those_of_all_its_cards():
    one, four = decide(server(8, price=3), [run(), on(4)])
    assert (four.price, four.limits.memory_bytes) == (12, 4 * one.limits.memory_bytes)
    queue = QueueView("default", "fair", 60, default_memory_bytes=GIB)
    assert decide(server(8), [on(4)], queues=[queue])[0].limits.memory_bytes == 4 * GIB


def test_budget_must_pay_for_every_card_and_takes_cheaper_ones_if_it_must():
    dear_pair = [replace(one, price=7200 if one.index < 2 else 3600) for one in server(4)]
    cards, large = linked(dear_pair, nvlink=[(0, 1)]), on(2, takes=10)

    def with_budget(money):
        return decide(cards, [large], budgets={large.request.id: money})[0]

    assert with_budget(19).reason == "budget"
    assert (numbers(with_budget(30)), numbers(with_budget(40))) == ([2, 3], [0, 1])


def test_budget_is_split_by_cards_between_runs_that_start_together():
    of = request()
    decisions = decide(server(4, price=3600), [on(1, of), on(3, of)], budgets={of.id: 400})
    assert [one.reserved for one in decisions] == [100, 300]


def test_quote_counts_every_card_and_its_limit_the_dearest():
    cards = [replace(one, price=price) for one, price in zip(server(3), (1, 2, 4), strict=True)]
    assert cost_limit([on(2, wall_s=3600)], snapshot(cards, [])) == 6
    assert quote([on(3, takes=1800)], snapshot(cards, [])).cost == 3.5


def test_cap_and_share_count_cards_and_small_runs_cannot_keep_them_full():
    cards, half = server(8), QueueView("default", "first_come", 60, share=0.5)
    for limit in ({"max_running": {1: 4}}, {"queues": [half]}):
        assert started(decide(cards, [on(3), run(), run()], **limit)) == [True, True, False]
        running = [trial(cards[0]), trial(cards[1])]
        assert started(decide(cards, [on(3), run()], running=running, **limit)) == [False, False]
    other = run(request(user=2))
    assert started(decide(cards, [on(3), other], running=running, max_running={1: 4}))[1]


def test_fair_turn_counts_every_card():
    cards = server(6)
    four = replace(trial(cards[0], left_s=100), lease=tuple(c.id for c in cards[:4]), cards=4)
    running = [four, trial(cards[4], request(user=2), left_s=300)]
    waiting = [run(), run(request(user=2))]
    assert started(decide(cards, waiting, "fair", running=running)) == [False, True]


def test_sweep_of_counts_begins_on_a_host_that_has_the_largest():
    sweep = replace(ON_GPU, shares_model=True, shares_host=True, sweep_gpus=4)
    cards = [replace(V100, id="1-9"), *server(4), *server(2, host=2)]
    running = [trial(card) for card in cards if card.host_id == 1 and card.model == H100.model]
    assert started(decide(cards, [on(1, demand=sweep)], running=running)) == [False]


@pytest.mark.parametrize(
    ("small", "fits"),
    [
        ({"wall_s": 60}, True),
        ({"wall_s": 99}, False),
        ({"takes": 1}, False),  # history is a hope: its limit is five minutes
        ({"of": request(deadline=NOW + 60)}, True),
    ],
)
def test_small_run_gets_a_kept_card_only_if_its_limit_ends_before_the_wait(small, fits):
    cards = server(2)
    large, *others = decide(cards, [on(2), run(), run(**small)], running=[trial(cards[0])])
    assert ("2 GPUs" in large.why, started(others)) == (True, [False, fits])


def test_small_run_gets_a_card_that_the_large_one_will_not_need():
    cards = server(3)
    running = [trial(cards[0])]
    waiting = [on(2, demand=replace(ON_GPU, device="1-0", further_devices=("1-1",))), run(), run()]
    assert leases(decide(cards, waiting, running=running)) == [None, ("1-2",), None]


def test_small_run_may_not_take_the_memory_that_the_large_one_will_need():
    cards, exact = server(3), replace(ON_GPU, device="1-0", further_devices=("1-1",))
    large = on(2, demand=replace(exact, memory_bytes=40 * GIB))
    greedy, modest = (run(demand=replace(ON_GPU, memory_bytes=size * GIB)) for size in (30, 10))
    decisions = decide(cards, [large, greedy, modest], running=[trial(cards[0])])
    assert started(decisions) == [False, False, True]


def test_large_run_keeps_a_turn_that_has_come_and_gains_none_while_all_is_busy():
    cards, large, newcomer = server(2), on(2), run(request(user=2))
    busy = {"running": [trial(cards[0])], "used_s": {1: 999}}
    assert assign(snapshot(cards, [large], "fair", **busy)).keep_their_turn == {large.id}
    full = snapshot(cards, [large], running=list(map(trial, cards)))
    assert assign(full).keep_their_turn == set()
    assert started(decide(cards, [large, newcomer], "fair", **busy)) == [False, True]
    due = replace(large, turn_came_at=NOW - 1)
    assert started(decide(cards, [due, newcomer], "fair", **busy)) == [False, False]


def test_forecast_waits_for_enough_cards_books_them_all_and_fills_the_gap():
    cards = server(3)
    running = [trial(cards[0], left_s=100), trial(cards[1], left_s=500)]
    waiting = [on(2, takes=50), run(takes=20), run(takes=20, wall_s=60)]
    slots = forecast(snapshot(cards, waiting, running=running)).slots.values()
    assert [(slot.lease, slot.start.at - NOW) for slot in slots] == [
        (("1-0", "1-2"), 100),
        (("1-0",), 150),
        (("1-2",), 0),
    ]


def test_forecast_counts_cards_against_a_cap_and_knows_a_deadline_that_the_wait_would_miss():
    cards, late = server(8), on(8, request(user=2, deadline=NOW + 60), takes=30)
    ahead = forecast(snapshot(cards, [on(3, takes=50), on(2, takes=50), late], max_running={1: 4}))
    assert [slot.start.at - NOW for slot in ahead.slots.values()] == [0, 50]
    assert ahead.late == {late.id}


def test_large_run_does_not_overtake_the_runs_ahead_that_wait_for_one_of_its_cards():
    cards = server(2)
    waiting = [run(demand=replace(ON_GPU, device="1-0")), on(2)]
    assert assign(snapshot(cards, waiting, running=[trial(cards[0])])).keep_their_turn == set()
