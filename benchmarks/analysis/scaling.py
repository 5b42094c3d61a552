"""How well a rate grows with the number of GPUs."""

from dataclasses import dataclass

from benchmarks.analysis.changes import change_in
from benchmarks.analysis.intervals import MetricResult


@dataclass(frozen=True)
class Efficiency:
    ideal: float  # the reference's rate for each GPU, times this many GPUs
    share: float  # of that, what was reached
    interval: tuple[float, float] | None  # two single trials have none


def efficiency(
    reference: MetricResult, reference_gpus: int, result: MetricResult, gpus: int
) -> Efficiency:
    """Both rates must be above zero. The interval is that of their ratio, as in a comparison."""
    growth = gpus / reference_gpus
    ideal = reference.value * growth
    change = change_in(result.metric, reference.estimate, result.estimate)
    interval = None
    if change.low is not None and change.high is not None:
        interval = ((1 + change.low) / growth, (1 + change.high) / growth)
    return Efficiency(ideal, result.value / ideal, interval)
