"""Changing a card's power limit and clocks, and changing them back. Use it inside a session."""

from collections.abc import Callable

import pynvml

from benchmarks.hardware.clock_locks import lock_on
from benchmarks.hardware.nvml_queries import capability_of, handle_of, optional, raise_if_broken
from benchmarks.hardware.nvml_ranges import ranges_of
from benchmarks.hardware.settings import Setting

# One of `_UNDOERS` and its arguments, as JSON can hold them.
Undo = list[str | int]

_UNDOERS = {
    "power limit": "nvmlDeviceSetPowerManagementLimit",
    "core clock": "nvmlDeviceResetGpuLockedClocks",
    "memory clock": "nvmlDeviceResetMemoryLockedClocks",
    "application clocks": "nvmlDeviceSetApplicationsClocks",
    "default clocks": "nvmlDeviceResetApplicationsClocks",
    "auto boost": "nvmlDeviceSetAutoBoostedClocksEnabled",
}
_LACKING = (pynvml.NVML_ERROR_NOT_SUPPORTED, pynvml.NVML_ERROR_FUNCTION_NOT_FOUND)


class Refused(Exception):
    """The driver would not make a change. The text says which, and why."""


class _Lacking(Refused):
    pass


class Controls:
    """`write_down` gets all that would undo the changes so far, before each is made."""

    def __init__(self, uuid: str, write_down: Callable[[list[Undo]], None]) -> None:
        self._uuid, self._handle, self._write_down = uuid, handle_of(uuid), write_down
        self._undos: list[Undo] = []

    def apply(self, setting: Setting) -> int | None:
        """Returns the core clock that it is held at."""
        ranges = ranges_of(self._handle)
        if objection := ranges.objection(setting):
            raise Refused(f"The card {objection[1]}.")
        core = ranges.core_for(setting)
        memory = setting.memory_clock if ranges.clocks_mhz[1:] else None  # or it has no other
        self._respect_locks(core, memory)
        if setting.power_limit:
            self._limit_power(setting.power_limit)
        try:
            if core:
                self._change(["core clock"], pynvml.nvmlDeviceSetGpuLockedClocks, core, core)
            if memory:
                self._change(
                    ["memory clock"], pynvml.nvmlDeviceSetMemoryLockedClocks, memory, memory
                )
        except _Lacking:  # cores lock from Volta on, and memory only on some later cards
            self._set_application_clocks(core, memory, ranges.cores_at(memory)[-1])
        return core

    def _respect_locks(self, core: int | None, memory: int | None) -> None:
        """A lock cannot be read, so one that ours replaced could not be put back."""
        capability = capability_of(self._handle)
        locks_core, locks_memory = capability >= (7, 0), capability >= (8, 0)
        if seen := lock_on(
            self._uuid, core=bool(core) and locks_core, memory=bool(memory) and locks_memory
        ):
            raise Refused(
                f"{seen} Benchyard could not put that lock back. An administrator can lift it "
                f"with `nvidia-smi -i {self._uuid} -rgc` or `-rmc`."
            )

    def _limit_power(self, watts: int) -> None:
        before = self._read("nvmlDeviceGetPowerManagementLimit")
        self._change(
            ["power limit", before], pynvml.nvmlDeviceSetPowerManagementLimit, 1000 * watts
        )
        enforced = optional("nvmlDeviceGetEnforcedPowerLimit", self._handle)
        if enforced and enforced < 1000 * watts - 1000:
            raise Refused(f"Something else holds the card to {enforced / 1000:.0f} W.")

    def _set_application_clocks(self, core: int | None, memory: int | None, top: int) -> None:
        kinds = (pynvml.NVML_CLOCK_MEM, pynvml.NVML_CLOCK_GRAPHICS)
        before = [self._read("nvmlDeviceGetApplicationsClock", kind) for kind in kinds]
        usual = [self._read("nvmlDeviceGetDefaultApplicationsClock", kind) for kind in kinds]
        # From Pascal on, even setting the defaults stops the boost. Only a reset ends that.
        undo: Undo = ["default clocks"] if before == usual else ["application clocks", *before]
        wanted = (memory or before[0], core or (top if before == usual else min(before[1], top)))
        self._change(undo, pynvml.nvmlDeviceSetApplicationsClocks, *wanted)
        boost = optional("nvmlDeviceGetAutoBoostedClocksEnabled", self._handle)
        if core and boost and boost[0]:  # Kepler and Maxwell would climb above it
            self._change(["auto boost", 1], pynvml.nvmlDeviceSetAutoBoostedClocksEnabled, 0)

    def _read(self, query: str, *arguments: int) -> int:
        if (value := optional(query, self._handle, *arguments)) is None:
            raise Refused(
                "The card does not report its present setting, so it could not be put back."
            )
        return int(value)

    def _change(self, undo: Undo, setter: Callable[..., object], *values: int) -> None:
        self._write_down([*self._undos, undo])
        try:
            _call(
                f"set the {str(undo[0]).replace('default', 'application')}",
                setter,
                self._handle,
                *values,
            )
        except Refused:
            self._write_down(self._undos)
            raise
        self._undos.append(undo)


def undo(uuid: str, undos: list[Undo]) -> None:
    """Harmless for a change that was written down and never made. Tries all before it raises."""
    handle, failures = handle_of(uuid), []
    for name, *values in reversed(undos):
        try:
            _call(f"restore the {name}", getattr(pynvml, _UNDOERS[str(name)]), handle, *values)
        except _Lacking:
            continue
        except Refused as error:
            failures.append(error)
    if failures:
        raise failures[0]


def _call(what: str, setter: Callable[..., object], *arguments: object) -> None:
    try:
        setter(*arguments)
    except pynvml.NVMLError as error:
        raise_if_broken(error)
        if error.value == pynvml.NVML_ERROR_NO_PERMISSION:
            raise Refused(f"The worker may not {what}: NVML allows that only to root.") from error
        kind = _Lacking if error.value in _LACKING else Refused
        raise kind(f"NVML would not {what}: {error}.") from error
