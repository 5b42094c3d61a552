"""Each card's health and links, through the real pynvml."""

import json
from dataclasses import replace

import pytest

from benchmarks.checkup.cards import Survey
from benchmarks.checkup.report import Report
from benchmarks.hardware import nvml
from benchmarks.hardware.health import Counter, Health, PcieLink, TrialHealth
from benchmarks.hardware.links import NVSWITCH, Links
from benchmarks.hardware.nvml_watch import CardWatch
from tests.standin.boards import Board, Faults
from tests.standin.lab import A100, Lab
from tests.standin.profiles import A100_40GB, B200, GEFORCE, H100, L40S, T4, server


@pytest.fixture
def cards(nvml_library, tmp_path, monkeypatch):
    """Call it with cards for a lab of those. An NVML session is open meanwhile."""
    lab = Lab(tmp_path, nvml_library, [])
    monkeypatch.setenv("STANDIN_NVML", str(tmp_path))
    with nvml.session():
        yield lab.with_only


def found():
    return nvml.discover()[0]


def watched(lab, card, meanwhile=lambda: None, *, busy=True):
    watch = CardWatch(card.uuid)
    if busy:
        lab.load(card, since_s=10)
    watch.look(nvml.GpuSensor(card.uuid).read())
    meanwhile()
    watch.finish()
    return watch.seen


def test_sound_card_tells_its_identity_and_has_no_fault(cards):
    cards(replace(H100, board=replace(H100.board, serial="1652923000123", bus=0x53)))
    health = found()[0].health
    assert (health.serial, health.vbios) == ("1652923000123", "96.00.99.00.01")
    assert (health.pci_address, health.pcie_most) == ("00000000:53:00.0", PcieLink(5, 16))
    assert health.memory_gb_s == pytest.approx(3350, rel=0.001)  # the data sheet's
    assert (health.power_limit_w, health.default_power_limit_w) == (700, 700)
    assert (health.pcie_replays, health.nvlinks_up, health.ecc_corrected) == (150, 18, 0)
    assert health.faults == []


@pytest.mark.parametrize(
    ("card", "lacking"),
    [
        (H100, {"retired_pages"}),
        (T4, {"remapped_rows", "nvlink_errors"}),
        (GEFORCE, set(Counter) - {"pcie_replays"}),
    ],
)
def test_counter_that_a_card_lacks_is_null(cards, card, lacking):
    cards(card)
    health = found()[0].health
    assert {counter for counter in Counter if health.count(counter) is None} == lacking
    assert (health.serial is None) == (card is GEFORCE)


@pytest.mark.parametrize(
    ("card", "rate", "counter"),
    [
        (H100, "ecc_per_s", "ecc_corrected"),
        (T4, "uncorrected_ecc_per_s", "ecc_uncorrected"),
        (L40S, "replays_per_s", "pcie_replays"),
        *((card, "nvlink_errors_per_s", "nvlink_errors") for card in (A100_40GB, H100, B200)),
    ],
)
def test_counter_that_rises_is_the_only_incident(cards, card, rate, counter):
    lab = cards(replace(card, faults=Faults(**{rate: 0.0001})))
    seen = watched(lab, card)
    assert (seen.rose, len(seen.incidents)) == ({counter: 1}, 1)


@pytest.mark.parametrize(("card", "counter"), [(H100, "remapped_rows"), (T4, "retired_pages")])
def test_memory_repair_is_counted_in_the_generations_own_way(cards, card, counter):
    lab = cards(card)
    seen = watched(lab, card, lambda: lab.plant(card, remapped_rows=2, repair_pending=True))
    assert (seen.rose, seen.after.repair_pending, len(seen.faults)) == ({counter: 2}, True, 1)


def test_count_past_32_bits_is_read_whole(cards):
    lab = cards(replace(H100, faults=Faults(nvlink_errors_per_s=1e9)))
    assert watched(lab, H100).rose["nvlink_errors"] >= 10**10


def test_old_errors_and_a_reset_counter_are_no_incident(cards):
    lab = cards(replace(H100, faults=Faults(ecc_errors=40)))
    assert watched(lab, H100).incidents == []
    assert watched(lab, H100, lambda: lab.plant(H100, ecc_errors=3)).incidents == []
    assert TrialHealth(Health(), Health(ecc_corrected=5)).rose == {}


@pytest.mark.parametrize(
    ("changes", "busy", "shortfall"),
    [
        ({}, True, ""),
        ({}, False, ""),
        ({"board": replace(H100.board, slot_generation=4)}, True, ""),
        ({"faults": Faults(pcie_width=8)}, True, "PCIe x8 of x16"),
        ({"faults": Faults(pcie_generation=3)}, True, "PCIe Gen 3 of Gen 5"),
    ],
)
def test_pcie_link_is_judged_only_under_load_and_against_its_slot(cards, changes, busy, shortfall):
    seen = watched(cards(replace(H100, **changes)), H100, busy=busy)
    assert (seen.pcie_shortfall, seen.pcie_under_load is not None) == (shortfall, busy)
    assert seen.incidents == []


@pytest.mark.parametrize(
    ("card", "faults", "up", "dead"),
    [
        (H100, Faults(dead_nvlinks=(3, 17)), 16, (3, 17)),
        (B200, Faults(sleeping_nvlinks=(0, 1)), 18, ()),
        (replace(H100, board=Board(nvlinks=18)), Faults(), 0, ()),  # alone in a virtual machine
        (  # one of its three bridges is fitted
            replace(A100, name="NVIDIA A100 80GB PCIe", board=Board(nvlinks=12, nvlink_to=9)),
            Faults(dead_nvlinks=tuple(range(4, 12))),
            4,
            (),
        ),
    ],
)
def test_only_a_wired_link_that_is_down_is_dead(cards, card, faults, up, dead):
    cards(replace(card, faults=faults))
    health = found()[0].health
    assert (health.nvlinks_up, health.dead_nvlinks) == (up, dead)


def test_link_that_goes_down_in_a_trial_is_an_incident(cards):
    lab = cards(H100)
    seen = watched(lab, H100, lambda: lab.plant(H100, dead_nvlinks=(5,)))
    assert (seen.nvlinks_lost, len(seen.incidents)) == (1, 1)


def test_xid_of_a_workload_is_kept_and_not_held_against_the_card(cards):
    lab = cards(H100, T4)
    lab.xid(H100, 48)  # before the trial
    events = [(H100, 13), (H100, 31), (H100, 13), (T4, 79), (H100, 94)]
    seen = watched(lab, H100, lambda: [lab.xid(*one) for one in events])
    assert (seen.xids, seen.card_xids) == ({13: 2, 31: 1, 94: 1}, [94])


def test_driver_without_events_gives_null_and_not_none_seen(cards):
    assert watched(cards(H100), H100).xids == {}
    assert watched(cards(replace(H100, flags="no-events")), H100).xids is None


def test_lost_card_keeps_its_first_reading_and_its_last_event(cards):
    lab = cards(H100)
    seen = watched(lab, H100, lambda: (lab.xid(H100, 79), lab.change(H100, flags="lost")))
    assert (seen.after, seen.card_xids, seen.latest.nvlinks_up) == (None, [79], 18)


def test_doctor_names_a_dead_link_and_keeps_the_serial_number_out_of_its_bug_report(cards, capsys):
    cards(replace(H100, board=replace(H100.board, serial="1652923000123"))).plant(
        H100, dead_nvlinks=(3,)
    )
    survey, report = Survey(), Report(as_json=True)
    report.add(survey.examine())
    report.finish(survey, full=False)
    said = json.loads(capsys.readouterr().out)
    [health] = [one for one in said["findings"] if one["subject"] == "Health"]
    assert (health["level"], "NVLink 3" in health["text"]) == ("fault", True)
    assert ["1652923000123" in text for text in (health["text"], said["bug_report"])] == [
        True,
        False,
    ]


def test_cards_on_an_nvswitch_are_all_peers_but_for_one_whose_links_are_down(cards):
    eight = server()
    cards(*eight).plant(eight[7], dead_nvlinks=tuple(range(18)))
    links = [card.links for card in found()]
    assert links[0].nvlink_peers == {card.uuid for card in eight[1:7]}
    assert (links[0].nvlink_ends, links[7].nvlink_peers) == ((NVSWITCH,) * 18, frozenset())
    assert [one.numa_node for one in links] == [0, 0, 0, 0, 1, 1, 1, 1]
    switches = [one.pcie_switch for one in links]
    assert (switches[::2], len(set(switches) - {""})) == (switches[1::2], 4)


def test_bridged_pair_are_peers_of_each_other_only(cards):
    a, b, alone = server(L40S, cards=3)
    bridged = [
        replace(own, board=replace(own.board, nvlinks=4, nvlink_to=far.board.bus))
        for own, far in ((a, b), (b, a))
    ]
    cards(*bridged, alone)
    first, _, third = (card.links for card in found())
    assert (first.nvlink_peers, first.direct_nvlinks) == ({b.uuid}, (b.uuid,) * 4)
    assert third == Links(numa_node=0)
