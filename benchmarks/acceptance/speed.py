"""Whether a card is slow."""

import statistics
from collections.abc import Iterator

from benchmarks.acceptance import checks
from benchmarks.acceptance.case import Case, Series
from benchmarks.acceptance.evidence import MEMORY, Card, Check, Task
from benchmarks.acceptance.findings import Finding, Kind, Verdict, runs_of, times
from benchmarks.acceptance.programme import memory_task
from benchmarks.acceptance.references import Comparison, Source, comparisons, gravest
from benchmarks.wording import figure

_NOTABLY_HOTTER_C = 5
_NOTABLY_LOWER_CLOCK = 0.03


def findings(case: Case, card: Card, *, has_narrow_pcie: bool) -> Iterator[Finding]:
    own = [series for series in case.all_series() if series.cards == (card.id,)]
    for series in own:
        if (found := gravest(case, series)) and (finding := _judged(case, series, found)):
            explained = has_narrow_pcie and series.check.metric in checks.OVER_PCIE
            yield _as_a_consequence(finding) if explained else finding
    gemm = next((one for one in own if one.check == Check("compute", card.precisions[0])), None)
    if gemm and all(one.source is Source.TWINS for one in comparisons(case, gemm)):
        text = (
            "its speed cannot be judged. Benchyard has no data sheet for its model, and the lab "
            "no earlier result of one. This acceptance is the reference for the next"
        )
        yield Finding(card.id, Kind.NO_REFERENCE, Verdict.INCONCLUSIVE, text)


def in_words(series: Series, found: Comparison) -> str:
    """Such as "12% below its seven twins in bf16 GEMM (704 against 800 TFLOP/s), twice"."""
    values = f"{figure(series.value, 3)} against {figure(found.reference, 3)}"
    measured = (
        f"{checks.title_of(series.check)} ({values} {checks.RULES[series.check.metric].unit})"
    )
    low = sum(
        checks.shortfall(series.check, value, found.reference) > found.doubt_above / 2
        for value in series.values
    )
    how_often = times(low) if low == len(series.values) else f"{times(low)} of {len(series.values)}"
    return f"{found.shortfall:.0%} below {found.name} in {measured}, {how_often}"


def settled(series: Series, found: Comparison) -> tuple[Verdict, str]:
    """Nothing fails on one measurement, or on those that somebody else's work disturbed."""
    if found.verdict is Verdict.PASS:
        return Verdict.PASS, "; that is within the tolerance"
    if not series.retested:
        return Verdict.INCONCLUSIVE, "; it has not been measured again"
    if 2 * sum(one.disturbed for one in series.observations) >= len(series.observations):
        return Verdict.INCONCLUSIVE, "; other work disturbed it"
    return found.verdict, ""


def _judged(case: Case, series: Series, found: Comparison) -> Finding | None:
    if found.stands_out:
        verdict, caveat = settled(series, found)
        text = in_words(series, found) + _circumstances(case, series) + caveat
    elif (worst := _worst_shortfall(series, found)) > found.doubt_above:
        title = checks.title_of(series.check)
        verdict, text = Verdict.PASS, f"one trial of {title} was {worst:.0%} low; most were not"
    else:
        return None
    retests = (_retest(series),) if found.stands_out else ()
    runs = runs_of(series.observations)
    return Finding(series.cards[0], Kind.SLOW, verdict, text, runs, series.check, retests)


def _worst_shortfall(series: Series, found: Comparison) -> float:
    return max(checks.shortfall(series.check, value, found.reference) for value in series.values)


def _retest(series: Series) -> Task:
    """A burn-in is repeated with all its cards, because they heat one another."""
    task = series.observations[0].task
    return (memory_task(series.cards) if task.workload == MEMORY else task).retest


def _as_a_consequence(finding: Finding) -> Finding:
    text = f"{finding.text.partition(';')[0]}, as its PCIe link explains"
    return Finding(finding.card, Kind.PCIE, Verdict.PASS, text, finding.runs, finding.check)


def _circumstances(case: Case, series: Series) -> str:
    """How the card ran differently from its twins in the same work."""
    card = case.cards[series.cards[0]]
    twins = [case.series[series.check].get((one.id,)) for one in case.twins(card)]

    def own_and_theirs(reading: str) -> tuple[float, float] | None:
        own, theirs = _usual(reading, [series]), _usual(reading, list(filter(None, twins)))
        return (own, theirs) if own and theirs else None

    said = []
    if (heat := own_and_theirs("temperature_c")) and heat[0] - heat[1] >= _NOTABLY_HOTTER_C:
        said.append(f"{heat[0] - heat[1]:.0f} °C hotter")
    if (mhz := own_and_theirs("clock_mhz")) and 1 - mhz[0] / mhz[1] >= _NOTABLY_LOWER_CLOCK:
        said.append(f"at a clock {1 - mhz[0] / mhz[1]:.0%} lower")
    return f"; it ran {', '.join(said)}" if said else ""


def _usual(reading: str, of_cards: list[Series]) -> float | None:
    values = [
        value
        for series in of_cards
        for seen in series.observations
        if (value := getattr(seen.conditions.get(series.cards[0]), reading, None))
    ]
    return statistics.median(values) if values else None
