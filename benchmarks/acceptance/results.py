"""Each figure with what it was held against, as a report shows it and later acceptances use it."""

from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.acceptance.case import Case
from benchmarks.acceptance.evidence import Card, Figure
from benchmarks.acceptance.findings import Verdict, runs_of
from benchmarks.acceptance.references import Source, comparisons
from benchmarks.acceptance.usual_figures import usual_figure


@dataclass(frozen=True)
class JudgedFigure:
    figure: Figure  # the median of the trials
    trials: tuple[float, ...]
    runs: tuple[int, ...]
    setup: str
    references: Mapping[Source, float]
    peak: float | None
    verdict: Verdict  # by its references alone


def figures_of(case: Case, card: Card) -> list[JudgedFigure]:
    """A figure of several cards is kept with the first of them."""
    judged = []
    for series in (one for one in case.all_series() if one.cards[0] == card.id):
        found, usual = comparisons(case, series), usual_figure(case, series)
        judged.append(
            JudgedFigure(
                Figure(series.check, series.cards, series.value),
                tuple(series.values),
                runs_of(series.observations),
                series.observations[0].setup,
                {one.source: one.reference for one in reversed(found)},
                usual.peak if usual else None,
                Verdict.worst(one.verdict for one in found),
            )
        )
    return judged
