"""What a run's page shows of its cards."""

from dataclasses import dataclass
from functools import cached_property

from benchmarks.analysis.measurements import Part
from benchmarks.answers.cards import SlowestRank
from benchmarks.models import Run, Trial
from benchmarks.reports.run_cards import TrialCard, cards_of, parts_of, slowest_rank_of
from benchmarks.web.breakdowns import Breakdowns


@dataclass(frozen=True)
class RankRow:
    name: str
    card: TrialCard | None  # none for a rank on the CPU
    figures: list[tuple[str, str]]


class RunCardsView:
    """`shown` is the trial whose log and charts are shown, and `measured` one that counts."""

    def __init__(self, run: Run, shown: Trial | None, measured: Trial | None) -> None:
        self._run, self._shown, self._measured = run, shown, measured

    @cached_property
    def shown(self) -> list[TrialCard]:
        return cards_of(self._shown) if self._shown else []

    @cached_property
    def measured(self) -> list[TrialCard]:
        """Those that the result is of."""
        if self._measured is None:
            return []
        return self.shown if self._measured == self._shown else cards_of(self._measured)

    @property
    def with_health(self) -> list[TrialCard]:
        return [card for card in self.shown if card.health]

    @cached_property
    def breakdowns(self) -> Breakdowns:
        return Breakdowns(self._parts, self._run.metrics, self._names)

    @cached_property
    def slowest(self) -> SlowestRank | None:
        return slowest_rank_of(self._run, self._parts)

    @property
    def slowest_name(self) -> str:
        return dict(enumerate(self._names)).get(self.slowest.rank, "") if self.slowest else ""

    @property
    def rows(self) -> list[RankRow]:
        """For a table, which one card does not need."""
        cards = dict(enumerate(self.measured)) if len(self.measured) > 1 else {}
        if len(self._names) < 2 or not (cards or self.breakdowns.card_headings):
            return []
        return [
            RankRow(name, cards.get(rank), self.breakdowns.of_card(rank))
            for rank, name in enumerate(self._names)
        ]

    @cached_property
    def _parts(self) -> list[Part]:
        return parts_of(self._run)

    @cached_property
    def _names(self) -> list[str]:
        if len(self.measured) == self._run.spec.gpus:
            return [card.name for card in self.measured]
        return [f"Rank {rank}" for rank in range(self._run.spec.gpus)]
