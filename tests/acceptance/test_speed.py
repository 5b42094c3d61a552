"""What a card's speed is held against."""

from dataclasses import replace

import pytest

from benchmarks.acceptance.evidence import Level
from benchmarks.hardware.health import Health
from tests.acceptance.hosts import SOUND, Host, cards_of, healthy_host, slow_card

EIGHT = [f"a{index}" for index in range(8)]


def all_at(speed, metric="compute"):
    return {(card, metric): speed for card in EIGHT}


def scaled(seen, factor):
    return replace(seen, figures=tuple(replace(f, value=f.value * factor) for f in seen.figures))


@pytest.mark.parametrize("level", Level)
def test_a_healthy_host_passes_with_every_card_tested_alone_in_pairs_and_together(level):
    result = Host().accept(level)
    tasks = {seen.task for seen in result.case.observations}
    pairs = [task for task in tasks if task.workload == "all_reduce" and len(task.cards) == 2]
    assert (result.verdict, result.adverse) == ("pass", [])
    assert len(pairs) == {"quick": 4, "standard": 8, "long": 28}[level]
    assert {card for task in pairs for card in task.cards} == set(EIGHT)
    together = {task.workload for task in tasks if len(task.cards) == 8}
    assert together == {"memory_bandwidth", "all_reduce", "burn_in"}


def test_a_slow_card_is_measured_again_and_fails_with_its_circumstances():
    hotter = {"a5": {"temperature_c": 69}}
    result = Host(speeds={("a5", "compute"): 0.87}, conditions=hotter).accept()
    assert result.named == {("a5", "slow", "fail")}
    for words in ("% below its seven twins in bf16 GEMM", "three times", "9 °C hotter"):
        assert words in result.text_of("a5")


def test_one_stray_trial_fails_nothing_and_is_remarked():
    def stray(seen):
        if (seen.task.workload, seen.task.cards, seen.task.is_retest) == ("gemm", ("a2",), False):
            return scaled(seen, 0.6)
        return None

    result = Host(alter=stray).accept()
    assert result.verdict == "pass"
    assert [one.card for one in result.findings if "one trial" in one.text] == ["a2"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda seen: replace(seen, disturbed=True),
        lambda seen: seen.task.is_retest and replace(seen, figures=(), reason="platform_error"),
    ],
)
def test_an_outlier_that_was_disturbed_or_not_measured_again_is_inconclusive(spoil):
    result = Host(speeds={("a5", "compute"): 0.8}, alter=spoil).accept()
    assert result.named == {("a5", "slow", "inconclusive")}


def test_eight_equally_slow_cards_fail_against_the_labs_others():
    lab = Host(1, cards_of(host="b")).accept().as_earlier(on_this_host=False)
    result = Host(speeds=all_at(0.87)).accept(earlier=lab)
    assert result.named == {(card, "slow", "fail") for card in EIGHT}
    assert "the lab's eight other cards of its model" in result.text_of("a0")


def test_eight_cards_that_have_all_slowed_fail_against_their_own_past():
    host = Host()
    past = host.accept().as_earlier()
    host.speeds = all_at(0.88, "device_bandwidth")
    result = host.accept(earlier=past)
    assert result.named == {(card, "slow", "fail") for card in EIGHT}
    assert "its own past in memory bandwidth" in result.text_of("a0")


def test_a_slow_decline_shows_although_each_week_is_like_the_last():
    host, past = Host(cards=cards_of(1)), []
    for week in range(12):
        host.speeds = {("a0", "compute"): 1 - 0.01 * week}
        result = host.accept(earlier=past)
        past += result.as_earlier()
    assert "its own past" in result.text_of("a0")


def test_a_reference_from_another_driver_casts_doubt_and_fails_nothing():
    host = Host()
    past = host.accept().as_earlier()
    host.speeds, host.setup = all_at(0.88), "stack 2"
    result = host.accept(earlier=past)
    assert result.named == {(card, "slow", "inconclusive") for card in EIGHT}
    assert "(with stack 1)" in result.text_of("a0")


@pytest.mark.parametrize(("speed", "verdict"), [(1, "pass"), (0.75, "inconclusive"), (0.6, "fail")])
@pytest.mark.parametrize("count", [1, 8])
def test_the_first_cards_of_their_kind_are_held_against_the_data_sheet(count, speed, verdict):
    assert Host(cards=cards_of(count), speeds=all_at(speed)).accept().verdict == verdict


def test_a_host_where_most_cards_are_slow_does_not_pass_them():
    slow = {(card, "compute"): 0.86 for card in EIGHT[:5]}
    assert {card for card, _, _ in Host(speeds=slow).accept().named} == set(EIGHT[:5])


def test_a_model_without_a_data_sheet_is_judged_by_what_its_memory_can_carry():
    def host(speed):
        memory = Health(memory_bus_bits=5120, top_memory_clock_mhz=2619)
        told = {"a0": {"health": replace(SOUND, before=memory, pcie_under_load=None)}}
        speeds = {("a0", "device_bandwidth"): speed}
        return Host(cards=cards_of(1, "NVIDIA Z1"), speeds=speeds, conditions=told)

    first = host(1).accept()
    assert first.named == {("a0", "no_reference", "inconclusive")}
    assert host(1).accept(earlier=first.as_earlier()).verdict == "pass"
    assert ("a0", "slow", "fail") in host(0.5).accept().named


def test_one_twin_is_too_few_to_fail_a_card_that_is_a_little_behind():
    def exact(seen):
        if seen.task.workload == "gemm":
            value = 780 * (0.92 if seen.task.cards == ("a1",) else 1)
            return replace(seen, figures=(replace(seen.figures[0], value=value),))
        return None

    assert Host(cards=cards_of(2), alter=exact).accept().named == {("a1", "slow", "inconclusive")}
    assert Host(cards=cards_of(8), alter=exact).accept().named == {("a1", "slow", "fail")}


def test_cards_far_from_the_hosts_memory_are_not_held_against_the_near_ones():
    cards = [replace(c, links=replace(c.links, numa_node=c.index // 4)) for c in cards_of()]
    far = {(card, "upload_bandwidth"): 0.65 for card in EIGHT[4:]}
    assert Host(cards=cards, speeds=far).accept().verdict == "pass"


def test_slow_launches_are_judged_the_right_way_round():
    speeds = {("a1", "launch_latency"): 0.4, ("a2", "launch_latency"): 1.3}
    assert Host(speeds=speeds).accept(Level.STANDARD).named == {("a1", "slow", "fail")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hosts", "caught"), [(40, 0.9), pytest.param(1000, 0.95, marks=pytest.mark.full)]
)
def test_few_healthy_hosts_fail_and_most_slow_cards_are_caught(hosts, caught):
    healthy = [healthy_host(seed, Level.QUICK, with_history=False) for seed in range(hosts)]
    slow = [slow_card(seed, Level.QUICK) for seed in range(hosts)]
    assert healthy.count("fail") <= 0.01 * hosts
    assert slow.count("fail") >= caught * hosts
