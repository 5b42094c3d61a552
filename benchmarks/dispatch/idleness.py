"""Keeping runs off a card that somebody else is using."""

import time
from datetime import datetime, timedelta

from benchmarks.hardware import nvml
from benchmarks.hardware.occupancy import other_use
from benchmarks.hardware.readings import CardProcess, DeviceLost, Reading
from benchmarks.models import Device, clock

UNBLOCKED = {"blocked": "", "blocked_at": None, "administrators_told": False}
# Utilisation is an average over up to a second, and a driver takes a moment to free memory.
SETTLES_IN = timedelta(seconds=2)
_COOL_AFTER = timedelta(minutes=10)
_RECHECK_SECONDS = 0.05


def blocker(
    device: Device, reading: Reading, processes: list[CardProcess], *, settled: bool
) -> str:
    """Why a card that no trial holds is not idle."""
    most_busy_pct = device.idle_utilization_pct if settled else 100
    return other_use(reading, processes, device.idle_memory_mib, most_busy_pct)


def observed(
    device: Device, reading: Reading, processes: list[CardProcess], at: datetime
) -> dict[str, object]:
    """Changes to the row of a card that no trial holds, from a reading that was begun `at`."""
    rested = at - device.released_at if device.released_at else timedelta.max
    if rested < SETTLES_IN:
        return {}
    why = blocker(device, reading, processes, settled=True)
    changes = blocked_by(device, why)
    known, now_c = device.idle_temperature_c, reading.temperature_c
    if not why and now_c is not None and (known is None or now_c < known or rested > _COOL_AFTER):
        # Up only slowly: somebody else's job may have only just ended.
        changes["idle_temperature_c"] = now_c if known is None else min(now_c, known + 0.01)
    return changes


def blocked_by(device: Device, why: str) -> dict[str, object]:
    return (
        {"blocked": why, "blocked_at": device.blocked_at or clock.now()} if why else {**UNBLOCKED}
    )


def check_before_start(device: Device) -> str:
    """A heartbeat may be seconds old, and sees nothing foreign while a trial of ours runs."""
    if device.kind != "gpu":
        return ""
    settled_at = (device.released_at or clock.now() - SETTLES_IN) + SETTLES_IN
    try:
        with nvml.session():
            sensor = nvml.GpuSensor(device.pk)
            while True:
                settled = clock.now() >= settled_at
                why = blocker(device, sensor.read(), sensor.processes(), settled=settled)
                if settled or not why:
                    return why
                time.sleep(_RECHECK_SECONDS)
    except (nvml.NvmlUnavailable, DeviceLost):
        return ""  # the trial will meet this too, and explain it
