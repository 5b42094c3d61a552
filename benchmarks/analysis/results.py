"""A run's result: which of its trials count, what they add up to, and whether more are needed."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.analysis import intervals
from benchmarks.analysis.fingerprints import decisive_changes
from benchmarks.analysis.intervals import Estimate
from benchmarks.analysis.verdicts import FROM_OUTSIDE, MOST_VARIATION, OF_STEPS, timed_windows
from benchmarks.metrics import TIMED_PHASES

_OF_PHASE = ("energy_j", "mean_power_w", "per_joule")
_CONDITIONS = ("clock_mhz", "memory_clock_mhz", "temperature_c")


@dataclass(frozen=True)
class Taken:
    """A trial that has a measurement."""

    number: int
    measurement: Mapping[str, Any]
    environment: Mapping[str, Any]
    doubts: Sequence[Mapping[str, Any]] = ()

    @property
    def disturbed(self) -> bool:
        return any(doubt["reason"] in FROM_OUTSIDE for doubt in self.doubts)


@dataclass(frozen=True)
class Selection:
    counted: list[Taken]
    set_aside: dict[int, str]  # why, by the trial's number
    replacement_owed: bool  # until it has been made, the disturbed trial counts


def select(trials: Iterable[Taken]) -> Selection:
    counted: list[Taken] = []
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


def estimates(counted: Sequence[Taken]) -> dict[str, Estimate]:
    rates = {way: [t.measurement[f"{way}_throughput"] for t in counted] for way in TIMED_PHASES}
    return {way: Estimate.of(values) for way, values in rates.items() if all(values)}


def trials_wanted(selection: Selection, repeats: int | None) -> int:
    """How many more are sure to be needed. `repeats` is a run's: false unless it is a number."""
    count = len(selection.counted)
    if len(selection.set_aside) > 3 * (repeats or intervals.AUTO_MOST):
        return 0  # something changes before every trial, and this would never end
    more = max((repeats or intervals.AUTO_FEWEST) - count, 0) + selection.replacement_owed
    if repeats or more or count >= intervals.AUTO_MOST:
        return more
    return int(not intervals.precise(estimates(selection.counted).values()))


def summary(counted: Sequence[Taken]) -> dict[str, Any]:
    """Means over the trials. A figure that any of them lacks is None."""
    measured = [trial.measurement for trial in counted]
    return {
        "trials": len(counted),
        "method": measured[0]["method"],
        **{name: _mean(m[name] for m in measured) for name in ("timed_s", "mean_power_w")},
        "lead_s": _mean(min(timed_windows(one), default=[0])[0] for one in measured),
        "step_s": _mean(_step_s(one) for one in measured),
        "energy_j": _mean(one["energy_j"] for one in measured),
        "energy_method": " and ".join(sorted({m["energy_method"] for m in measured} - {""})),
        **{name: _mean(m["conditions"].get(name) for m in measured) for name in _CONDITIONS},
        **{way: _phase(way, one, measured) for way, one in estimates(counted).items()},
    }


def _phase(way: str, estimate: Estimate, measured: list[Mapping[str, Any]]) -> dict[str, Any]:
    phases, margin = [one["phases"].get(way, {}) for one in measured], estimate.margin
    return {
        "throughput": estimate.mean,
        "spread": estimate.spread,
        "margin": margin,
        "low": None if margin is None else max(estimate.mean * (1 - margin), 0),
        "high": None if margin is None else estimate.mean * (1 + margin),
        **{n: _mean(one.get(n) for one in phases) for n in ("median_s", "p95_s", *_OF_PHASE)},
    }


def _step_s(measured: Mapping[str, Any]) -> float:
    """What one more iteration would add to a trial."""
    rates = (measured[f"{way}_throughput"] for way in measured["steps"])
    return float(sum(measured["items_per_step"] / rate for rate in rates if rate))


def doubts_of_run(counted: Sequence[Taken], repeats: int | None) -> list[dict[str, Any]]:
    """One for each reason, in the words of the first trial that has it."""
    found: dict[str, dict[str, Any]] = {}
    shares = Counter(reason for t in counted for reason in {d["reason"] for d in t.doubts})
    for trial in counted:
        for doubt in trial.doubts:
            reason = doubt["reason"]
            if reason not in OF_STEPS or 2 * shares[reason] >= len(counted):
                some = f"In {shares[reason]} of {len(counted)} trials: " * (len(counted) > 1)
                entry = found.setdefault(reason, _doubt(reason, some + doubt["text"]))
                entry["trials"] = sorted({*entry["trials"], trial.number})
    if between := list(_between_trials(counted, repeats)):
        entry = found.setdefault("variation", _doubt("variation", ""))
        entry["text"] = " ".join([*between, entry["text"]]).strip()
    return list(found.values())


def cut_short(count: int, more: int, why: str) -> dict[str, Any]:
    """For a run that could not have the trials that it still needed."""
    text = f"It has {count} trial{'s' * (count != 1)}, and needed at least {more} more. {why}"
    return _doubt("cut_short", text.strip())


def stopped_early(count: int, reached: Mapping[str, Estimate]) -> str:
    """The note of a run with the default repeats whose time ran out before it was precise."""
    margin = max(one.margin or 0 for one in reached.values())
    return (
        f"It stopped at {count} trials and ±{margin:.1%}, because by default none is added after "
        f'{intervals.DEFAULT_SECONDS / 60:g} minutes. "repeats: auto" has no such limit.'
    )


def _between_trials(counted: Sequence[Taken], repeats: int | None) -> Iterator[str]:
    for way, one in estimates(counted).items():
        if (one.spread or 0) > MOST_VARIATION:
            yield f"The {way} throughput varied by {one.spread:.1%} between trials."
        elif not repeats and one.trials >= intervals.AUTO_MOST and not intervals.precise([one]):
            yield f"After {one.trials} trials the {way} interval is still ±{one.margin:.1%}."


def _doubt(reason: str, text: str) -> dict[str, Any]:
    return {"reason": reason, "text": text, "trials": []}


def _mean(values: Iterable[float | None]) -> float | None:
    listed = list(values)
    known = [value for value in listed if value is not None]
    return statistics.fmean(known) if len(known) == len(listed) else None
