"""Whether a result is worse than its baseline."""

from collections.abc import Collection
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum
from typing import NamedTuple

from benchmarks import wording
from benchmarks.analysis.changes import Change, change_in
from benchmarks.analysis.intervals import Estimate, Results, in_common
from benchmarks.analysis.summaries import ABSENT_IF_NONE
from benchmarks.metrics import Metric

SUSPECT = "The result is suspect."
# Each metric of each run is one test. A request with up to this many holds each to this level.
_USUAL_TESTS, _USUAL_ALPHA = 100, 0.0002
_OTHERS_NAMED = 6


class Standing(StrEnum):
    REGRESSION = "regression"
    UNCLEAR = "unclear"
    STEADY = "steady"
    BASELINE = "baseline"


@dataclass(frozen=True)
class Against:
    """A run against its baseline. The figures are of the metric that decided its standing."""

    baseline: int | None = field(default=None, metadata=ABSENT_IF_NONE)  # a run's id
    why: str = ""  # it has this standing
    metric: str | None = field(default=None, metadata=ABSENT_IF_NONE)
    phase: str | None = field(default=None, metadata=ABSENT_IF_NONE)  # see `Metric`
    change: float | None = field(default=None, metadata=ABSENT_IF_NONE)  # see `Change`
    low: float | None = None
    high: float | None = None
    changes: list[Change] = field(default_factory=list)  # of every metric, that one first
    regressed: list[str] = field(default_factory=list)  # the names of all that did

    def sentence(self, standing: str) -> str:
        if standing == Standing.BASELINE:
            return "It became the baseline of this configuration on this card, which had none."
        openings = {"regression": "Regression:", "steady": "No regression:"}
        opening = openings.get(standing, "Cannot tell if it regressed:")
        if self.change is not None:
            moved = wording.change(self.change, self.low, self.high)
        elif self.changes:
            moved = in_figures(self.changes[0])
        else:
            return f"{opening} {self.why[:1].lower()}{self.why[1:]}"
        decided = f"{self.phase or self.metric} {moved} against the baseline, run {self.baseline}."
        return " ".join(filter(None, [opening, decided, *self._others(), self.why]))

    def _others(self) -> list[str]:
        """Sentences on the other metrics, so that a gain in one and a loss in another both show."""
        regressed = [one for one in self.changes[1:] if one.metric in self.regressed]
        worse = [one for one in self.changes[1:] if one.conclusion.is_loss and one not in regressed]
        better = [one for one in self.changes[1:] if one.conclusion.is_gain]
        return [
            f"{title}: {wording.first_few(named, _OTHERS_NAMED)}."
            for title, changes in (
                ("Also regressed", regressed),
                ("Worse", worse),
                ("Better", better),
            )
            if (named := [f"{one.metric} {in_figures(one)}" for one in changes])
        ]


def in_figures(change: Change) -> str:
    if change.change is None:
        return wording.difference(change.difference, change.unit)
    return wording.change(change.change, change.low, change.high)


class _Test(NamedTuple):
    standing: Standing
    metric: Metric
    change: Change
    why: str = ""


def judge(
    baseline: Results,
    result: Results,
    *,
    runs_in_request: int = 1,
    interleaved: bool = False,
    noisy: Collection[str] = (),
    secondary: Collection[str] = (),
) -> tuple[Standing, Against] | None:
    """Judges a result by its worst metric. None if it has no metric in common with the baseline.

    A `noisy` metric can be a regression, since its interval allows for the noise, but not steady.
    A `secondary` one can be a regression too, and otherwise has no say.
    """
    confidence = strict_confidence(runs_in_request * len(result))
    if any(one.estimate.trials == 1 for one in baseline.values()):
        # It borrows the run's noise, which reads low where `auto` stopped as soon as it could.
        confidence = 1 - (1 - confidence) / 2
    tests = [
        _test(metric, before, after, interleaved, confidence, metric.name in noisy)
        for metric, before, after in in_common(baseline, result)
    ]
    if not tests:
        return None
    tests.sort(key=_worst_first)
    tests.sort(key=lambda one: one.metric.name in secondary and one.standing != Standing.REGRESSION)
    standing, metric, worst, why = tests[0]
    if unmatched := sorted(result.keys() - {one.metric.name for one in tests} - {*secondary}):
        named = wording.first_few(unmatched, _OTHERS_NAMED)
        why = f"{why} The baseline has no {named} in this unit; pin a newer result.".strip()
        standing = Standing.UNCLEAR if standing == Standing.STEADY else standing
    return standing, Against(
        why=why,
        metric=metric.name,
        phase=metric.phase,
        change=worst.change,
        low=worst.low,
        high=worst.high,
        changes=[one.change for one in tests],
        regressed=[one.metric.name for one in tests if one.standing == Standing.REGRESSION],
    )


def strict_confidence(tests: int) -> float:
    """So that a request has few false alarms, however many tests it makes.

    Bonferroni's correction is squared, because with few trials Welch's interval is too narrow this
    far out in the tail. `tests.analysis.histories` measures the result.
    """
    return 1 - _USUAL_ALPHA * min(_USUAL_TESTS / tests, 1) ** 2


def is_far_worse(metric: Metric, reference: float, value: float) -> bool:
    """Whether it is worse by the metric's threshold or more. Against zero, any loss is enough."""
    loss = metric.better.sign * (reference - value)
    return loss > 0 and loss >= metric.threshold * abs(reference)


def is_clearly_worse(
    metric: Metric,
    reference: Estimate,
    other: Estimate,
    confidence: float,
    interleaved: bool = False,
) -> bool:
    found = change_in(metric, reference, other, interleaved=interleaved, confidence=confidence)
    return found.conclusion.is_loss and not _may_be_rounding(reference, other, confidence)


def _may_be_rounding(reference: Estimate, other: Estimate, confidence: float) -> bool:
    """A count, or a figure of few digits, can repeat by chance, and then seems to have no noise.

    If it is as often 10 as 11, three times 10 and then three times 11 come once in 64 runs.
    """
    if reference.deviation or other.deviation:
        return False
    first, second = (Decimal(repr(one.mean)).normalize() for one in (reference, other))
    last_place = min(0, *(int(one.as_tuple().exponent) for one in (first, second)))
    by_one_step = abs(first - second) == Decimal(1).scaleb(last_place)
    return by_one_step and 0.5 ** (reference.trials + other.trials) > 1 - confidence


def _test(
    metric: Metric,
    baseline: Estimate,
    result: Estimate,
    interleaved: bool,
    confidence: float,
    noisy: bool,
) -> _Test:
    found = change_in(metric, baseline, result, interleaved=interleaved)
    if found.difference_interval is None:
        return _Test(Standing.UNCLEAR, metric, found, "Each is one trial, so the noise is unknown.")
    far_worse = is_far_worse(metric, baseline.mean, result.mean)
    if far_worse and is_clearly_worse(metric, baseline, result, confidence, interleaved):
        return _Test(Standing.REGRESSION, metric, found)
    largest_loss = max(-metric.better.sign * end for end in found.difference_interval)
    unchanged = not (found.difference or baseline.deviation or result.deviation)
    if noisy:
        why = SUSPECT
    elif far_worse and _may_be_rounding(baseline, result, confidence):
        why = "It moved by one step of its last digit. Report more digits, or use more repeats."
    elif far_worse:
        why = "The loss does not stand clearly above the noise."
    elif unchanged or largest_loss <= 2 * metric.threshold * abs(baseline.mean):
        within = f"That is within its threshold of {100 * metric.threshold:.3g}%."
        return _Test(Standing.STEADY, metric, found, within if found.conclusion.is_loss else "")
    else:
        why = f"The noise could hide a loss of {200 * metric.threshold:.3g}%."
    if baseline.trials == 1:
        why += " The baseline is one trial; pin a result with repeats."
    return _Test(Standing.UNCLEAR, metric, found, why)


def _worst_first(test: _Test) -> tuple[int, float]:
    moved = test.change.difference if test.change.change is None else test.change.change
    return list(Standing).index(test.standing), test.metric.better.sign * moved
