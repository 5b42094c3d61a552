"""A card is held against the other cards of its model."""

import random

import pytest

from accounts import outbox
from benchmarks.analysis.peers import shortfall
from benchmarks.editing import request_settings
from benchmarks.editing.pins_and_exclusions import exclude, include
from benchmarks.models import Device, Stack, Trial
from benchmarks.models.baselines import baseline_for
from benchmarks.results.like_results import results_around
from benchmarks.upkeep.notices import hand_out_notices
from tests.analysis.test_metrics import RATE, results
from tests.standin.lab import A100, BLIND, V100
from tests.support.results import end_with, measured

SLOW, SECOND, THIRD = V100.uuid, A100.uuid, BLIND.uuid


@pytest.fixture
def yard(yard):
    Device.objects.filter(kind="gpu").update(model=V100.name)
    return yard


def on(yard, card, rate, **fields):
    return measured(yard, rate * 1.0005, rate * 0.9995, gpu_model=card, **fields)


def judged(run):
    run.refresh_from_db()
    return run.verdict, [doubt.reason for doubt in run.doubts], run.standing


DOUBTED = ("suspect", ["unlike_its_peers"], "unclear")
FINE = ("clean", [], "baseline")


@pytest.mark.parametrize("place", [0, 1, 2])
def test_slow_card_is_doubted_and_is_no_baseline_whichever_finished_first(yard, place):
    order = [SECOND, THIRD]
    order.insert(place, SLOW)
    runs = {card: on(yard, card, 88 if card == SLOW else 100) for card in order}
    assert [judged(runs[card]) for card in (SLOW, SECOND, THIRD)] == [DOUBTED, FINE, FINE]
    assert "12% below" in runs[SLOW].doubts[0].text
    assert baseline_for(runs[SLOW]) is None
    assert on(yard, SLOW, 100).standing == "baseline"


def test_request_for_each_card_says_so_in_its_mail(yard, mailoutbox):
    yard.submit(gpu_model="each", repeats=None)
    yard.install()
    while trial := Trial.objects.filter(state="assigned").first():
        end_with(trial, (88 if trial.device_id == SLOW else 100) + trial.number / 10)
    hand_out_notices()
    outbox.send_due()
    assert "1 suspect" in mailoutbox[0].subject


@pytest.mark.parametrize(
    "other",
    [
        {"batch_size": 4},
        {"stack": "newer"},
        {"how": {"environment": {"driver": "570"}}},
        {"how": {"method": "another"}},
        {"how": {"environment": {"finite": False}}},
        {"private": True},
    ],
    ids=str,
)
@pytest.mark.slow
def test_one_peer_is_not_enough_and_unlike_or_private_work_is_none(yard, other):
    Stack.objects.create(**yard.lab.stack(name="newer"))
    slow = on(yard, SLOW, 88)
    on(yard, SECOND, 100), on(yard, SECOND, 100), on(yard, THIRD, 100, **other)
    assert judged(slow) == FINE


def test_excluding_a_peer_takes_the_doubt_away_and_including_it_brings_it_back(yard):
    slow, _, third = on(yard, SLOW, 88), on(yard, SECOND, 100), on(yard, THIRD, 100)
    exclude(third, yard.owner, "Overclocked")
    assert judged(slow) == FINE
    include(third, yard.owner)
    assert judged(slow) == DOUBTED


def test_excluding_a_peer_lets_the_result_before_it_add_the_doubt(yard):
    on(yard, THIRD, 100)
    as_slow, slow, _ = on(yard, THIRD, 88), on(yard, SLOW, 88), on(yard, SECOND, 100)
    assert judged(slow) == FINE
    exclude(as_slow, yard.owner, "Its fan had stopped")
    assert judged(slow) == DOUBTED


def test_only_each_cards_latest_usable_result_is_read_however_long_the_history(yard, colleague):
    for _ in range(3):
        second, third = on(yard, SECOND, 100), on(yard, THIRD, 100)
    on(yard, SECOND, 88, how={"environment": {"finite": False}})
    hidden = on(yard, THIRD, 88, user=colleague, private=True)
    *_, previous, new = (on(yard, SLOW, 88) for _ in range(4))
    affected, further = ([one.run_id for one in part] for part in results_around(new))
    assert affected == [previous.pk, new.pk]
    assert set(further) == {second.pk, third.pk, hidden.pk, previous.pk - 1}
    assert judged(new) == DOUBTED


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.parametrize("seed", range(3))
def test_doubts_are_those_that_the_whole_history_gives(yard, seed):
    rng, rates = random.Random(seed), {}
    for _ in range(25):
        if rates and rng.random() < 0.2:
            exclude(run := rng.choice(list(rates)), yard.owner, "Not typical")
            del rates[run]
        else:
            card, rate = rng.choice([SLOW, SECOND, THIRD]), rng.choice([88, 100, 100])
            rates[on(yard, card, rate, private=rng.random() < 0.3)] = rate
        for run, rate in rates.items():
            seen = [one for one in rates if run.request.private or not one.request.private]
            seen.sort(key=lambda one: -abs(one.finished_at - run.finished_at))
            nearest = {one.device_id: rates[one] for one in seen if one.device_id != run.device_id}
            is_behind = rate == 88 and list(nearest.values()) == [100, 100]
            assert ("unlike_its_peers" in judged(run)[1]) == is_behind


def test_peer_counts_only_while_its_request_is_public_and_is_there(yard, colleague):
    slow, _ = on(yard, SLOW, 88), on(yard, SECOND, 100)
    theirs = on(yard, THIRD, 100, user=colleague)
    for private, expected in ((True, FINE), (False, DOUBTED)):
        theirs.request.refresh_from_db()
        request_settings.change(theirs.request, colleague, private=private)
        assert judged(slow) == expected
    request_settings.delete(theirs.request, colleague)
    assert judged(slow) == FINE


def test_slowdown_of_the_whole_lab_is_a_regression_and_no_cards_fault(yard):
    before = [on(yard, card, 100) for card in (SLOW, SECOND, THIRD)]
    first = on(yard, SLOW, 85)
    assert judged(first) == ("suspect", ["unlike_its_peers"], "regression")
    after = [first, on(yard, SECOND, 85), on(yard, THIRD, 85)]
    assert list(map(judged, after)) == [("clean", [], "regression")] * 3
    assert list(map(judged, before)) == [FINE] * 3


@pytest.mark.parametrize(
    ("own", "others", "doubted"),
    [
        ([94, 94.1, 93.9], [[100, 100.1, 99.9]] * 2, True),
        ([96, 96.1, 95.9], [[100, 100.1, 99.9]] * 7, False),  # clear, but under 5%
        ([80, 96, 88], [[100, 100.1, 99.9]] * 7, False),  # 12%, but not clear
        ([88], [[100 + card / 5] for card in range(7)], True),
        ([88], [[94], [106]], False),
    ],
)
def test_shortfall_must_be_both_clear_and_five_percent(own, others, doubted):
    peers = {str(card): results((RATE, rates)) for card, rates in enumerate(others)}
    assert bool(shortfall(results((RATE, own)), peers)) == doubted
