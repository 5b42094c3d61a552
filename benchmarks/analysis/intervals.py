"""A metric over a run's trials, with its interval. docs/topics/methodology.md gives the reasons."""

import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.metrics import COST, DEFAULT_THRESHOLD, Metric

CONFIDENCE = 0.95
AUTO_FEWEST, AUTO_MOST = 3, 12
AUTO_MARGIN = 0.02  # for a metric with the default threshold, and in proportion for others
FEWEST_FOR_AN_INTERVAL = 2
# A run's `repeats` is a number, or None for "auto", or this where the request left it out: "auto",
# except that no trial is added once the run has an interval and has taken `DEFAULT_SECONDS`.
DEFAULT_REPEATS = 0
DEFAULT_SECONDS = 180.0


@dataclass(frozen=True)
class Estimate:
    mean: float
    trials: int
    deviation: float | None = None  # the trials' standard deviation; one trial has none
    # A trial gave zero, or two gave opposite signs. A share of the mean then says little.
    touches_zero: bool = False

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        count, lowest, highest = len(values), min(values), max(values)
        mean = lowest if lowest == highest else statistics.fmean(values)
        deviation = math.dist(values, [mean] * count) / math.sqrt(count - 1) if count > 1 else None
        return cls(mean, count, deviation, lowest <= 0 <= highest)

    @property
    def half_width(self) -> float | None:
        """Half of the interval, in the metric's unit."""
        if self.deviation is None:
            return None
        return t_quantile(CONFIDENCE, self.trials - 1) * self.deviation / math.sqrt(self.trials)

    @property
    def spread(self) -> float | None:
        """The standard deviation, as a share of the mean."""
        return self._as_share(self.deviation)

    @property
    def margin(self) -> float | None:
        """Half of the interval, as a share of the mean."""
        return self._as_share(self.half_width)

    def _as_share(self, amount: float | None) -> float | None:
        return None if amount is None or self.touches_zero else amount / abs(self.mean)


@dataclass(frozen=True)
class MetricResult:
    metric: Metric
    estimate: Estimate

    @property
    def value(self) -> float:
        return self.estimate.mean

    @property
    def interval(self) -> tuple[float, float] | None:
        if (half_width := self.estimate.half_width) is None:
            return None
        metric = self.metric
        is_amount = metric.is_speed or metric.unit in ("ms", "tokens/J") or metric.name == COST
        is_positive = self.value > 0 and not self.estimate.touches_zero
        has_floor = metric.phase or (is_amount and is_positive)
        lowest_possible = 0.0 if has_floor else -math.inf
        return max(self.value - half_width, lowest_possible), self.value + half_width

    @property
    def is_precise(self) -> bool:
        """Whether it has what `repeats: auto` aims at."""
        wanted = AUTO_MARGIN * self.metric.threshold / DEFAULT_THRESHOLD
        return self.estimate.trials >= AUTO_FEWEST and (self.estimate.margin or 0) <= wanted


Results = Mapping[str, MetricResult]  # by the metric's name, with the headline first


def are_precise(results: Results) -> bool:
    return all(one.is_precise for one in results.values())


def in_common(reference: Results, other: Results) -> Iterable[tuple[Metric, Estimate, Estimate]]:
    """The metrics that both have in one unit, as `other` declares them, with both estimates."""
    for name, result in other.items():
        if name in reference and reference[name].metric.unit == result.metric.unit:
            yield result.metric, reference[name].estimate, result.estimate


def t_quantile(confidence: float, freedom: float) -> float:
    from scipy.special import stdtrit  # slow to load, and a single trial never needs it

    return float(stdtrit(min(freedom, 1e6), (1 + confidence) / 2))
