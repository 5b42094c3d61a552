"""The change in a metric between two results, with its interval."""

import math
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.analysis.intervals import CONFIDENCE, Estimate, t_quantile
from benchmarks.metrics import Metric

# Trials of one hour cannot show how far a machine wanders between days, so this much is assumed.
BETWEEN_DAYS = 0.01
_AS_GOOD_AS_ZERO = 1e-200  # a share of less could be infinite, which JSON cannot hold
_WIDEST_LOGARITHM = 50.0  # two wild trials would overflow


class Conclusion(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    FASTER = "faster"  # these two take the place of the first two for a rate
    SLOWER = "slower"
    SAME = "no measurable difference"
    UNKNOWN = "cannot tell"

    @property
    def is_gain(self) -> bool:
        return self in (Conclusion.BETTER, Conclusion.FASTER)

    @property
    def is_loss(self) -> bool:
        return self in (Conclusion.WORSE, Conclusion.SLOWER)


@dataclass(frozen=True)
class Change:
    """`change`, `low` and `high` are shares of the reference's size: -0.1 is 10% less.

    They are null where the reference is zero. `difference` and its interval are in the unit.
    """

    metric: str
    unit: str
    conclusion: Conclusion
    difference: float
    difference_interval: tuple[float, float] | None
    change: float | None
    low: float | None
    high: float | None


def change_in(
    metric: Metric,
    reference: Estimate,
    other: Estimate,
    *,
    interleaved: bool = False,
    confidence: float = CONFIDENCE,
) -> Change:
    difference = other.mean - reference.mean
    size = abs(reference.mean) if abs(reference.mean) > _AS_GOOD_AS_ZERO else 0
    interval = _interval(reference, other, 0 if interleaved else BETWEEN_DAYS, confidence)
    return Change(
        metric=metric.name,
        unit=metric.unit,
        conclusion=_conclusion(metric, difference, interval),
        difference=difference,
        difference_interval=interval,
        change=difference / size if size else None,
        low=interval[0] / size if interval and size else None,
        high=interval[1] / size if interval and size else None,
    )


def _interval(
    reference: Estimate, other: Estimate, wander: float, confidence: float
) -> tuple[float, float] | None:
    """The interval of the difference. Two single trials have none.

    Noise usually grows with the value, so it is Welch's interval for the logarithm of the ratio.
    Where zero or opposite signs leave no such ratio, it is Welch's for the difference itself.
    """
    repeated = [one for one in (reference, other) if one.deviation is not None]
    if not repeated:
        return None
    if reference.touches_zero or other.touches_zero or reference.mean * other.mean <= 0:
        noise = [(one.deviation or 0, one.trials) for one in repeated]
        reach = _welch(noise, wander * max(abs(reference.mean), abs(other.mean)), confidence)
        ends = [other.mean - reach, other.mean + reach]
    else:
        noise = [(one.spread or 0, one.trials) for one in repeated]
        reach = min(_welch(noise, wander, confidence), _WIDEST_LOGARITHM)
        ends = [other.mean * math.exp(-reach), other.mean * math.exp(reach)]
    return min(ends) - reference.mean, max(ends) - reference.mean


def _welch(noise: list[tuple[float, int]], wander: float, confidence: float) -> float:
    """Half of the interval, from the standard deviation and the trials of each side that has both.

    A single trial is taken to be as noisy as the other side's.
    """
    single_sides = 2 - len(noise)
    parts = [(deviation**2 * (1 / count + single_sides), count - 1) for deviation, count in noise]
    variance = sum(part for part, _ in parts) + 2 * wander**2
    unsure = sum(part**2 / freedom for part, freedom in parts)
    return t_quantile(confidence, variance**2 / unsure if unsure else math.inf) * math.sqrt(
        variance
    )


def _conclusion(
    metric: Metric, difference: float, interval: tuple[float, float] | None
) -> Conclusion:
    if interval is None:
        return Conclusion.UNKNOWN
    if interval[0] <= 0 <= interval[1]:
        return Conclusion.SAME
    if metric.better.sign * difference > 0:
        return Conclusion.FASTER if metric.is_speed else Conclusion.BETTER
    return Conclusion.SLOWER if metric.is_speed else Conclusion.WORSE
