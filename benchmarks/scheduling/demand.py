"""What a run will accept, and the ways in which the fleet can meet that."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from pydantic import TypeAdapter

from benchmarks.hardware.settings import Setting
from benchmarks.scheduling.abilities import device_objection
from benchmarks.scheduling.clocks import setting_objection
from benchmarks.scheduling.fleet import DeviceView, Fleet, StackView, engine_for, misfit


@dataclass(frozen=True)
class Demand:
    """Blank or empty accepts anything."""

    stacks: tuple[int, ...]  # the preferred one first
    kind: str = ""  # blank is the fleet's default kind
    models: tuple[str, ...] = ()
    device: str = ""
    hosts: tuple[str, ...] = ()
    engine: str = ""
    memory_bytes: int = 0
    precision: str = "fp32"
    setting: Setting = field(default_factory=Setting)
    eco: bool = False
    exclusive: bool = False  # it takes the whole host
    pool: str | None = None  # blank is the portal's own workers
    shares_model: bool = False  # the request's first run to start chooses the model for all
    shares_host: bool = False  # and the first on each model chooses the host

    @classmethod
    def from_json(cls, data: object) -> "Demand":
        return _READER.validate_python(data)

    @property
    def plain(self) -> "Demand":
        """Without what it asks of a device's abilities."""
        return replace(self, precision="fp32", setting=Setting(), eco=False)

    def devices(self, fleet: Fleet) -> list[DeviceView]:
        fleet = fleet if self.pool is None else fleet.part(self.pool)
        kind = self.kind or fleet.default_kind
        return [
            device
            for device in fleet.enabled_devices
            if device.kind == kind
            and (not self.models or device.model in self.models)
            and self.device in ("", device.id)
            and (not self.hosts or device.host in self.hosts)
            and self.memory_bytes <= device.host_memory_bytes
            and not device_objection(device, self.precision)
            and not setting_objection(device, self.setting, self.eco)
        ]


_READER = TypeAdapter(Demand)


class InstallKey(NamedTuple):
    stack_id: int
    host_id: int
    engine: str


@dataclass(frozen=True)
class Option:
    device: DeviceView
    stack_id: int
    engine: str

    @cached_property
    def install(self) -> InstallKey:
        return InstallKey(self.stack_id, self.device.host_id, self.engine)


def options(demand: Demand, fleet: Fleet) -> list[Option]:
    """Each device that will do, with the most preferred stack that fits it."""
    stacks = [fleet.stacks[stack_id] for stack_id in demand.stacks if stack_id in fleet.stacks]
    found, fits = [], dict[Hashable, StackView | None]()
    for device in demand.devices(fleet):
        sort = (device.machine, device.capability, device.driver, device.engines)
        if sort not in fits:
            fits[sort] = next((s for s in stacks if not misfit(s, device, demand.engine)), None)
        if (stack := fits[sort]) and (engine := engine_for(stack, device, demand.engine)):
            found.append(Option(device, stack.id, engine))
    return found
