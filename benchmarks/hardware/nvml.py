"""NVIDIA GPUs through NVML. pynvml and its errors stay inside this package."""

import _ctypes
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import pynvml

from benchmarks.hardware.health import Health
from benchmarks.hardware.nvml_health import read_health
from benchmarks.hardware.nvml_links import links_among
from benchmarks.hardware.nvml_queries import (
    attempt,
    capability_of,
    field_value,
    handle_of,
    optional,
)
from benchmarks.hardware.nvml_ranges import ranges_of
from benchmarks.hardware.readings import CardProcess, DeviceFacts, DeviceLost, Reading

MIG_IS_ON = "MIG is on, and slices cannot be measured."
# Fields by number, because an older pynvml lacks their names.
_INSTANT_POWER, _RECOVERY_ACTION = 186, 230
_RECOVERIES = {1: "a reset", 2: "a reboot of its host", 4: "a reset"}
# Some sound set-ups answer "unknown error" to one query. A broken card answers it to several.
_MOST_UNKNOWN = 1
# Listing graphics processes can hold the driver's lock for milliseconds, so it is done seldom.
_GRAPHICS_SECONDS = 2.0


class NvmlUnavailable(Exception):
    """The driver is installed, but does not work."""


class NoDriver(NvmlUnavailable):
    """The host has no NVIDIA driver, which is normal without a GPU."""


_sessions = 0
_sessions_lock = threading.Lock()


@contextmanager
def session() -> Iterator[None]:
    """NVML's state does not survive a fork, so each process opens its own session."""
    _count_session(+1)
    try:
        _start()
        try:
            yield
        finally:
            with suppress(pynvml.NVMLError):
                pynvml.nvmlShutdown()
    finally:
        _count_session(-1)


def _start() -> None:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_LIBRARY_NOT_FOUND:
            raise NoDriver("No NVIDIA driver is installed.") from error
        if error.value == pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH:
            raise NvmlUnavailable("NVML: Driver/library version mismatch.") from error
        raise NvmlUnavailable(f"NVML: {error}.") from error


def _count_session(change: int) -> None:
    """The last one unloads the library. pynvml would keep it, and it fits only its own driver."""
    global _sessions
    with _sessions_lock:
        _sessions += change
        if not _sessions and (library := pynvml.nvmlLib):
            pynvml.nvmlLib = None
            pynvml._nvmlGetFunctionPointer_cache.clear()
            _ctypes.dlclose(library._handle)


def discover() -> tuple[list[DeviceFacts], list[str]]:
    """The cards that answer, and a sentence for each that does not."""
    try:
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        raise NvmlUnavailable(f"NVML: {error}.") from error
    cards, handles, problems = [], {}, []
    for index in range(count):
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            cards.append(_facts(handle, index))
            handles[cards[-1].id] = handle
        except (pynvml.NVMLError, DeviceLost) as error:
            problems.append(f"GPU {index} does not answer: {error}.")
    links = links_among(handles)
    return [replace(card, links=links[card.id]) for card in cards], problems


def _facts(handle: object, index: int) -> DeviceFacts:
    memory, _ = _memory(handle)
    return DeviceFacts(
        id=pynvml.nvmlDeviceGetUUID(handle),
        kind="gpu",
        index=index,
        model=pynvml.nvmlDeviceGetName(handle),
        memory_bytes=memory.total if memory else None,
        capability=".".join(map(str, capability_of(handle))),
        driver=pynvml.nvmlSystemGetDriverVersion(),
        problem=_problem(handle),
        ranges=ranges_of(handle),
        health=_health(handle),
    )


def _health(handle: object) -> Health | None:
    """A card that needs a reset is still listed. Its first reading then says what ails it."""
    try:
        return read_health(handle)
    except DeviceLost:
        return None


def _problem(handle: object) -> str:
    if recovery := _RECOVERIES.get(field_value(handle, _RECOVERY_ACTION) or 0):
        return f"The driver asks for {recovery}."
    mig = optional("nvmlDeviceGetMigMode", handle)
    return MIG_IS_ON if mig and mig[0] else ""


class GpuSensor:
    """Use it inside a `session()`."""

    def __init__(self, uuid: str) -> None:
        self._handle = handle_of(uuid)
        # Chosen once, so that one trial never mixes instant and averaged power.
        self._instant = field_value(self._handle, _INSTANT_POWER) is not None
        self._use_since_us: int | None = None
        self._computing: set[int] = set()
        self._drawing: dict[int, int | None] = {}
        self._drawing_due = 0.0

    def read(self) -> Reading:
        handle = self._handle
        temperature = self._newest(
            ("nvmlDeviceGetTemperatureV", "nvmlDeviceGetTemperature"), pynvml.NVML_TEMPERATURE_GPU
        )
        clock = attempt("nvmlDeviceGetClockInfo", handle, pynvml.NVML_CLOCK_SM)
        utilization, memory = attempt("nvmlDeviceGetUtilizationRates", handle), _memory(handle)
        codes = [code for _, code in (temperature, clock, utilization, memory)]
        if codes.count(pynvml.NVML_ERROR_UNKNOWN) > _MOST_UNKNOWN:
            raise DeviceLost('NVML answers "unknown error" to its readings')
        reasons, _ = self._newest(
            ("nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons")
        )
        return Reading(
            temperature_c=temperature[0],
            clock_mhz=clock[0],
            memory_clock_mhz=self._ask("nvmlDeviceGetClockInfo", pynvml.NVML_CLOCK_MEM),
            power_w=_from_milli(self._power_mw()),
            utilization_pct=utilization[0].gpu if utilization[0] else None,
            memory_bytes=memory[0].used if memory[0] else None,
            throttle_reasons=reasons,
            energy_j=_from_milli(self._ask("nvmlDeviceGetTotalEnergyConsumption")),
        )

    def processes(self) -> list[CardProcess]:
        """In a container it may see none, or other numbers than the host's."""
        computing, now = self._listed("nvmlDeviceGetComputeRunningProcesses"), time.monotonic()
        if computing.keys() != self._computing or now >= self._drawing_due:
            self._drawing = self._listed("nvmlDeviceGetGraphicsRunningProcesses")
            self._computing, self._drawing_due = set(computing), now + _GRAPHICS_SECONDS
        return [
            CardProcess(pid, pid in self._drawing, memory_bytes)
            for pid, memory_bytes in sorted((computing | self._drawing).items())
        ]

    def use_by_process(self) -> dict[int, int] | None:
        now_us = int(time.time() * 1e6)
        since_us = self._use_since_us or now_us
        samples, code = attempt("nvmlDeviceGetProcessUtilization", self._handle, since_us)
        # NVML keeps its samples for a while, and each is to be counted once.
        self._use_since_us = max([since_us, *(one.timeStamp for one in samples or ())])
        if code not in (pynvml.NVML_SUCCESS, pynvml.NVML_ERROR_NOT_FOUND):  # or nobody worked
            return None
        return {one.pid: one.smUtil for one in samples or () if one.smUtil <= 100}

    def describe(self) -> dict[str, str | float | None]:
        source = "NVML instant power" if self._instant else "NVML power usage"
        return {
            "driver": optional("nvmlSystemGetDriverVersion"),
            "vbios": self._ask("nvmlDeviceGetVbiosVersion"),
            "power_limit_w": _from_milli(self._ask("nvmlDeviceGetEnforcedPowerLimit")),
            "max_clock_mhz": self._ask("nvmlDeviceGetMaxClockInfo", pynvml.NVML_CLOCK_SM),
            "max_memory_clock_mhz": self._ask("nvmlDeviceGetMaxClockInfo", pynvml.NVML_CLOCK_MEM),
            "application_clock_mhz": self._ask(
                "nvmlDeviceGetApplicationsClock", pynvml.NVML_CLOCK_GRAPHICS
            ),
            "power_source": None if self.read().power_w is None else source,
        }

    def _listed(self, query: str) -> dict[int, int | None]:
        """Each process's memory, by its number."""
        found, _ = self._newest((f"{query}_v3", f"{query}_v2"))  # drivers before 510 lack v3
        return {one.pid: one.usedGpuMemory for one in found or ()}

    def _power_mw(self) -> int | None:
        if self._instant:
            return field_value(self._handle, _INSTANT_POWER)
        averaged: int | None = self._ask("nvmlDeviceGetPowerUsage")
        return averaged

    def _newest(self, queries: tuple[str, str], *arguments: object) -> tuple[Any, int]:
        """The second query is the first one's older form."""
        value, code = attempt(queries[0], self._handle, *arguments)
        return attempt(queries[1], self._handle, *arguments) if value is None else (value, code)

    def _ask(self, query: str, *arguments: object) -> Any:
        return optional(query, self._handle, *arguments)


def _memory(handle: object) -> tuple[Any, int]:
    """The second version leaves the driver's reserved memory out of `used`."""
    memory, code = attempt("nvmlDeviceGetMemoryInfo", handle, pynvml.nvmlMemory_v2)
    return (memory, code) if memory else attempt("nvmlDeviceGetMemoryInfo", handle)


def _from_milli(value: int | None) -> float | None:
    return None if value is None else value / 1000
