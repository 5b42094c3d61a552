"""A host's CPU as a device."""

import math
import os
import time
from importlib.util import find_spec

from benchmarks.hardware.host import busy_and_total_s, cpu_model, total_and_used_bytes
from benchmarks.hardware.rapl import Rapl
from benchmarks.hardware.readings import CardProcess, DeviceFacts, Reading

_CPU_CHIPS = ("coretemp", "k10temp", "zenpower", "cpu_thermal")
# psutil opens a file for each core to read these, on the very CPU that is being measured.
_SLOW_READING_SECONDS = 1.0
# The kernel counts CPU time in ticks of 10 ms; a rate over less than this is noise.
_SHORTEST_INTERVAL_SECONDS = 0.1


def facts(device_id: str) -> DeviceFacts:
    return DeviceFacts(device_id, "cpu", 0, cpu_model(), total_and_used_bytes()[0])


class CpuSensor:
    """Readings cover the whole host. Rates are taken between one reading and the next."""

    def __init__(self, rapl: Rapl | None = None) -> None:
        self._rapl = rapl or Rapl()
        self._read_at = time.monotonic()
        self._energy_j = self._rapl.energy_j()
        self._times = busy_and_total_s()
        self._slow_at = -math.inf
        self._slow: tuple[float | None, float | None] = (None, None)

    def read(self) -> Reading:
        now, energy_j, times = time.monotonic(), self._rapl.energy_j(), busy_and_total_s()
        if now - self._slow_at >= _SLOW_READING_SECONDS:
            self._slow_at, self._slow = now, _temperature_and_clock()
        power_w = utilization = None
        if (interval_s := now - self._read_at) >= _SHORTEST_INTERVAL_SECONDS:
            if energy_j is not None and self._energy_j is not None:
                power_w = (energy_j - self._energy_j) / interval_s
            if total := times[1] - self._times[1]:
                utilization = min(max(100 * (times[0] - self._times[0]) / total, 0), 100)
            self._read_at, self._energy_j, self._times = now, energy_j, times
        return Reading(
            temperature_c=self._slow[0],
            clock_mhz=self._slow[1],
            power_w=power_w,
            utilization_pct=utilization,
            memory_bytes=total_and_used_bytes()[1],
            energy_j=energy_j,
        )

    def processes(self) -> list[CardProcess]:
        return []

    def use_by_process(self) -> None:
        return None

    def describe(self) -> dict[str, str | float | None]:
        return {
            "cpu_threads": len(os.sched_getaffinity(0)),
            "power_source": None if self._energy_j is None else "RAPL, CPU packages",
        }


def _temperature_and_clock() -> tuple[float | None, float | None]:
    if not find_spec("psutil"):  # as on a bare machine that only runs the checkup
        return None, None
    import psutil

    chips = psutil.sensors_temperatures()
    hottest_c = max((s.current for name in _CPU_CHIPS for s in chips.get(name, ())), default=None)
    try:
        frequency = psutil.cpu_freq()
    except (OSError, NotImplementedError):
        frequency = None
    return hottest_c, (frequency.current or None) if frequency else None
