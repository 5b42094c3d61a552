"""The fleet as the scheduler sees it, and which stack can run where."""

import re
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from benchmarks.hardware.links import Links
from benchmarks.hardware.settings import Ranges

Version = tuple[int, ...]


@lru_cache(maxsize=1000)
def version(text: str) -> Version:
    return tuple(int(part) for part in re.findall(r"\d+", text))


@dataclass(frozen=True)
class DeviceView:
    id: str
    kind: str
    model: str
    host_id: int
    host: str
    host_memory_bytes: int
    machine: str
    engines: tuple[str, ...]  # the preferred one first
    capability: str = ""
    driver: str = ""
    memory_bytes: int | None = None  # of a pool's cards, only once one has been seen
    usable: bool = True  # its host is online and it has no problem
    quarantined: bool = False
    under_acceptance: bool = False  # its host takes no other work
    failed_acceptance: bool = False  # it gets work only when its twins cannot
    host_problem: str = ""
    pool: str = ""  # then it is a slot for one job there, and stands for whichever card that gets
    node_gpus: int = 0  # of a pool
    enabled: bool = True
    index: int = 0
    price: float = 0.0  # an hour
    drained: bool = False
    reserved_for: int | None = None  # a user
    blocked: str = ""  # what else is using it
    cooling: str = ""
    used_s: float = 0.0
    allows_settings: bool = False
    ranges: Ranges = field(default_factory=Ranges, compare=False)
    links: Links = field(default_factory=Links, compare=False)
    # When each queue last started a trial on it.
    queue_served_at: Mapping[str, float] = field(default_factory=dict, compare=False)

    @property
    def label(self) -> str:
        if self.pool:
            return f"job {self.index + 1} of {self.pool}"
        return (
            f"GPU {self.index} of {self.host}" if self.kind == "gpu" else f"the CPU of {self.host}"
        )

    @cached_property
    def terms(self) -> Hashable:
        """Equal for the twins of one host that are open to the same runs, at the same price."""
        steering = (self.usable, self.quarantined, self.drained, self.reserved_for, self.enabled)
        return self.host_id, self.kind, self.model, self.price, *steering

    @cached_property
    def build(self) -> Hashable:
        """Equal for devices that the same stacks fit, on the same engines."""
        return self.kind, self.machine, self.capability, self.driver, self.engines

    @property
    def gpu_model(self) -> str:
        """How a request asks for a device like this one."""
        return self.model if self.kind == "gpu" else "cpu"


@dataclass(frozen=True)
class StackView:
    id: int
    name: str
    framework: str
    source: str
    version: str
    device_kind: str
    engines: tuple[str, ...]
    cuda: str = ""
    cudnn: str = ""
    machine: str = ""
    min_capability: str = ""
    max_capability: str = ""
    min_driver: str = ""
    title: str = ""
    caution: str = ""
    untried: bool = False
    scripted: bool = False

    @property
    def label(self) -> str:
        return self.title or self.name

    def is_for(self, device_kind: str) -> bool:
        return self.device_kind in (device_kind, "any")

    @property
    def age_order(self) -> tuple[Version, ...]:
        return version(self.version), version(self.cuda), version(self.cudnn)


@dataclass(frozen=True)
class Fleet:
    devices: tuple[DeviceView, ...]
    stacks: Mapping[int, StackView]

    def part(self, pool: str) -> "Fleet":
        """One pool, or without a name the portal's own workers."""
        if self._pools == {pool}:
            return self
        return Fleet(tuple(one for one in self.devices if one.pool == pool), self.stacks)

    @cached_property
    def _pools(self) -> set[str]:
        return {device.pool for device in self.devices}

    def opened(self) -> "Fleet":
        """As if every device were online, idle and open to all."""
        devices = (
            replace(one, usable=True, drained=False, reserved_for=None, blocked="")
            for one in self.devices
        )
        return Fleet(tuple(devices), self.stacks)

    @cached_property
    def enabled_devices(self) -> list[DeviceView]:
        return [device for device in self.devices if device.enabled]

    @cached_property
    def default_kind(self) -> str:
        """What `any` means. A GPU that is only offline still counts, so that work waits for it."""
        return "gpu" if any(device.kind == "gpu" for device in self.enabled_devices) else "cpu"


def engine_for(stack: StackView, device: DeviceView, wanted: str = "") -> str | None:
    usable = (name for name in device.engines if name in stack.engines)
    return next((name for name in usable if wanted in ("", name)), None)


def misfit(stack: StackView, device: DeviceView, engine: str = "") -> str | None:
    """Why the stack cannot run on the device, or None if it can."""
    if not stack.is_for(device.kind):
        return f"{stack.label} is for a {stack.device_kind.upper()}"
    if stack.machine not in ("", device.machine):
        return f"{stack.label} needs {stack.machine}, and {device.host} is {device.machine}"
    if not _within(device.capability, stack.min_capability, stack.max_capability):
        return (
            f"{stack.label} does not support the {device.model} "
            f"(compute capability {device.capability})"
        )
    if not _within(device.driver, stack.min_driver, ""):
        return (
            f"{stack.label} needs driver {stack.min_driver}, and {device.host} has {device.driver}"
        )
    if engine and engine not in stack.engines:
        return f"{stack.label} has no recipe for the {engine} engine"
    if device.pool and not engine_for(stack, device, engine):
        return f"A pool has no Docker, so {stack.label} cannot run in it"
    if not engine_for(stack, device, engine):
        return f"Docker does not answer on {device.host}, so {stack.label} cannot run in it"
    return None


def any_fits(stacks: Collection[StackView], devices: Collection[DeviceView]) -> bool:
    return any(not misfit(stack, device) for stack in stacks for device in devices)


def _within(value: str, lowest: str, highest: str) -> bool:
    """What the device does not report is not held against it."""
    if not value:
        return True
    return version(lowest) <= version(value) and (not highest or version(value) <= version(highest))
