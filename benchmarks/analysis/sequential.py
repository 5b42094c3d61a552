"""Whether one commit is worse than another, from trials that took turns on one card.

The test is looked at after every pair of trials. An ordinary t interval would then be wrong far
more often than it says, so this uses a confidence sequence, which holds at all looks at once.
docs/topics/gating-commits.md gives the rule and its measured error rates.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.analysis.intervals import CONFIDENCE
from benchmarks.metrics import Metric

FEWEST_PAIRS, MOST_PAIRS = 3, 100
FALSE_ALARMS = 0.01  # of a whole gate, shared among its metrics
# A loss within this share of the limit, on either side of it, may be decided either way. Without
# such a zone, a loss just at the limit would never be decided.
_ZONE = 0.5
# A count, or a figure of few digits, can repeat by chance, and then seems to have no noise.
_FEWEST_WITHOUT_NOISE = 5
# Tunes the sequence for changes of about three standard deviations. Any value keeps it valid.
_PRIOR_PRECISION = 0.1
_AS_GOOD_AS_ZERO = 1e-200


class Decision(StrEnum):
    REGRESSION = "regression"
    UNDECIDED = "undecided"
    STEADY = "steady"
    IMPROVEMENT = "improvement"


@dataclass(frozen=True)
class PairedChange:
    """A metric's means before and after, and the interval of their difference, in its unit."""

    metric: Metric
    decision: Decision
    pairs: int
    before: float
    after: float
    difference_interval: tuple[float, float] | None

    @property
    def loss(self) -> float:
        return self.metric.better.sign * (self.before - self.after)

    @property
    def change(self) -> float | None:
        """As a share of `before`: -0.1 is 10% less. None if that is zero."""
        return self._as_share(self.after - self.before)

    @property
    def interval(self) -> tuple[float, float] | None:
        low, high = map(self._as_share, self.difference_interval or (None, None))
        return None if low is None or high is None else (low, high)

    @property
    def severity(self) -> float:
        """Its loss, in thresholds."""
        if self.change is None:
            return math.copysign(math.inf, self.loss) if self.loss else 0
        return -self.metric.better.sign * self.change / self.metric.threshold

    def _as_share(self, amount: float | None) -> float | None:
        if amount is None or abs(self.before) < _AS_GOOD_AS_ZERO:
            return None
        return amount / abs(self.before)


@dataclass(frozen=True)
class StoppingRule:
    """When two runs that take turns have had enough trials."""

    seconds: float  # that the trials of each such pair of runs may take
    tests: int = 1  # the metrics of all the request's pairs of runs
    fewest_pairs: int = 0  # even if it is decided with fewer
    metric: str = ""  # the only one that counts; blank for all
    share_of_threshold: float = 1.0  # the loss that is a regression
    limit: float | None = None  # the same in the metric's unit, in place of that share
    stops_at_a_regression: bool = False  # without waiting for the other metrics
    profiles: bool = True  # both runs, after a regression

    def test(self, metric: Metric, pairs: Sequence[tuple[float, float]]) -> PairedChange:
        """`pairs` has at least one value before, each with the value after that followed it."""
        before, after = (statistics.fmean(side) for side in zip(*pairs, strict=True))
        differences = [second - first for first, second in pairs]
        limit = self.limit
        if limit is None:
            limit = self.share_of_threshold * metric.threshold * abs(before)
        mean, reach = statistics.fmean(differences), radius(differences, 1 - CONFIDENCE)
        strict_reach = radius(differences, FALSE_ALARMS / self.tests)
        decision = _decision(-metric.better.sign * mean, limit, reach, strict_reach)
        interval = (mean - reach, mean + reach) if math.isfinite(reach) else None
        return PairedChange(metric, decision, len(pairs), before, after, interval)

    def is_met(self, changes: Sequence[PairedChange]) -> bool:
        if all(one.pairs < self.fewest_pairs for one in changes):
            return False
        decisions = {one.decision for one in changes}
        if self.stops_at_a_regression and Decision.REGRESSION in decisions:
            return True
        return Decision.UNDECIDED not in decisions


def _decision(loss: float, limit: float, reach: float, strict_reach: float) -> Decision:
    """Any one metric can fail a gate, so a regression needs the stricter interval. All must pass
    for the gate to pass, so a pass does not."""
    if loss >= limit and loss - strict_reach > (1 - _ZONE) * limit:
        return Decision.REGRESSION
    if loss <= limit and loss + reach <= (1 + _ZONE) * limit:
        is_gain = -loss >= limit and loss + strict_reach < 0
        return Decision.IMPROVEMENT if is_gain else Decision.STEADY
    return Decision.UNDECIDED


def radius(values: Sequence[float], alpha: float) -> float:
    """Half of an interval for the mean of normal values whose variance is unknown. The chance that
    it ever misses the mean, however often it is worked out as values come, is at most `alpha`.

    It holds every mean for which the Bayes factor of the t-test, with a normal prior on the effect
    size, is below 1 / alpha. That factor is a martingale, so Ville's inequality bounds it.
    """
    count = len(values)
    if count < (_FEWEST_WITHOUT_NOISE if min(values) == max(values) else FEWEST_PAIRS):
        return math.inf
    weight = count + _PRIOR_PRECISION
    explained = (1 - (alpha**2 * _PRIOR_PRECISION / weight) ** (1 / count)) * weight / count
    if explained >= 1:
        return math.inf
    deviation = math.dist(values, [statistics.fmean(values)] * count) / math.sqrt(count)
    return deviation * math.sqrt(explained / (1 - explained))
