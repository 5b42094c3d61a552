"""NVIDIA GPUs through NVML. Only this and `nvml_control` see pynvml and its errors."""

import _ctypes
import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pynvml

from benchmarks.hardware.readings import DeviceFacts, DeviceLost, Reading
from benchmarks.hardware.settings import Ranges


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
    cards, problems = [], []
    for index in range(count):
        try:
            cards.append(_facts(index))
        except (pynvml.NVMLError, DeviceLost) as error:
            problems.append(f"GPU {index} does not answer: {error}.")
    return cards, problems


def _facts(index: int) -> DeviceFacts:
    handle = pynvml.nvmlDeviceGetHandleByIndex(index)
    memory = _memory(handle)
    capability = optional(pynvml.nvmlDeviceGetCudaComputeCapability, handle)
    mig = optional(pynvml.nvmlDeviceGetMigMode, handle)
    return DeviceFacts(
        id=pynvml.nvmlDeviceGetUUID(handle),
        kind="gpu",
        index=index,
        model=pynvml.nvmlDeviceGetName(handle),
        memory_bytes=memory.total if memory else None,
        capability=".".join(map(str, capability or ())),
        driver=pynvml.nvmlSystemGetDriverVersion(),
        problem="MIG is on, and slices cannot be measured." if mig and mig[0] else "",
        ranges=ranges_of(handle),
    )


def ranges_of(handle: Any) -> Ranges:
    limits = optional(pynvml.nvmlDeviceGetPowerManagementLimitConstraints, handle)
    usual = optional(pynvml.nvmlDeviceGetPowerManagementDefaultLimit, handle)
    power_w = (
        (math.ceil(limits[0] / 1000), usual // 1000, limits[1] // 1000) if limits and usual else ()
    )
    clocks = (
        (memory, optional(pynvml.nvmlDeviceGetSupportedGraphicsClocks, handle, memory))
        for memory in sorted(optional(pynvml.nvmlDeviceGetSupportedMemoryClocks, handle) or ())
    )
    return Ranges(
        power_w,
        optional(pynvml.nvmlDeviceGetDefaultApplicationsClock, handle, pynvml.NVML_CLOCK_GRAPHICS),
        tuple((memory, tuple(sorted(cores))) for memory, cores in clocks if cores),
    )


def handle_of(uuid: str) -> Any:
    try:
        return pynvml.nvmlDeviceGetHandleByUUID(uuid)
    except pynvml.NVMLError as error:
        raise DeviceLost(f"NVML cannot reach {uuid}: {error}") from error


class GpuSensor:
    """Use it inside a `session()`."""

    def __init__(self, uuid: str) -> None:
        self._handle = handle_of(uuid)
        # Chosen once, so that one trial never mixes instant and averaged power.
        self._instant = self._instant_power_mw() is not None

    def read(self) -> Reading:
        ask = self._ask
        temperature = ask(pynvml.nvmlDeviceGetTemperatureV, pynvml.NVML_TEMPERATURE_GPU)
        if temperature is None:
            temperature = ask(pynvml.nvmlDeviceGetTemperature, pynvml.NVML_TEMPERATURE_GPU)
        reasons = ask(pynvml.nvmlDeviceGetCurrentClocksEventReasons)
        if reasons is None:
            reasons = ask(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons)
        power = self._instant_power_mw() if self._instant else ask(pynvml.nvmlDeviceGetPowerUsage)
        utilization = ask(pynvml.nvmlDeviceGetUtilizationRates)
        memory = _memory(self._handle)
        return Reading(
            temperature_c=temperature,
            clock_mhz=ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM),
            memory_clock_mhz=ask(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
            power_w=_from_milli(power),
            utilization_pct=utilization.gpu if utilization else None,
            memory_bytes=memory.used if memory else None,
            throttle_reasons=reasons,
            energy_j=_from_milli(ask(pynvml.nvmlDeviceGetTotalEnergyConsumption)),
        )

    def compute_processes(self) -> list[int]:
        """In a container it may see none, or other numbers than the host's."""
        found = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses)
        if found is None:  # drivers before 510
            found = self._ask(pynvml.nvmlDeviceGetComputeRunningProcesses_v2)
        return sorted(process.pid for process in found or ())

    def describe(self) -> dict[str, str | float | None]:
        source = "NVML instant power" if self._instant else "NVML power usage"
        return {
            "driver": optional(pynvml.nvmlSystemGetDriverVersion),
            "vbios": self._ask(pynvml.nvmlDeviceGetVbiosVersion),
            "power_limit_w": _from_milli(self._ask(pynvml.nvmlDeviceGetEnforcedPowerLimit)),
            "max_clock_mhz": self._ask(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM),
            "max_memory_clock_mhz": self._ask(
                pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_MEM
            ),
            "application_clock_mhz": self._ask(
                pynvml.nvmlDeviceGetApplicationsClock, pynvml.NVML_CLOCK_SM
            ),
            "power_source": None if self.read().power_w is None else source,
        }

    def _instant_power_mw(self) -> int | None:
        values = self._ask(pynvml.nvmlDeviceGetFieldValues, [pynvml.NVML_FI_DEV_POWER_INSTANT])
        if values is None or values[0].nvmlReturn != pynvml.NVML_SUCCESS:
            return None
        return int(values[0].value.uiVal)

    def _ask(self, query: Callable[..., Any], *arguments: Any) -> Any:
        return optional(query, self._handle, *arguments)


def _memory(handle: Any) -> Any:
    """The second version leaves the driver's reserved memory out of `used`."""
    query = pynvml.nvmlDeviceGetMemoryInfo
    return optional(query, handle, pynvml.nvmlMemory_v2) or optional(query, handle)


def optional(query: Callable[..., Any], *arguments: Any) -> Any:
    """Support varies by field, card and driver, so every query may come back empty."""
    try:
        return query(*arguments)
    except pynvml.NVMLError as error:
        if error.value == pynvml.NVML_ERROR_GPU_IS_LOST:
            raise DeviceLost("NVML reports that the GPU is lost") from error
        return None


def _from_milli(value: int | None) -> float | None:
    return None if value is None else value / 1000
