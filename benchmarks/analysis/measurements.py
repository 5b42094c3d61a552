"""What the runner saw while a trial was timed. The values of its metrics are kept beside this."""

import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from benchmarks.analysis.conditions import Conditions, Window

OWN_METRICS = "the workload itself"  # the method of one that times no steps
RANK_STEP = "rank_step_s"  # the part that has each rank's own time for a step, without waiting
WRONG_RESULTS = "wrong_results"  # the part that counts each card's wrong products


class Recognition(StrEnum):
    """How the workload was told from the other processes on its card."""

    BY_PID = "by_pid"
    PRESUMED = "presumed"
    UNSEEN = "unseen"


@dataclass(frozen=True)
class OtherProcess:
    pid: int
    name: str = ""
    spans: list[Window] = field(default_factory=list)  # when it worked beside the workload
    watched: bool = True  # whether the driver would have shown it working


@dataclass(frozen=True)
class TimedPhase:
    """Each figure is None where the workload or the device does not tell it."""

    windows: list[Window]
    median_s: float | None = None  # of its single steps; see `StepFigures`
    p95_s: float | None = None
    variation: float | None = None
    drift: float | None = None
    utilization_pct: float | None = None
    energy_j: float | None = None
    mean_power_w: float | None = None
    per_joule: float | None = None


@dataclass(frozen=True)
class Part:
    """A metric broken down by card, by pair of cards or by size of message."""

    metric: str
    value: float
    gpu: int | None = None  # a position in the allocation, which is also a rank
    peer: int | None = None
    size_bytes: int | None = None


@dataclass(frozen=True)
class SlowestRank:
    rank: int  # its card has this position in the allocation
    step_s: float
    lag: float  # how much longer its step takes than the median of the others', as a share


@dataclass(frozen=True)
class Measurement:
    method: str
    items_per_step: float  # of all its cards together
    steps: Mapping[str, int]  # by timed phase; empty for a workload that only reports metrics
    timed_s: float | None  # an imported log may not say
    warmup_steps: Mapping[str, int] = field(default_factory=dict)
    unsettled: bool = False
    energy_j: float | None = None
    mean_power_w: float | None = None
    energy_method: str = ""
    integrated_energy_j: float | None = None
    phases: Mapping[str, TimedPhase] = field(default_factory=dict)
    conditions: Conditions = field(default_factory=Conditions)
    foreign: list[OtherProcess] = field(default_factory=list)
    residents: list[OtherProcess] = field(default_factory=list)  # a desktop's idle processes
    recognition: Recognition = Recognition.UNSEEN
    batch_size: int | None = None  # for each card
    others_cpu_share: float | None = None  # of the host's CPU time, what other work took
    undeclared_metrics: Mapping[str, float] = field(default_factory=dict)
    repeated_metrics: list[str] = field(default_factory=list)  # the last value of each counts
    parts: list[Part] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # the workload's own
    doubts: Mapping[str, str] = field(default_factory=dict)  # likewise, by their reasons
    # Of a trial on several cards: what each saw. Energy and power above are their sums, and the
    # other readings are the first card's.
    by_device: Mapping[str, "Measurement"] = field(default_factory=dict)

    @property
    def windows(self) -> list[Window]:
        return [window for phase in self.phases.values() for window in phase.windows]

    @property
    def slowest_rank(self) -> SlowestRank | None:
        """None unless several ranks reported their own step times."""
        own_s = {
            part.gpu: part.value
            for part in self.parts
            if part.metric == RANK_STEP and part.gpu is not None and part.value > 0
        }
        if len(own_s) < 2:
            return None
        rank = max(own_s, key=own_s.__getitem__)
        step_s = own_s.pop(rank)
        return SlowestRank(rank, step_s, step_s / statistics.median(own_s.values()) - 1)


def total(parts: Iterable[float | None]) -> float | None:
    """The sum, or None if a part is missing: the sum of some cards is not the sum of all."""
    listed = list(parts)
    return None if None in listed else sum(filter(None, listed))


def added_up(by_device: Mapping[str, Measurement]) -> Measurement:
    first, *others = cards = list(by_device.values())
    if not others:
        return first
    phases = {}
    for name, phase in first.phases.items():
        joules = total(card.phases[name].energy_j for card in cards)
        items = first.steps.get(name, 0) * first.items_per_step
        phases[name] = replace(
            phase,
            energy_j=joules,
            mean_power_w=total(card.phases[name].mean_power_w for card in cards),
            per_joule=items / joules if items and joules else None,
        )
    return replace(
        first,
        energy_j=total(card.energy_j for card in cards),
        mean_power_w=total(card.mean_power_w for card in cards),
        integrated_energy_j=total(card.integrated_energy_j for card in cards),
        phases=phases,
        by_device=by_device,
    )
