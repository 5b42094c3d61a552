"""A result over its trials, and the change between two results. docs/methodology.md says why."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

CONFIDENCE = 0.95
AUTO_FEWEST, AUTO_MOST, AUTO_MARGIN = 3, 12, 0.02
FEWEST_FOR_AN_INTERVAL = 2
# A run's `repeats` is a number, or None for "auto", or this where the request left it out: "auto",
# except that no trial is added once the run has an interval and has taken `DEFAULT_SECONDS`.
DEFAULT_REPEATS = 0
DEFAULT_SECONDS = 180.0
# Trials of one hour cannot show how far a machine wanders between days, so this much is assumed.
BETWEEN_DAYS = 0.01


@dataclass(frozen=True)
class Estimate:
    mean: float
    trials: int
    spread: float | None = None  # the trials' standard deviation, as a share of the mean

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        mean = statistics.fmean(values)
        if (count := len(values)) == 1:
            return cls(mean, 1)
        return cls(mean, count, math.dist(values, [mean] * count) / math.sqrt(count - 1) / mean)

    @property
    def margin(self) -> float | None:
        """Half of the interval, as a share of the mean. One trial has none."""
        if self.spread is None:
            return None
        return _t(CONFIDENCE, self.trials - 1) * self.spread / math.sqrt(self.trials)


def precise(estimates: Iterable[Estimate]) -> bool:
    """Whether `repeats: auto` has what it aims at."""
    return all(one.trials >= AUTO_FEWEST and (one.margin or 0) <= AUTO_MARGIN for one in estimates)


@dataclass(frozen=True)
class Change:
    """In throughput, as shares of the reference: -0.1 is 10% less."""

    share: float
    low: float | None = None
    high: float | None = None

    @property
    def reach(self) -> float:
        """The largest change, either way, that the interval allows."""
        return max(abs(self.low or 0), abs(self.high or 0))

    @property
    def conclusion(self) -> str:
        if self.low is None or self.high is None:
            return "cannot tell"
        if self.low <= 0 <= self.high:
            return "no measurable difference"
        return "faster" if self.share > 0 else "slower"


def change(
    reference: Estimate,
    other: Estimate,
    *,
    interleaved: bool = False,
    confidence: float = CONFIDENCE,
) -> Change:
    """Welch's interval for the logarithm of the ratio.

    A single trial is taken to be as noisy as the other side's. Two single ones have no interval.
    """
    ratio = other.mean / reference.mean
    repeated = [(one.spread**2, one.trials) for one in (reference, other) if one.spread is not None]
    if not repeated:
        return Change(ratio - 1)
    lone = 2 - len(repeated)
    parts = [(square / trials + square * lone, trials - 1) for square, trials in repeated]
    variance = sum(part for part, _ in parts) + (0 if interleaved else 2 * BETWEEN_DAYS**2)
    unsure = sum(part**2 / freedom for part, freedom in parts)
    reach = _t(confidence, variance**2 / unsure if unsure else math.inf) * math.sqrt(variance)
    reach = min(reach, 50.0)  # two wild trials would overflow
    return Change(ratio - 1, ratio * math.exp(-reach) - 1, ratio * math.exp(reach) - 1)


def _t(confidence: float, freedom: float) -> float:
    from scipy.special import stdtrit  # slow to load, and a single trial never needs it

    return float(stdtrit(min(freedom, 1e6), (1 + confidence) / 2))
