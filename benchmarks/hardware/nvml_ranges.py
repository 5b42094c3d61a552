"""The power limits and clocks that a card really takes, which are fewer than NVML lists."""

import math

import pynvml

from benchmarks.hardware.nvml_queries import capability_of, optional
from benchmarks.hardware.settings import Ranges

# Hopper and the data centre's Blackwell take another memory clock only when they are next reset.
_DEFERS_MEMORY_CLOCK = (9, 10)
# After the A100, the default application clock is the boost clock or the top one.
_LAST_WITH_A_BASE_CLOCK = (8, 0)


def ranges_of(handle: object) -> Ranges:
    limits = optional("nvmlDeviceGetPowerManagementLimitConstraints", handle)
    usual = optional("nvmlDeviceGetPowerManagementDefaultLimit", handle)
    power_w = (
        (math.ceil(limits[0] / 1000), usual // 1000, limits[1] // 1000) if limits and usual else ()
    )
    capability = capability_of(handle)
    default_mhz = optional(
        "nvmlDeviceGetDefaultApplicationsClock", handle, pynvml.NVML_CLOCK_GRAPHICS
    )
    clocks = listed_clocks(handle)
    if not _sets_memory_clock(capability, has_application_clocks=bool(default_mhz)):
        clocks = clocks[-1:]
    below_top = bool(default_mhz and clocks) and default_mhz < clocks[-1][1][-1]
    is_base = below_top and capability <= _LAST_WITH_A_BASE_CLOCK
    return Ranges(power_w, default_mhz if is_base else None, clocks)


def listed_clocks(handle: object) -> tuple[tuple[int, tuple[int, ...]], ...]:
    """Each memory clock with its core clocks, all ascending."""
    clocks = (
        (memory, optional("nvmlDeviceGetSupportedGraphicsClocks", handle, memory))
        for memory in sorted(optional("nvmlDeviceGetSupportedMemoryClocks", handle) or ())
    )
    return tuple((memory, tuple(sorted(cores))) for memory, cores in clocks if cores)


def _sets_memory_clock(capability: tuple[int, ...], *, has_application_clocks: bool) -> bool:
    """Memory locks from Ampere on. Before, it takes application clocks, which new drivers lack."""
    if capability < (8, 0):
        return has_application_clocks
    return capability[0] not in _DEFERS_MEMORY_CLOCK
