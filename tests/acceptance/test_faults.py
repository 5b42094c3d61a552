"""Each fault is named, on its own card and on no other."""

from dataclasses import replace

import pytest

from benchmarks.acceptance.evidence import Level
from benchmarks.hardware.health import PcieLink
from benchmarks.hardware.links import Links
from benchmarks.hardware.nvml import MIG_IS_ON
from tests.acceptance.hosts import SOUND, Host, cards_of

X8 = PcieLink(5, 8)
LINKS = ("bus_bandwidth", "peer_bandwidth")


def health(before=(), after=(), **fields):
    first = replace(SOUND.before, **dict(before))
    return {"health": replace(SOUND, before=first, after=replace(first, **dict(after)), **fields)}


def failing(seen, reason, *at_fault):
    return replace(seen, figures=(), reason=reason, at_fault=at_fault)


@pytest.mark.parametrize(
    ("planted", "kind", "verdict", "words"),
    [
        (health(pcie_under_load=X8), "pcie", "fail", "PCIe x8 of x16"),
        (health(pcie_under_load=PcieLink(3, 16)), "pcie", "fail", "Gen 3 of Gen 5"),
        (health({"pcie_most": X8}, pcie_under_load=X8), "pcie", "fail", "its slot gives"),
        (health({"pcie_replays": 0}, {"pcie_replays": 90}), "pcie", "fail", "PCIe replays"),
        (health({"nvlinks_up": 17, "dead_nvlinks": (3,)}), "nvlink", "fail", "(number 3)"),
        (health({"nvlinks_up": 0}), "nvlink", "fail", "18 of its 18 NVLinks are down"),
        (health(after={"ecc_corrected": 5}), "memory_errors", "fail", "corrected ECC errors"),
        (health({"remap_failed": True}), "memory_errors", "fail", "could not be remapped"),
        (health({"repair_pending": True}), "memory_errors", "inconclusive", "reset"),
        (health(xids={79: 1}), "xid", "fail", "Xid 79"),
        ({"slowdowns": ("thermal", "hardware")}, "hot", "fail", "slowed down from heat"),
        ({"slowdowns": ("hardware",)}, "hardware_slowdown", "fail", "power cables"),
        ({"temperature_c": 78}, "hot", "fail", "18 °C hotter"),
    ],
)
def test_a_fault_is_named_and_nothing_else(planted, kind, verdict, words):
    result = Host(conditions={"a2": planted}).accept()
    assert result.named == {("a2", kind, verdict)}
    assert words in result.text_of("a2")


def test_what_sound_cards_do_is_no_fault():
    def once(seen):
        if seen.task.workload == "gemm" and not seen.task.is_retest and "a1" in seen.conditions:
            at_rest = {"pcie_under_load": PcieLink(1, 16), "xids": {13: 1}}
            one_error = health(after={"ecc_corrected": 1}, **at_rest)
            return replace(seen, conditions={"a1": replace(seen.conditions["a1"], **one_error)})
        return None

    rear_row = {f"a{index}": {"temperature_c": 78} for index in range(4, 8)}
    result = Host(conditions=rear_row | {"a0": health({"remapped_rows": 2})}, alter=once).accept()
    assert result.verdict == "pass"
    assert {one.card for one in result.findings if one.kind == "memory_errors"} == {"a0", "a1"}


def test_slow_uploads_over_a_narrow_link_are_one_fault():
    slow = {("a2", "upload_bandwidth"): 0.5}
    result = Host(speeds=slow, conditions={"a2": health(pcie_under_load=X8)}).accept()
    assert [one.text for one in result.adverse] == ["PCIe x8 of x16 under load"]
    assert any("uploads" in one.text for one in result.findings)


@pytest.mark.parametrize("level", [Level.QUICK, Level.STANDARD])
@pytest.mark.parametrize("metric", LINKS)
@pytest.mark.parametrize("bad", [["a3"], ["a2", "a4"]])
def test_a_slow_collective_is_narrowed_down_to_the_card(level, metric, bad):
    result = Host(speeds={(card, metric): 0.5 for card in bad}).accept(level)
    assert result.named == {(card, "slow_collective", "fail") for card in bad}


@pytest.mark.parametrize("level", [Level.QUICK, Level.STANDARD])
@pytest.mark.parametrize("metric", LINKS)
def test_a_slow_collective_is_narrowed_down_to_the_link(level, metric):
    result = Host(speeds={(("a2", "a3"), metric): 0.5}).accept(level)
    assert result.named == {("a2", "slow_link", "fail"), ("a3", "slow_link", "fail")}
    assert "its link to GPU 3 (NVSwitch)" in result.text_of("a2")


def test_a_card_that_slows_only_a_large_collective_is_found_by_leaving_each_out():
    def slow_with_a6(seen):
        if (
            seen.task.workload == "all_reduce"
            and len(seen.task.cards) > 2
            and "a6" in seen.conditions
        ):
            return replace(seen, figures=(replace(seen.figures[0], value=100),))
        return None

    assert Host(alter=slow_with_a6).accept().named == {("a6", "slow_collective", "fail")}


def test_a_whole_fabric_that_is_slow_blames_no_card():
    result = Host(speeds={(f"a{i}", metric): 0.3 for i in range(8) for metric in LINKS}).accept()
    assert result.named == {(f"a{i}", "slow_collective", "inconclusive") for i in range(8)}


def test_pairs_are_held_only_against_pairs_that_are_joined_alike():
    bridged = [
        replace(card, links=Links(frozenset([peer]), nvlink_ends=(peer,) * 4))
        for card in cards_of(4, "NVIDIA H100 PCIe")
        for peer in [f"a{card.index ^ 1}"]
    ]
    over_pcie = [("a0", "a2"), ("a0", "a3"), ("a1", "a2"), ("a1", "a3")]
    speeds = {(pair, metric): 0.1 for pair in over_pcie for metric in LINKS}
    assert Host(cards=bridged, speeds=speeds).accept(Level.LONG).verdict == "pass"


def test_a_card_with_wrong_arithmetic_fails_and_is_kept_out_of_its_twins_trials():
    result = Host(alter=lambda s: "a4" in s.task.cards and failing(s, "wrong_result")).accept()
    assert result.named == {("a4", "wrong_arithmetic", "fail")}
    assert [len(s.task.cards) for s in result.case.observations if "a4" in s.task.cards] == [1]


def test_wrong_results_in_the_burn_in_fail_the_card_and_cost_no_second_night():
    def wrong(seen):
        if seen.task.workload == "burn_in":
            conditions = {**seen.conditions, "a4": replace(seen.conditions["a4"], wrong_results=1)}
            return replace(seen, conditions=conditions)
        return None

    result = Host(alter=wrong).accept(Level.LONG)
    assert result.named == {("a4", "wrong_arithmetic", "fail")}
    burn_ins = {s.task for s in result.case.observations if s.task.workload == "burn_in"}
    assert len([task for task in burn_ins if not task.is_retest]) == 1


def test_wrong_sums_fail_only_the_fewest_cards_that_have_them():
    def wrong(seen):
        if seen.task.workload == "all_reduce" and {"a2", "a3"} <= set(seen.task.cards):
            return failing(seen, "wrong_result")
        return None

    failed = {card for card, _, verdict in Host(alter=wrong).accept().named if verdict == "fail"}
    assert failed == {"a2", "a3"}


def test_the_twins_of_a_card_that_is_lost_midway_are_still_tested():
    def lost(seen):
        if seen.task.workload != "gemm" and "a1" in seen.task.cards:
            return failing(seen, "device_lost", "a1")
        return None

    result = Host(alter=lost).accept()
    assert result.named == {("a1", "lost", "fail")}
    assert any(len(series.cards) == 7 for series in result.case.all_series())


def test_work_that_fails_everywhere_blames_no_card_and_work_that_fails_on_one_does():
    everywhere = Host(alter=lambda seen: failing(seen, "cpu_fallback")).accept()
    assert everywhere.named == {(f"a{i}", "untested", "inconclusive") for i in range(8)}
    assert "did not use the GPU" in everywhere.text_of("a0")
    on_one = Host(alter=lambda s: s.task.cards == ("a7",) and failing(s, "workload_error")).accept()
    assert on_one.named == {("a7", "untested", "fail")}


@pytest.mark.parametrize(
    ("problem", "verdict"), [("Not found.", "fail"), (MIG_IS_ON, "inconclusive")]
)
def test_a_card_that_takes_no_work_does_not_pass(problem, verdict):
    first, *others = cards_of()
    result = Host(cards=[replace(first, problem=problem), *others]).accept()
    assert result.named == {("a0", "lost", verdict)}
