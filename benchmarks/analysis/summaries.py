"""The means over a run's trials of what was seen while they were timed."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from benchmarks.analysis.counted_trials import MeasuredTrial
from benchmarks.analysis.intervals import MetricResult, Results
from benchmarks.analysis.measurements import TimedPhase
from benchmarks.metrics import THROUGHPUT_OF

# As the metadata of a field, it tells pydantic to leave that field out of JSON while it is None.
ABSENT_IF_NONE = {"exclude_if": lambda value: value is None}


@dataclass(frozen=True)
class PhaseSummary:
    """`spread` is the standard deviation over the trials and `margin` half of the 95% interval,
    both as shares of the throughput."""

    throughput: float
    spread: float | None
    margin: float | None
    low: float | None
    high: float | None
    median_s: float | None
    p95_s: float | None
    energy_j: float | None
    mean_power_w: float | None
    per_joule: float | None


@dataclass(frozen=True)
class Summary:
    """A figure that any trial lacks is null. `lead_s` is from a trial's start until it is timed,
    and `step_s` is what one more iteration would add to it."""

    trials: int = 0
    method: str = ""
    timed_s: float | None = None
    lead_s: float = 0
    step_s: float = 0
    energy_j: float | None = None
    mean_power_w: float | None = None
    energy_method: str = ""
    clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    temperature_c: float | None = None
    forward: PhaseSummary | None = field(default=None, metadata=ABSENT_IF_NONE)
    training: PhaseSummary | None = field(default=None, metadata=ABSENT_IF_NONE)

    def phase(self, name: str | None) -> PhaseSummary | None:
        return {"forward": self.forward, "training": self.training}.get(name or "")

    def per_joule(self, result: MetricResult) -> float | None:
        """For a rate, what it counts for each joule: by its own phase's energy, if it has one."""
        if self.step_s and (phase := self.phase(result.metric.phase)):
            return phase.per_joule
        if result.metric.is_speed and self.mean_power_w and result.value > 0:
            return result.value / self.mean_power_w
        return None

    def joules_for(self, result: MetricResult) -> float | None:
        """For a rate, the energy of each item that it counts. Otherwise that of a whole trial."""
        if not result.metric.is_speed:
            return self.energy_j
        per_joule = self.per_joule(result)
        return 1 / per_joule if per_joule else None


def summarise(counted: Sequence[MeasuredTrial], results: Results) -> Summary:
    measured = [trial.measurement for trial in counted]
    phases = {
        phase: _of_phase(results[name], [one.phases.get(phase) for one in measured])
        for phase, name in THROUGHPUT_OF.items()
        if name in results
    }
    return Summary(
        trials=len(counted),
        method=measured[0].method,
        timed_s=_mean(one.timed_s for one in measured),
        lead_s=statistics.fmean(min(one.windows, default=(0, 0))[0] for one in measured),
        step_s=statistics.fmean(map(_step_s, counted)),
        energy_j=_mean(one.energy_j for one in measured),
        mean_power_w=_mean(one.mean_power_w for one in measured),
        energy_method=" and ".join(sorted({one.energy_method for one in measured} - {""})),
        clock_mhz=_mean(one.conditions.clock_mhz for one in measured),
        memory_clock_mhz=_mean(one.conditions.memory_clock_mhz for one in measured),
        temperature_c=_mean(one.conditions.temperature_c for one in measured),
        **phases,
    )


def _of_phase(result: MetricResult, timed: list[TimedPhase | None]) -> PhaseSummary:
    """Caffe times both throughputs in one phase, so the forward one has none of its own."""
    low, high = result.interval or (None, None)
    means = {
        name: _mean(getattr(phase, name, None) for phase in timed)
        for name in ("median_s", "p95_s", "energy_j", "mean_power_w", "per_joule")
    }
    estimate = result.estimate
    return PhaseSummary(estimate.mean, estimate.spread, estimate.margin, low, high, **means)


def _step_s(trial: MeasuredTrial) -> float:
    rates = (trial.metrics.get(THROUGHPUT_OF[phase]) for phase in trial.measurement.steps)
    return sum(trial.measurement.items_per_step / rate for rate in rates if rate)


def _mean(values: Iterable[float | None]) -> float | None:
    listed = list(values)
    known = [value for value in listed if value is not None]
    return statistics.fmean(known) if len(known) == len(listed) else None
