"""Stand-ins for real models of card: what is read of each, what it takes and what it refuses."""

from dataclasses import replace

import pytest

from benchmarks.hardware import clock_locks, cuda, nvml, nvml_control
from benchmarks.hardware.occupancy import other_use
from benchmarks.hardware.readings import READING_FIELDS, DeviceLost
from benchmarks.hardware.settings import Setting
from tests.standin.lab import Other
from tests.standin.profiles import GEFORCE, H100, PROFILES, REMOTE_DESKTOP

UNTOUCHED = [0] * 5


@pytest.fixture(params=PROFILES.values(), ids=PROFILES)
def card(request):
    return request.param


@pytest.fixture
def own(card, lab_of, monkeypatch):
    """A lab of that card alone, in an open session."""
    monkeypatch.setattr(clock_locks, "FALLS_WITHIN_SECONDS", 0)
    made = lab_of(card)
    with nvml.session():
        yield made


def only(*cards):
    return pytest.mark.parametrize("card", cards, ids=lambda card: card.name)


def by_name(**values):
    return [pytest.param(PROFILES[name], value, id=name) for name, value in values.items()]


def facts():
    return nvml.discover()[0][0]


def apply(card, setting):
    journal = [[]]
    nvml_control.Controls(card.uuid, journal.append).apply(setting)
    return journal[-1]


def use_of(card):
    sensor = nvml.GpuSensor(card.uuid)
    return other_use(sensor.read(), sensor.processes())


def test_card_gives_every_reading_and_is_idle_at_rest(own, card):
    reading = nvml.GpuSensor(card.uuid).read()
    assert [name for name in READING_FIELDS if getattr(reading, name) is None] == []
    assert (reading.power_w, reading.clock_mhz) == (card.idle_w, card.model.idle_mhz)
    assert (facts().model, facts().memory_bytes >> 20) == (card.name, card.model.mib)
    assert (facts().problem, use_of(card)) == ("", "")


@pytest.mark.parametrize(
    ("card", "base_mhz"), by_name(H100=None, B200=None, A100=1095, L40S=None, T4=None, GeForce=None)
)
def test_boost_off_holds_the_true_base_clock_or_asks_for_a_clock(own, card, base_mhz):
    if base_mhz:
        apply(card, Setting(gpu_boost=False))
        assert own.settings(card)[1] == base_mhz
    else:
        with pytest.raises(nvml_control.Refused, match="name a gpu_clock"):
            apply(card, Setting(gpu_boost=False))
        assert own.settings(card) is None


@only(replace(GEFORCE, model=replace(GEFORCE.model, application_mhz=2505)))
def test_workstations_boost_clock_is_not_taken_for_its_base_clock(own):
    assert facts().ranges.base_mhz is None


@pytest.mark.parametrize(
    ("card", "swept"),
    by_name(H100=[], B200=[], A100=[], L40S=[9001, 405], T4=[], GeForce=[10501, 405]),
)
def test_only_memory_clocks_that_can_be_set_live_are_offered(own, card, swept):
    assert facts().ranges.sweep("memory_clock") == swept
    if (slow := card.model.slow_memory_mhz) and not swept:
        assert facts().ranges.objection(Setting(memory_clock=slow))[0] == "memory_clock"


def test_all_power_limits_stay_below_the_factorys_and_a_number_may_pass_it(own, card):
    limits = facts().ranges.sweep("power_limit")
    assert (max(limits) < card.model.default_w, min(limits)) == (True, card.model.least_w)
    assert facts().ranges.objection(Setting(card.model.most_w)) is None


@pytest.mark.parametrize("field", ["power_limit", "gpu_clock", "memory_clock"])
def test_every_step_of_a_sweep_is_taken_and_undone(own, card, field):
    place, scale = {"power_limit": (0, 1000), "gpu_clock": (1, 1), "memory_clock": (2, 1)}[field]
    values = facts().ranges.sweep(field)
    assert values or field == "memory_clock"
    for value in values:
        undos = apply(card, Setting(**{field: value}))
        assert own.settings(card)[place] == scale * value
        nvml_control.undo(card.uuid, undos)
        assert own.settings(card) == UNTOUCHED


def test_administrators_clock_lock_is_left_as_it_is(own, card):
    lock = [0, 1200, 0, 0, 0]
    (own.folder / f"{card.uuid}.set").write_text(" ".join(map(str, lock)))
    with pytest.raises(nvml_control.Refused, match=r"1,200 MHz.*-rgc"):
        apply(card, Setting(card.model.least_w, gpu_clock=900))
    assert own.settings(card) == lock
    nvml_control.undo(card.uuid, apply(card, Setting(card.model.least_w)))
    assert own.settings(card) == lock


@only(GEFORCE)
def test_administrators_memory_lock_is_left_as_it_is(own, card):
    (own.folder / f"{card.uuid}.set").write_text("0 0 5001 0 0")
    with pytest.raises(nvml_control.Refused, match="memory clock stays at 5,001"):
        apply(card, Setting(memory_clock=405))
    assert own.settings(card)[2] == 5001


@pytest.mark.parametrize("flag", ["lost", "needs-reset", "all-unknown"])
def test_broken_card_is_not_taken_for_an_idle_one(own, card, flag):
    sensor = nvml.GpuSensor(card.uuid)
    own.change(card, flags=flag)
    with pytest.raises(DeviceLost):
        sensor.read()


@only(H100)
def test_one_reading_that_is_unknown_is_only_blank(own, card):
    own.change(card, flags="heat-unknown")
    reading = nvml.GpuSensor(card.uuid).read()
    assert (reading.temperature_c, reading.power_w) == (None, card.idle_w)


@only(H100)
def test_card_whose_driver_asks_for_a_reset_takes_no_work(own, card):
    own.change(card, flags="wants-recovery")
    assert "a reset" in facts().problem


@only(GEFORCE)
@pytest.mark.parametrize(
    ("other", "words"),
    [
        (Other(77, 1), "PID 77"),
        (Other(77, 9000, kind="C+G"), "memory is in use"),
        (Other(77, 100, busy_pct=40, kind="G"), "10% busy"),
    ],
)
def test_desktops_card_is_in_use_once_more_than_a_desktop_is_on_it(own, card, other, words):
    own.host(card, REMOTE_DESKTOP, other)
    assert words in use_of(card)


@only(H100)
def test_older_driver_and_older_binding_still_list_processes(own, card, monkeypatch):
    monkeypatch.delattr("pynvml.nvmlDeviceGetTemperatureV")
    own.change(card, flags="old-driver")
    own.intrude(card, pid=77)
    assert "PID 77" in use_of(card)


@only(H100)
def test_cuda_that_starts_gives_its_version_and_only_a_context_tries_the_memory(own, card):
    assert cuda.start(card.uuid, with_context=True) == "13.0"
    own.break_cuda(card, 1, "corrupt")
    assert cuda.start(card.uuid) == "13.0"
    with pytest.raises(cuda.CudaUnavailable, match="came back changed"):
        cuda.start(card.uuid, with_context=True)
