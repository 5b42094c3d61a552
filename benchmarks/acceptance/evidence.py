"""What an acceptance runs, and what it saw. Cards are named by their ids."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from benchmarks.hardware.health import TrialHealth
from benchmarks.hardware.links import Links

GEMM, MEMORY, LAUNCH = "gemm", "memory_bandwidth", "launch_latency"
ALL_REDUCE, BURN_IN = "all_reduce", "burn_in"
TRIALS_OF_A_RETEST = 2


class Level(StrEnum):
    QUICK = "quick"
    STANDARD = "standard"
    LONG = "long"


@dataclass(frozen=True)
class Card:
    """A card as it was when the acceptance began. On a host without one, the CPU."""

    id: str
    index: int
    model: str
    precisions: tuple[str, ...]  # those that it has; the one that it is bought for is first
    is_gpu: bool = True
    links: Links = field(default_factory=Links)
    problem: str = ""  # why it cannot take work

    def __str__(self) -> str:
        return f"GPU {self.index}" if self.is_gpu else "CPU"


@dataclass(frozen=True)
class Task:
    """One run of a hardware workload."""

    workload: str
    cards: tuple[str, ...]
    seconds: float
    precision: str = ""
    repeats: int = 1
    is_retest: bool = False

    @property
    def retest(self) -> "Task":
        return replace(self, repeats=TRIALS_OF_A_RETEST, is_retest=True)

    def on(self, *cards: str) -> "Task":
        return replace(self, cards=cards)

    def without(self, cards: Collection[str]) -> "Task":
        return self.on(*(one for one in self.cards if one not in cards))

    def can_do_without(self, cards: Collection[str]) -> bool:
        fewest = min(len(self.cards), 2) if self.workload == ALL_REDUCE else 1
        return len(self.without(cards).cards) >= fewest


@dataclass(frozen=True)
class Check:
    """What is measured. Two figures of one check can be compared."""

    metric: str
    precision: str = ""
    load_s: float = 0  # of a burn-in, in which a card slows as it heats


@dataclass(frozen=True)
class Figure:
    check: Check
    cards: tuple[str, ...]  # one card, or those that a copy or a collective was between; sorted
    value: float


@dataclass(frozen=True)
class Condition:
    """One card during one trial. Temperature, clock and power are means over the timed part."""

    temperature_c: float | None = None
    highest_temperature_c: float | None = None
    clock_mhz: float | None = None
    power_w: float | None = None
    slowdowns: tuple[str, ...] = ()  # "thermal" and "hardware"
    wrong_results: int = 0
    health: TrialHealth | None = None


@dataclass(frozen=True)
class Observation:
    """One trial of a task, or a run that ended without any."""

    run_id: int | None  # None if the run could not be submitted
    task: Task
    figures: tuple[Figure, ...] = ()
    conditions: Mapping[str, Condition] = field(default_factory=dict)
    setup: str = ""  # its stack, driver and power limit
    disturbed: bool = False  # by somebody else's work
    reason: str = ""  # why it failed
    detail: str = ""
    at_fault: tuple[str, ...] = ()


@dataclass(frozen=True)
class EarlierFigure:
    """From an earlier acceptance in the lab, which did not fail the card for it."""

    figure: Figure
    model: str
    setup: str
    on_this_host: bool
    doubted: bool = False


def joint(first: Card, second: Card) -> str:
    """What joins two cards."""
    own, other = first.links, second.links
    if direct := own.direct_nvlinks.count(second.id):
        return f"{direct} NVLinks" if direct > 1 else "one NVLink"
    if second.id in own.nvlink_peers:
        return "NVSwitch"
    if own.pcie_switch and own.pcie_switch == other.pcie_switch:
        return "one PCIe switch"
    return "PCIe" if own.numa_node == other.numa_node else "PCIe, across NUMA nodes"
