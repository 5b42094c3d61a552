"""Noticing a lock that somebody has put on a card's clocks. Use it inside a session.

NVML has no query for one, but a card at rest shows it: its clocks do not fall.
"""

import time

import pynvml

from benchmarks.hardware import nvml
from benchmarks.hardware.nvml_queries import handle_of, optional
from benchmarks.hardware.nvml_ranges import listed_clocks
from benchmarks.hardware.readings import Reading

FALLS_WITHIN_SECONDS = 20.0  # after its last work
_RECHECK_SECONDS = 0.1
_IDLE, _CLOCKS_SET = 0x1, 0x2  # of NVML's reasons for the clock
_IDLE_MEMORY_MHZ = 405  # only cards with a power state for idling list so low a clock


def lock_on(uuid: str, *, core: bool, memory: bool) -> str:
    """Says which of these clocks seems locked, or nothing. The card must have no work."""
    if not (core or memory):
        return ""
    handle, sensor = handle_of(uuid), nvml.GpuSensor(uuid)
    clocks = dict(listed_clocks(handle))
    explained = _CLOCKS_SET if _has_own_application_clocks(handle) else 0
    give_up = time.monotonic() + FALLS_WITHIN_SECONDS
    while clocks:
        reading = sensor.read()
        core = core and not _core_is_free(reading, clocks, explained)
        memory = memory and min(clocks) < (reading.memory_clock_mhz or 0) < 0.99 * max(clocks)
        if not (core or memory):
            break
        if time.monotonic() >= give_up:
            name, mhz = (
                ("core", reading.clock_mhz) if core else ("memory", reading.memory_clock_mhz)
            )
            return f"At rest its {name} clock stays at {mhz:,} MHz, so it seems to be locked."
        time.sleep(_RECHECK_SECONDS)
    return ""


def _core_is_free(reading: Reading, clocks: dict[int, tuple[int, ...]], explained: int) -> bool:
    reasons = (reading.throttle_reasons or 0) & ~explained
    if reasons & _CLOCKS_SET:
        return reading.clock_mhz is None
    if (reading.clock_mhz or 0) <= min(cores[0] for cores in clocks.values()):
        return True
    # Such a card can stay out of its idle state for long, and then says that it is on its way.
    return min(clocks) <= _IDLE_MEMORY_MHZ and bool(reasons & _IDLE)


def _has_own_application_clocks(handle: object) -> bool:
    """Those can be read, and so put back."""
    now, usual = (
        optional(query, handle, pynvml.NVML_CLOCK_GRAPHICS)
        for query in ("nvmlDeviceGetApplicationsClock", "nvmlDeviceGetDefaultApplicationsClock")
    )
    return bool(now != usual)
