"""Whether a card runs hot, or slows itself down."""

import statistics
from collections.abc import Iterator

from benchmarks.acceptance.case import Case
from benchmarks.acceptance.evidence import BURN_IN, Card, Observation
from benchmarks.acceptance.findings import Finding, Kind, Verdict, runs_of, times

# A server's rear row of cards is warmer than its front row, so the warm twins are the measure.
HOTTER_THAN_WARM_TWINS_C = 15


def findings(case: Case, card: Card) -> Iterator[Finding]:
    conditions = case.conditions(card)
    throttled = [seen for seen, one in conditions if "thermal" in one.slowdowns]
    excesses = [(seen, _excess_c(seen, card)) for seen, _ in conditions]
    hot = [(seen, excess) for seen, excess in excesses if excess >= HOTTER_THAN_WARM_TWINS_C]
    by_how_much = statistics.median([excess for _, excess in hot] or [0])
    hotter = f"ran {by_how_much:.0f} °C hotter than its warmer twins in the burn-in"
    if throttled:
        highest_c = max(one.highest_temperature_c or 0 for _, one in conditions)
        more = f"; it reached {highest_c:.0f} °C" if highest_c else ""
        more += f", and {hotter}" if hot else ""
        yield _repeated(card, Kind.HOT, throttled, "it slowed down from heat", more)
    elif hot:
        yield _repeated(card, Kind.HOT, [seen for seen, _ in hot], f"it {hotter}")
    braked = [seen for seen, one in conditions if "hardware" in one.slowdowns]
    if braked and not throttled:  # heat sets that bit too
        more = "; check its power cables and the host's supplies"
        yield _repeated(card, Kind.HARDWARE_SLOWDOWN, braked, "its hardware slowed it", more)


def _repeated(
    card: Card, kind: Kind, seen: list[Observation], what: str, more: str = ""
) -> Finding:
    text = f"{what}, {times(len(seen))}{more}"
    if len(seen) > 1:
        return Finding(card.id, kind, Verdict.FAIL, text, runs_of(seen))
    retest = seen[0].task.retest
    return Finding(card.id, kind, Verdict.INCONCLUSIVE, text, runs_of(seen), retests=(retest,))


def _excess_c(seen: Observation, card: Card) -> float:
    """Over the upper quartile of the other cards in a burn-in. 0 for any other trial."""
    own = seen.conditions[card.id].temperature_c
    others = sorted(
        one.temperature_c
        for other, one in seen.conditions.items()
        if other != card.id and one.temperature_c is not None
    )
    if seen.task.workload != BURN_IN or own is None or not others:
        return 0
    return own - others[3 * len(others) // 4]
