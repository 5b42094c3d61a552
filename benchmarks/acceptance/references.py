"""What a figure is held against: twins, the lab's other cards, its own past and the data sheet."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.acceptance import checks
from benchmarks.acceptance.case import Case, Series
from benchmarks.acceptance.evidence import EarlierFigure
from benchmarks.acceptance.findings import Verdict, spelt
from benchmarks.acceptance.usual_figures import usual_figure
from benchmarks.wording import figure

# The spreads that the tolerances are made for, as standard deviations.
BETWEEN_CARDS, BETWEEN_TRIALS = 0.015, 0.01
_ENOUGH_CARDS = 7
_PAST_KEPT = 5
_FASTEST_TWINS_MARGIN = 0.02  # the second best of several is above their middle by chance alone
_MORE_THAN_A_SETUP = 0.2  # another stack, driver or power limit is taken to explain less
# Below the usual figure, which is an estimate: too much to pass, and enough to fail.
_UNUSUAL, _IMPOSSIBLE = 0.15, 0.3


class Source(StrEnum):
    TWINS = "twins"
    LAB = "lab"
    PAST = "past"
    DATA_SHEET = "data_sheet"


@dataclass(frozen=True)
class Comparison:
    source: Source
    name: str  # completes "12% below …"
    reference: float
    shortfall: float
    doubt_above: float
    fail_above: float

    @property
    def verdict(self) -> Verdict:
        if self.shortfall > self.fail_above:
            return Verdict.FAIL
        return Verdict.INCONCLUSIVE if self.shortfall > self.doubt_above else Verdict.PASS

    @property
    def stands_out(self) -> bool:
        """Whether it is near enough to a doubt to be measured again."""
        return self.shortfall > 0.75 * self.doubt_above


def comparisons(case: Case, series: Series) -> list[Comparison]:
    return [
        *_with_twins(case, series),
        *_with_the_lab(case, series),
        *_with_its_past(case, series),
        *_with_the_data_sheet(case, series),
    ]


def gravest(case: Case, series: Series) -> Comparison | None:
    """Of equally grave ones the first, since twins are the closest likeness."""
    return max(
        comparisons(case, series),
        key=lambda one: (list(Verdict).index(one.verdict), one.stands_out),
        default=None,
    )


def _with_twins(case: Case, series: Series) -> Iterator[Comparison]:
    tolerance = checks.RULES[series.check.metric].tolerance
    values = [other.value for other in case.alike(series)]
    if not values:
        return
    values.sort(key=lambda value: checks.shortfall(series.check, value, series.value))
    if len(series.cards) > 1:  # one bad card can spoil half of the pairs
        reference = statistics.median(values[: math.ceil(len(values) / 2)])
        name = f"the host's like {'pairs' if len(series.cards) == 2 else 'sets of cards'}"
        yield _compared(series, Source.TWINS, name, reference, tolerance, tolerance)
        return
    name = f"its {spelt(len(values))} twins" if len(values) > 1 else "its twin"
    yield _against_cards(series, Source.TWINS, name, values)
    if len(values) > 2:  # if most of the cards are slow, so is their median
        doubt = tolerance + _FASTEST_TWINS_MARGIN
        yield _compared(series, Source.TWINS, "its two fastest twins", values[1], doubt, math.inf)


def _with_the_lab(case: Case, series: Series) -> Iterator[Comparison]:
    if not checks.RULES[series.check.metric].of_the_card:
        return
    model = case.cards[series.cards[0]].model
    latest = {
        one.figure.cards: one
        for one in case.earlier[series.check]
        if one.model == model and one.figure.cards[0] not in case.cards and not one.doubted
    }
    if earlier := _like_for_like(series, list(latest.values())):
        cards = f"{spelt(len(earlier))} other cards" if len(earlier) > 1 else "other card"
        values = [one.figure.value for one in earlier]
        found = _against_cards(series, Source.LAB, f"the lab's {cards} of its model", values)
        yield _allowing_for_the_setup(series, found, earlier)


def _with_its_past(case: Case, series: Series) -> Iterator[Comparison]:
    """The first results count, and not the latest, or a slow decline would never show."""
    rule = checks.RULES[series.check.metric]
    own = [
        one
        for one in case.earlier[series.check]
        if one.figure.cards == series.cards and (rule.of_the_card or one.on_this_host)
    ]
    if earlier := _like_for_like(series, own)[:_PAST_KEPT]:
        reference = statistics.median(one.figure.value for one in earlier)
        limits = (rule.tolerance, rule.tolerance)
        found = _compared(series, Source.PAST, "its own past", reference, *limits)
        yield _allowing_for_the_setup(series, found, earlier)


def _with_the_data_sheet(case: Case, series: Series) -> Iterator[Comparison]:
    if usual := usual_figure(case, series):
        peak = f"{figure(usual.peak, 3)} {checks.RULES[series.check.metric].unit}"
        name = f"what is usual for a peak of {peak}"
        doubt = _UNUSUAL if usual.is_close else 2 * _UNUSUAL
        fail = _IMPOSSIBLE if usual.is_close else 2 * _IMPOSSIBLE
        yield _compared(series, Source.DATA_SHEET, name, usual.value, doubt, fail)


def _like_for_like(series: Series, earlier: list[EarlierFigure]) -> list[EarlierFigure]:
    """Those with the same stack, driver and power limit, if there are any."""
    return [one for one in earlier if one.setup == series.observations[0].setup] or earlier


def _allowing_for_the_setup(
    series: Series, found: Comparison, earlier: list[EarlierFigure]
) -> Comparison:
    if earlier[0].setup == series.observations[0].setup:
        return found
    name = f"{found.name} (with {earlier[0].setup})"
    limits = (found.doubt_above, max(found.fail_above, _MORE_THAN_A_SETUP))
    return _compared(series, found.source, name, found.reference, *limits)


def _against_cards(series: Series, source: Source, name: str, values: list[float]) -> Comparison:
    """The median of a few cards is itself uncertain, so it takes more to fail against it."""
    tolerance = checks.RULES[series.check.metric].tolerance
    widened = tolerance * max(_spread(len(values)) / _spread(_ENOUGH_CARDS), 1)
    return _compared(series, source, name, statistics.median(values), tolerance, widened)


def _spread(cards: int) -> float:
    """Of a sound card's shortfall against the median of so many others."""
    of_one = BETWEEN_CARDS**2 + BETWEEN_TRIALS**2
    of_the_median = of_one / cards * (math.pi / 2 if cards > 2 else 1)
    return math.sqrt(BETWEEN_CARDS**2 + BETWEEN_TRIALS**2 / 2 + of_the_median)


def _compared(
    series: Series, source: Source, name: str, reference: float, doubt: float, fail: float
) -> Comparison:
    shortfall = checks.shortfall(series.check, series.value, reference)
    return Comparison(source, name, reference, shortfall, doubt, fail)
