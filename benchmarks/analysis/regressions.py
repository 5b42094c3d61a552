"""Whether a result has fallen below its baseline."""

from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.analysis.intervals import Change, Estimate, change

REGRESSION = -0.05
# Far above 95%, because a nightly request makes a hundred such tests and should raise no alarm.
CLEAR = 0.9998
# A result is not called steady while its interval still reaches this far down.
_CANNOT_RULE_OUT = -0.10
_WORST_FIRST = ("regression", "unclear", "steady")


@dataclass(frozen=True)
class Standing:
    name: str  # one of `_WORST_FIRST`
    phase: str
    change: Change
    why: str = ""  # it is unclear


def standing(
    baseline: Mapping[str, Estimate], result: Mapping[str, Estimate], *, interleaved: bool = False
) -> Standing | None:
    """That of the worse of the timed phases. None if the two have no phase in common."""
    each = [
        _of_phase(phase, baseline[phase], result[phase], interleaved)
        for phase in result
        if phase in baseline
    ]
    return min(each, key=lambda one: (_WORST_FIRST.index(one.name), one.change.share), default=None)


def _of_phase(phase: str, baseline: Estimate, result: Estimate, interleaved: bool) -> Standing:
    found = change(baseline, result, interleaved=interleaved)
    strictly = change(baseline, result, interleaved=interleaved, confidence=CLEAR)
    if found.low is None:
        return Standing("unclear", phase, found, "Each is one trial, so the noise is unknown.")
    if found.share <= REGRESSION and strictly.conclusion == "slower":
        return Standing("regression", phase, found)
    if found.share > REGRESSION and found.low > _CANNOT_RULE_OUT:
        return Standing("steady", phase, found)
    why = f"The noise could hide a drop of {-_CANNOT_RULE_OUT:.0%}."
    if found.share <= REGRESSION:
        why = "The drop does not stand clearly above the noise."
    if baseline.trials == 1:
        why += " The baseline is one trial; pin a result with repeats."
    return Standing("unclear", phase, found, why)
