"""A card's identity and error counters, and what happened to them during a trial.

What a card or its driver does not report is None, never 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.hardware import xids


class Counter(StrEnum):
    """The counters of `Health` that should stand still. Each value is the name of a field."""

    noun: str

    def __new__(cls, value: str, noun: str = "") -> "Counter":
        counter = str.__new__(cls, value)
        counter._value_, counter.noun = value, noun
        return counter

    ECC_CORRECTED = "ecc_corrected", "corrected ECC error"
    ECC_UNCORRECTED = "ecc_uncorrected", "uncorrected ECC error"
    REMAPPED_ROWS = "remapped_rows", "remapped row"
    RETIRED_PAGES = "retired_pages", "retired page"
    PCIE_REPLAYS = "pcie_replays", "PCIe replay"
    NVLINK_ERRORS = "nvlink_errors", "NVLink error"

    def counted(self, count: int) -> str:
        return f"{count:,} {self.noun}" if count == 1 else f"{count:,} {self.noun}s"


@dataclass(frozen=True)
class PcieLink:
    generation: int
    width: int

    def __str__(self) -> str:
        return f"Gen {self.generation} x{self.width}"


@dataclass(frozen=True)
class Health:
    """One card at one moment."""

    serial: str | None = None
    vbios: str | None = None
    pci_address: str | None = None
    memory_bus_bits: int | None = None
    top_memory_clock_mhz: int | None = None
    power_limit_w: int | None = None  # the one in force
    default_power_limit_w: int | None = None
    ecc_corrected: int | None = None  # since the driver was loaded
    ecc_uncorrected: int | None = None
    lifetime_ecc_corrected: int | None = None
    lifetime_ecc_uncorrected: int | None = None
    remapped_rows: int | None = None  # from Ampere on
    retired_pages: int | None = None  # before Ampere
    repair_pending: bool | None = None  # a row or a page is replaced at the card's next reset
    remap_failed: bool | None = None
    pcie_replays: int | None = None
    pcie_most: PcieLink | None = None  # the best link that the card and its slot allow
    pcie_card_generation: int | None = None  # the newest that the card itself knows
    nvlinks_up: int | None = None
    dead_nvlinks: tuple[int, ...] = ()  # the numbers of links that are wired, and down
    nvlink_errors: int | None = None

    def count(self, counter: Counter) -> int | None:
        value: int | None = getattr(self, counter)
        return value

    @property
    def memory_gb_s(self) -> float | None:
        """The most that its memory can carry: two transfers a clock, over the whole bus."""
        if not (self.top_memory_clock_mhz and self.memory_bus_bits):
            return None
        return 2 * self.top_memory_clock_mhz * self.memory_bus_bits / 8 / 1000

    @property
    def faults(self) -> list[str]:
        """What is wrong with the card as it stands, each as a phrase."""
        found = []
        if self.dead_nvlinks:
            numbers = ", ".join(map(str, self.dead_nvlinks))
            several = len(self.dead_nvlinks) > 1
            found.append(f"NVLinks {numbers} are down" if several else f"NVLink {numbers} is down")
        if self.ecc_uncorrected:
            errors = Counter.ECC_UNCORRECTED.counted(self.ecc_uncorrected)
            found.append(f"{errors} since the driver was loaded")
        if self.remap_failed:
            found.append("a row of its memory could not be remapped")
        if self.repair_pending:
            found.append("a repair of its memory waits for a reset")
        return found


@dataclass(frozen=True)
class TrialHealth:
    """One card during one trial."""

    before: Health
    after: Health | None = None  # None if the card no longer answered
    pcie_under_load: PcieLink | None = None  # None if the card was never seen busy
    xids: Mapping[int, int] | None = None  # how often each code came; None if not watched

    @property
    def latest(self) -> Health:
        return self.after or self.before

    @property
    def rose(self) -> dict[Counter, int]:
        """By how much each counter rose. One that fell was reset, and is left out."""
        pairs = {one: (self.before.count(one), self.latest.count(one)) for one in Counter}
        return {
            counter: after - before
            for counter, (before, after) in pairs.items()
            if before is not None and after is not None and after > before
        }

    @property
    def card_xids(self) -> list[int]:
        """The Xid events that a workload's own mistake does not explain."""
        return sorted(code for code in self.xids or () if xids.blames_the_card(code))

    @property
    def nvlinks_lost(self) -> int:
        before, after = self.before.nvlinks_up, self.latest.nvlinks_up
        return 0 if before is None or after is None else max(before - after, 0)

    @property
    def incidents(self) -> list[str]:
        """What went wrong with the card during the trial, each as a phrase."""
        found = [counter.counted(rise) for counter, rise in self.rose.items()]
        found += [xids.describe(code) for code in self.card_xids]
        if lost := self.nvlinks_lost:
            found.append(f"{lost} of {self.before.nvlinks_up} NVLinks going down")
        return found

    @property
    def pcie_shortfall(self) -> str:
        """Such as "PCIe x8 of x16". Blank if the link was at its best, or not seen under load."""
        seen, most = self.pcie_under_load, self.before.pcie_most
        if not (seen and most):
            return ""
        short = []
        if seen.generation < most.generation:
            short.append(f"Gen {seen.generation} of Gen {most.generation}")
        if seen.width < most.width:
            short.append(f"x{seen.width} of x{most.width}")
        return f"PCIe {' and '.join(short)}" if short else ""

    @property
    def faults(self) -> list[str]:
        """What is wrong with the card or its links, whether or not it began in this trial."""
        return [*filter(None, [self.pcie_shortfall]), *self.latest.faults]
