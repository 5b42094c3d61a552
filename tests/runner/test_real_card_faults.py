"""What a trial makes of a card that does not behave as it should."""

from dataclasses import asdict
from types import SimpleNamespace

import pytest

from benchmarks.analysis import verdicts
from benchmarks.analysis.conditions import conditions, utilization_over
from benchmarks.hardware import host, nvml
from benchmarks.hardware.readings import Reading
from benchmarks.hardware.settings import Setting
from benchmarks.runner.contention import Contention
from tests.standin.lab import Other
from tests.standin.profiles import GEFORCE, H100, L40S, REMOTE_DESKTOP, XORG
from tests.support.results import measurement

FALLS_BACK = "import timing; timing.emit('environment', device='cpu')"
WINDOW = [(0, 10)]


def measured(**fields):
    usual = {"phases": {"training": {"windows": WINDOW}}, "mean_power_w": 300, "batch_size": 32}
    return measurement(
        method="told", items_per_step=32, steps={"forward": 9}, timed_s=10, **usual | fields
    )


def doubts(seen, **environment):
    found = verdicts.doubts(seen, {"device": "gpu", **environment})
    return {doubt.reason: doubt.text for doubt in found}


def samples(field, values):
    return [{**asdict(Reading()), "time": n / 5, field: value} for n, value in enumerate(values)]


@pytest.mark.parametrize(
    ("code", "reason", "words"),
    [
        (802, "no_fabric_manager", "nvidia-fabricmanager"),
        (803, "driver_mismatch", "Reboot"),
        (804, "driver_mismatch", "cuda-compat"),
        (999, "cuda_init", "nvidia_uvm"),
        (0, "cpu_fallback", "computes on the cpu"),
    ],
)
def test_silent_fallback_is_traced_to_why_cuda_does_not_start(bench, lab_of, code, reason, words):
    lab_of(H100).break_cuda(H100, code)
    outcome = bench.run(FALLS_BACK, H100)
    assert (outcome.reason, words in outcome.detail) == (reason, True)


@pytest.mark.parametrize(
    ("masks", "slowed"),
    [
        ([0] * 20 + [0x8] + [0] * 20, False),
        ([0x8, 0x8] + [0] * 20 + [0x8] + [0] * 20, False),
        ([0] * 20 + [0x8] * 3 + [0] * 20, True),
        ([0x8, 0, 0] * 14, True),
        ([0] * 20 + [0x88] + [0] * 20, True),
    ],
    ids=["once", "briefly twice", "lasting", "recurring", "power brake"],
)
def test_hardware_slowdown_counts_only_if_it_is_more_than_a_change_of_state(masks, slowed):
    seen = conditions(samples("throttle_reasons", masks), WINDOW)
    assert ("hardware" in doubts(measured(conditions=seen))) == slowed


@pytest.mark.parametrize(
    ("held", "seen", "words"),
    [
        ({"held_memory_clock_mhz": 1593}, {"memory_clock_mhz": 2619}, "2,619 MHz"),
        ({"held_memory_clock_mhz": 5001}, {"memory_clock_mhz": 5000}, None),
        ({"held_memory_clock_mhz": 5001}, {}, "no sample"),
        ({"held_clock_mhz": 1200}, {"clock_mhz": 1980, "capped_share": 1}, "1,980 MHz"),
        ({"held_clock_mhz": 3105}, {"clock_mhz": 2805}, "2,805 MHz"),
        ({"held_clock_mhz": 1980}, {"clock_mhz": 1700, "capped_share": 1}, None),
        ({"held_power_limit_w": 250}, {}, "300 W"),
        ({"held_power_limit_w": 295}, {}, None),
    ],
)
def test_every_setting_is_verified_from_the_samples(held, seen, words):
    text = doubts(measured(conditions=seen), **held).get("clock_not_held")
    assert words in text if words else text is None


def test_card_that_ignores_its_settings_and_mostly_waits_is_found_out(bench, lab_of):
    lab = lab_of(L40S)
    lab.change(L40S, flags="deaf starved")
    setting = Setting(power_limit=150, gpu_clock=300, memory_clock=405)
    outcome = bench.run(lab.script(0.05), L40S, setting=setting, iterations=15, warmup=1)
    found = doubts(outcome.measurement, **outcome.environment)
    assert all(one in found["clock_not_held"] for one in ("2,520 MHz", "9,001 MHz", "150 W"))
    assert "batch of 64." in found["host_bound"]


@pytest.mark.parametrize(("busy_pct", "batch"), [(45, 128), (12, 512), (0, 512), (55, None)])
def test_mostly_idle_card_is_said_to_be_limited_by_its_host(busy_pct, batch):
    lagging = samples("utilization_pct", [0] * 5 + [busy_pct] * 45)
    phase = {"windows": WINDOW, "utilization_pct": utilization_over(lagging, WINDOW)}
    text = doubts(measured(phases={"forward": phase})).get("host_bound")
    assert f"batch of {batch}." in text if batch else text is None
    assert doubts(measured(phases={"forward": phase}), device="cpu") == {}


def watch(lab, card, *looks):
    """Each look is the other processes on the card at that moment."""
    contention = Contention()
    workload = SimpleNamespace(owns=lambda pid: pid == 55, usage=SimpleNamespace(cpu_s=0))
    with nvml.session():
        sensor = nvml.GpuSensor(card.uuid)
        for number, others in enumerate(looks):
            lab.host(card, *others)
            contention.look(sensor, workload, number / 4)
    return measured(foreign=contention.foreign(), residents=contention.residents())


@pytest.mark.parametrize(
    ("flags", "words"), [("", "were idle"), ("no-process-use", "does not tell")]
)
def test_idle_desktop_is_only_noted(lab_of, flags, words):
    lab = lab_of(GEFORCE)
    lab.change(GEFORCE, flags=flags)
    blinking = Other(XORG.pid, 597, busy_pct=2, kind="G")
    seen = watch(lab, GEFORCE, *[(Other(55), blinking, REMOTE_DESKTOP)] * 4)
    [note] = verdicts.remarks(seen, {})
    assert (doubts(seen), str(REMOTE_DESKTOP.pid) in note, words in note) == ({}, True, True)


@pytest.mark.parametrize("kind", ["G", "C+G"])
def test_desktop_that_draws_or_computes_while_a_trial_is_timed_is_a_doubt(lab_of, kind):
    idle, busy = ((Other(55), XORG, Other(4190009, 9, pct, kind)) for pct in (0, 30))
    seen = watch(lab_of(GEFORCE), GEFORCE, idle, busy, busy, idle)
    assert [(one.pid, one.spans) for one in seen.foreign] == [(4190009, [(0.25, 0.5)])]
    assert list(doubts(seen)) == ["foreign_process"]


def test_in_a_container_a_workload_that_is_slow_to_exit_is_not_its_own_stranger(
    lab_of, monkeypatch
):
    monkeypatch.setattr(host, "sees_host_pids", lambda: False)
    seen = watch(lab_of(GEFORCE), GEFORCE, *[(XORG, Other(4190009))] * 4, *[(XORG,)] * 3)
    assert seen.foreign == []
