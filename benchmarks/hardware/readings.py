"""What a device is, and what it reports. A value that the device lacks is None, never 0."""

from dataclasses import dataclass, field, fields
from typing import Protocol

from benchmarks.hardware.health import Health
from benchmarks.hardware.links import Links
from benchmarks.hardware.settings import Ranges


class DeviceLost(Exception):
    """The device no longer answers, or answers that it is broken."""


@dataclass(frozen=True)
class DeviceFacts:
    id: str
    kind: str
    index: int
    model: str
    memory_bytes: int | None
    capability: str = ""
    driver: str = ""
    problem: str = ""  # why it cannot take work
    ranges: Ranges = field(default_factory=Ranges)
    links: Links = field(default_factory=Links)
    health: Health | None = None  # when it was found


@dataclass(frozen=True)
class Reading:
    temperature_c: float | None = None
    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    power_w: float | None = None
    utilization_pct: float | None = None
    memory_bytes: int | None = None
    throttle_reasons: int | None = None  # NVML's raw bit mask
    energy_j: float | None = None  # a counter, so only differences mean anything


READING_FIELDS = tuple(one.name for one in fields(Reading))


@dataclass(frozen=True)
class CardProcess:
    pid: int
    graphics: bool  # as a desktop's are, whether or not it also has a compute context
    memory_bytes: int | None


class Sensor(Protocol):
    def read(self) -> Reading: ...

    def processes(self) -> list[CardProcess]:
        """Those on a card. A CPU has none of its own."""

    def use_by_process(self) -> dict[int, int] | None:
        """Each one's share of the card in percent, since the last call. None if it is not told."""

    def describe(self) -> dict[str, str | float | None]:
        """Settings that bear on a measurement, and how the readings are taken."""
