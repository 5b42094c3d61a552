"""Each check of a card's readings passes on a sound trial, and fails on its own kind of fault."""

from dataclasses import replace

import pytest

from benchmarks.analysis.measurements import Measurement, OtherProcess, TimedPhase
from benchmarks.checkup.readings import Marks
from benchmarks.checkup.trials import Evidence
from benchmarks.hardware import host
from benchmarks.hardware.readings import Reading
from benchmarks.runner.plan import Outcome

REST = Reading(30, 345, power_w=70, utilization_pct=0, memory_bytes=0)
LOADED = Reading(45, 1980, power_w=400, utilization_pct=99, memory_bytes=2**29)
STRANGER = [OtherProcess(4242, spans=[(3, 4)])]
SOUND = Measurement(
    *("told", 1, {"training": 300}, 6),
    energy_j=2400,
    energy_method="energy counter",
    integrated_energy_j=2350,
    phases={"training": TimedPhase([(2, 8)])},
    recognition="by_pid",
)


def series(loaded, rest=REST):
    """Its readings lag a second behind the work, as a real card's do."""
    return [(n / 2, loaded if n / 2 >= 3 else rest) for n in range(17)]


def judged(ours=LOADED, smi=LOADED, neighbour=REST, rest=REST, **measured):
    witnessed = {"A": series(smi, rest), "B": series(neighbour)} if smi else {}
    outcome = Outcome(measurement=replace(SOUND, **measured), metrics={"training_throughput": 50})
    marks = Marks("A", Evidence(None, outcome, series(ours, rest), witnessed), rest)
    return {one.subject: one for one in marks.findings({"A": "GPU 0", "B": "GPU 1"})}


def unwell(found):
    return {subject: one.level for subject, one in found.items() if one.level != "ok"}


def both(**changes):
    return {"ours": replace(LOADED, **changes), "smi": replace(LOADED, **changes)}


@pytest.fixture(autouse=True)
def _on_the_host(monkeypatch):
    monkeypatch.setattr(host, "sees_host_pids", lambda: True)


def test_sound_trial_passes_every_check_even_beside_another_cards_work():
    found = judged(neighbour=LOADED)
    assert list(found) == ["Right card", "Heat", "Power", "Readings", "Energy", "Process"]
    assert unwell(found) == {}


@pytest.mark.parametrize(
    ("evidence", "subject", "words"),
    [
        ({**both(utilization_pct=0), "neighbour": LOADED}, "Right card", "GPU 1 became busy"),
        (both(temperature_c=30), "Heat", "30 °C under load"),
        (both(power_w=72), "Power", "72 W under load"),
        ({"ours": replace(LOADED, power_w=0.4)}, "Readings", "power 0 and 400 W"),
        ({"ours": replace(LOADED, temperature_c=58)}, "Readings", "temperature 58 and 45"),
        ({"ours": replace(LOADED, clock_mhz=345)}, "Readings", "clock 345 and 1,980"),
        ({"ours": replace(LOADED, utilization_pct=40)}, "Readings", "utilisation 40 and 99"),
        ({"ours": replace(LOADED, memory_bytes=2**30)}, "Readings", "memory 1,024 and 512"),
        ({"ours": replace(LOADED, power_w=None)}, "Readings", "power none"),
        ({"integrated_energy_j": 2700}, "Energy", "2,700 J"),
        ({"recognition": "unseen", "foreign": STRANGER}, "Process", "PID 4242"),
        ({"recognition": "unseen"}, "Process", "no process"),
    ],
)
def test_each_fault_fails_its_own_check_and_no_other(evidence, subject, words):
    found = judged(**evidence)
    assert (unwell(found), words in found[subject].text) == ({subject: "FAULT"}, True)


@pytest.mark.parametrize(
    ("evidence", "subject"),
    [
        ({"smi": None}, "Readings"),
        ({"rest": replace(REST, temperature_c=70)}, "Heat"),
        ({**both(power_w=None), "rest": replace(REST, power_w=None)}, "Power"),
        ({"energy_method": "integrated power"}, "Energy"),
        ({"recognition": "presumed"}, "Process"),
    ],
)
def test_what_cannot_be_checked_is_noted_and_never_passed(evidence, subject):
    assert unwell(judged(**evidence)) == {subject: "note"}
