"""What a run will accept, and the ways in which the fleet can meet that."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from pydantic import TypeAdapter

from benchmarks.hardware.settings import Setting
from benchmarks.scheduling.abilities import device_objection
from benchmarks.scheduling.card_sets import with_enough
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
    gpus: int = 1  # on a CPU, its ranks
    further_devices: tuple[str, ...] = ()  # with `device`, its exact cards in their order
    sweep_gpus: int = 0  # the most that a run with which it shares its host asks for
    assets: tuple[str, ...] = ()  # the keys of its models and data sets
    model_bytes: int = 0  # what those take of its devices' memory, in all
    commit: int = 0  # the id of a project's commit

    def __hash__(self) -> int:
        """Demands are looked up several times for each run of a sweep. These tell most apart."""
        return hash((self.models, self.hosts, self.device, self.gpus, self.setting, self.commit))

    @classmethod
    def from_json(cls, data: object) -> "Demand":
        return _READER.validate_python(data)

    @property
    def plain(self) -> "Demand":
        """Without what it asks of a device's abilities."""
        return replace(self, precision="fp32", setting=Setting(), eco=False)

    @property
    def cards(self) -> int:
        """What it counts for in caps, shares and turns. Ranks on a CPU count as one."""
        return 1 if self.kind == "cpu" else self.gpus

    @property
    def exact_devices(self) -> tuple[str, ...]:
        return (self.device, *self.further_devices) if self.device else ()

    def devices_taken(self, device: DeviceView) -> int:
        """How many devices like this one it runs on. A pool's slot stands for all of its cards."""
        return self.gpus if device.kind == "gpu" and not device.pool else 1

    def room_on(self, device: DeviceView) -> float:
        """The bytes that its models may take, on devices like this one."""
        if device.kind == "cpu":
            return self.memory_bytes or device.host_memory_bytes
        return (device.memory_bytes or math.inf) * self.gpus

    def devices(self, fleet: Fleet) -> list[DeviceView]:
        """Each that can be one of its devices."""
        fleet = fleet if self.pool is None else fleet.part(self.pool)
        kind, exact = self.kind or fleet.default_kind, self.exact_devices
        models, is_plain = self.models, self == self.plain
        found = [
            device
            for device in fleet.enabled_devices
            if (not models or device.model in models)
            and device.kind == kind
            and (not exact or device.id in exact)
            and (not self.hosts or device.host in self.hosts)
            and self.memory_bytes <= device.host_memory_bytes
            and (not self.model_bytes or self.model_bytes <= self.room_on(device))
            and (is_plain or not device_objection(device, self.precision))
            and (is_plain or not setting_objection(device, self.setting, self.eco))
        ]
        return with_enough(found, self.gpus) if self.gpus > 1 and kind == "gpu" else found


_READER = TypeAdapter(Demand)


class InstallKey(NamedTuple):
    stack_id: int
    host_id: int
    engine: str


class CheckoutKey(NamedTuple):
    commit: int
    install: InstallKey


class CopyKey(NamedTuple):
    asset: str
    host_id: int


class Option(NamedTuple):
    device: DeviceView
    install: InstallKey

    @property
    def stack_id(self) -> int:
        return self.install.stack_id

    @property
    def engine(self) -> str:
        return self.install.engine


def options(demand: Demand, fleet: Fleet) -> list[Option]:
    """Each device that will do, with the most preferred stack that fits it."""
    stacks = [fleet.stacks[stack_id] for stack_id in demand.stacks if stack_id in fleet.stacks]
    found: list[Option] = []
    fits: dict[Hashable, tuple[int, str] | None] = {}
    for (host_id, build), alike in groupby(demand.devices(fleet), attrgetter("host_id", "build")):
        devices = list(alike)
        if build not in fits:
            fits[build] = _first_fit(stacks, devices[0], demand.engine)
        if fit := fits[build]:
            install = InstallKey(fit[0], host_id, fit[1])
            found += [Option(device, install) for device in devices]
    return found


def _first_fit(stacks: list[StackView], device: DeviceView, engine: str) -> tuple[int, str] | None:
    stack = next((one for one in stacks if not misfit(one, device, engine)), None)
    chosen = stack and engine_for(stack, device, engine)
    return (stack.id, chosen) if stack and chosen else None


def complete(demand: Demand, some: list[Option]) -> list[Option]:
    """Those of `some` that have, among `some`, enough others beside them to make up a run."""
    if not some or demand.devices_taken(some[0].device) == 1:
        return some
    return _on(with_enough([option.device for option in some], demand.gpus), some)


def for_its_sweep(demand: Demand, found: list[Option]) -> list[Option]:
    """Those on the hosts that can take the largest run of its sweep too, while any host can."""
    if demand.sweep_gpus <= demand.gpus:
        return found
    devices = [option.device for option in found]
    sound = with_enough([one for one in devices if not one.quarantined], demand.sweep_gpus)
    return _on(sound or with_enough(devices, demand.sweep_gpus) or devices, found)


def _on(devices: list[DeviceView], found: list[Option]) -> list[Option]:
    places = {(device.host, device.model) for device in devices}
    return [option for option in found if (option.device.host, option.device.model) in places]
