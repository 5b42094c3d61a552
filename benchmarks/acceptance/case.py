"""All that is known in one acceptance, indexed for the rules that judge it."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from benchmarks.acceptance.checks import RULES
from benchmarks.acceptance.evidence import (
    Card,
    Check,
    Condition,
    EarlierFigure,
    Level,
    Observation,
    joint,
)
from benchmarks.hardware.health import TrialHealth


@dataclass
class Series:
    """Every measurement of one check on one card, or on one set of cards."""

    check: Check
    cards: tuple[str, ...]
    values: list[float] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)  # one for each value

    @cached_property
    def value(self) -> float:
        """The median, so that one stray trial decides nothing."""
        return statistics.median(self.values)

    @property
    def retested(self) -> bool:
        return len(self.values) > 1 and any(one.task.is_retest for one in self.observations)


class Case:
    def __init__(
        self,
        level: Level,
        cards: Sequence[Card],
        observations: Sequence[Observation] = (),
        earlier: Sequence[EarlierFigure] = (),  # the oldest first
    ) -> None:
        self.level, self.observations = level, observations
        self.cards = {card.id: card for card in cards}
        self.earlier: dict[Check, list[EarlierFigure]] = defaultdict(list)
        for one in earlier:
            self.earlier[one.figure.check].append(one)
        self.series: dict[Check, dict[tuple[str, ...], Series]] = defaultdict(dict)
        for seen in observations:
            for figure in seen.figures:
                series = self.series[figure.check].setdefault(
                    figure.cards, Series(figure.check, figure.cards)
                )
                series.values.append(figure.value)
                series.observations.append(seen)
        self._by_likeness: dict[tuple[object, ...], list[Series]] = defaultdict(list)
        for series in self.all_series():
            self._by_likeness[self._likeness(series)].append(series)

    def all_series(self) -> Iterator[Series]:
        return (series for each in self.series.values() for series in each.values())

    def alike(self, series: Series) -> list[Series]:
        """The host's other series that should give the same figure."""
        return [one for one in self._by_likeness[self._likeness(series)] if one is not series]

    def _likeness(self, series: Series) -> tuple[object, ...]:
        first, *others = cards = [self.cards[one] for one in series.cards]
        if len(cards) == 2:
            return series.check, first.model, joint(first, others[0])
        if others or RULES[series.check.metric].of_the_card:
            return series.check, first.model, len(cards)
        # The host's memory is nearer to some cards than to others.
        return series.check, first.model, 1, first.links.numa_node

    def twins(self, card: Card) -> list[Card]:
        """The host's other cards of its model."""
        return [one for one in self.cards.values() if one.model == card.model and one is not card]

    def conditions(self, card: Card) -> list[tuple[Observation, Condition]]:
        return [
            (seen, seen.conditions[card.id])
            for seen in self.observations
            if card.id in seen.conditions
        ]

    def health(self, card: Card) -> list[tuple[Observation, TrialHealth]]:
        return [(seen, one.health) for seen, one in self.conditions(card) if one.health]

    def named(self, card_ids: Sequence[str]) -> str:
        """Such as "GPU 3" or "GPUs 0, 1 and 4"."""
        if len(card_ids) == 1:
            return str(self.cards[card_ids[0]])
        *first, last = sorted(self.cards[one].index for one in card_ids)
        return f"GPUs {', '.join(map(str, first))} and {last}"
