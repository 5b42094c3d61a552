"""A run's result: which of its trials count, what they add up to, and whether more are needed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.analysis import intervals
from benchmarks.analysis.fingerprints import Fingerprint, decisive_changes
from benchmarks.analysis.intervals import Estimate, MetricResult, Results
from benchmarks.analysis.measurements import Measurement
from benchmarks.analysis.verdicts import FROM_OUTSIDE, MOST_VARIATION, OF_STEPS, Doubt, DoubtReason
from benchmarks.metrics import DEFAULT_THRESHOLD, Metric
from benchmarks.wording import counted_as, first_few

_METRICS_NAMED = 6


@dataclass(frozen=True)
class MeasuredTrial:
    number: int
    metrics: Mapping[str, float]
    measurement: Measurement
    environment: Fingerprint
    doubts: Sequence[Doubt] = ()

    @property
    def disturbed(self) -> bool:
        """A trial with wrong results is never replaced, or the next one could hide them."""
        reasons = {doubt.reason for doubt in self.doubts}
        return DoubtReason.WRONG_RESULTS not in reasons and not reasons.isdisjoint(FROM_OUTSIDE)


@dataclass(frozen=True)
class Selection:
    counted: list[MeasuredTrial]
    set_aside: dict[int, str]  # why, by the trial's number
    replacement_owed: bool  # until it has been made, the disturbed trial counts


def select(trials: Iterable[MeasuredTrial]) -> Selection:
    counted: list[MeasuredTrial] = []
    aside: dict[int, str] = {}
    owed = False
    for trial in trials:
        if owed:
            aside[counted.pop().number] = f"Disturbed, and replaced by trial {trial.number}."
        if counted and (changed := decisive_changes(counted[0].environment, trial.environment)):
            why = f"Set aside: trial {trial.number} differs in {', '.join(changed).lower()}."
            aside |= dict.fromkeys((one.number for one in counted), why)
            counted = []
        counted.append(trial)
        owed = trial.disturbed and not owed
    return Selection(counted, aside, owed)


def results_of(counted: Sequence[MeasuredTrial], declared: Iterable[Metric]) -> Results:
    """An optional metric is estimated from the trials that have it.

    But a trial whose requests failed lacks the percentiles that fall among those. The other trials
    alone would flatter the run, so it has none either.
    """
    failing = [one for one in counted if DoubtReason.FAILED_REQUESTS in one.measurement.doubts]
    return {
        metric.name: MetricResult(metric, Estimate.of(values))
        for metric in declared
        if (values := [one.metrics[metric.name] for one in counted if metric.name in one.metrics])
        if all(metric.name in one.metrics for one in failing)
    }


def trials_wanted(selection: Selection, results: Results, repeats: int | None) -> int:
    """How many more are sure to be needed. `repeats` is a run's: false unless it is a number."""
    count = len(selection.counted)
    if len(selection.set_aside) > 3 * (repeats or intervals.AUTO_MOST):
        return 0  # something changes before every trial, and this would never end
    more = max((repeats or intervals.AUTO_FEWEST) - count, 0) + selection.replacement_owed
    if repeats or more or count >= intervals.AUTO_MOST:
        return more
    return 0 if intervals.are_precise(results) else 1


def doubts_of_run(
    counted: Sequence[MeasuredTrial], results: Results, repeats: int | None
) -> list[Doubt]:
    """A run's doubts: one for each reason, in the words of the first trial that has it."""
    found = {one.reason: one for one in _doubts_of_trials(counted)}
    if noisy := dict(_noisy_metrics(results, repeats)):
        text = first_few(list(noisy.values()), _METRICS_NAMED, " ", " So did {:,} more.")
        if of_steps := found.get(reason := DoubtReason.VARIATION):
            found[reason] = Doubt(reason, f"{text} {of_steps.text}", trials=of_steps.trials)
        else:
            found[reason] = Doubt(reason, text, metrics=list(noisy))
    return list(found.values())


def _doubts_of_trials(counted: Sequence[MeasuredTrial]) -> Iterator[Doubt]:
    """Where several cards have one reason, each card's first text is kept."""
    numbers: dict[DoubtReason, set[int]] = defaultdict(set)
    texts: dict[DoubtReason, dict[str | None, str]] = defaultdict(dict)
    for trial in counted:
        for doubt in trial.doubts:
            numbers[doubt.reason].add(trial.number)
            texts[doubt.reason].setdefault(doubt.device, doubt.text)
    for reason, by_card in texts.items():
        trials = sorted(numbers[reason])
        if reason not in OF_STEPS or 2 * len(trials) >= len(counted):
            some = f"In {len(trials)} of {len(counted)} trials: " if len(counted) > 1 else ""
            card = next(iter(by_card)) if len(by_card) == 1 else None
            yield Doubt(reason, some + " ".join(by_card.values()), trials=trials, device=card)


def cut_short(count: int, more: int, why: str) -> Doubt:
    """The doubt of a run that could not have the trials that it still needed."""
    text = f"It has {counted_as(count, 'trial')}, and needed at least {more} more. {why}"
    return Doubt(DoubtReason.CUT_SHORT, text.strip())


def stopped_early(count: int, reached: Results) -> str:
    """The note of a run with the default repeats whose time ran out before it was precise."""
    margin = max(one.estimate.margin or 0 for one in reached.values())
    return (
        f"It stopped at {count} trials and ±{margin:.1%}, because by default none is added after "
        f'{intervals.DEFAULT_SECONDS / 60:g} minutes. "repeats: auto" has no such limit.'
    )


def _noisy_metrics(results: Results, repeats: int | None) -> Iterator[tuple[str, str]]:
    """The metrics that vary too much, each with a sentence. A wide threshold allows more noise, but
    a narrow one does not allow less."""
    for name, result in results.items():
        estimate, title = result.estimate, result.metric.title.lower()
        allowance = max(result.metric.threshold / DEFAULT_THRESHOLD, 1)
        at_its_end = not repeats and estimate.trials >= intervals.AUTO_MOST
        if (estimate.spread or 0) > allowance * MOST_VARIATION:
            yield name, f"The {title} varied by {estimate.spread:.1%} between trials."
        elif at_its_end and (estimate.margin or 0) > allowance * intervals.AUTO_MARGIN:
            yield (
                name,
                f"After {estimate.trials} trials the {title} is still ±{estimate.margin:.1%}.",
            )
