"""What each level runs: the cards alone, then in pairs, then all together."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from benchmarks.acceptance.evidence import (
    ALL_REDUCE,
    BURN_IN,
    GEMM,
    LAUNCH,
    MEMORY,
    Card,
    Level,
    Task,
)

# The same at every level, so that the figures of all acceptances compare.
_PROBE_SECONDS = 3.0
_MEMORY_SECONDS_A_CARD = 3.0


@dataclass(frozen=True)
class Programme:
    takes: str  # on a host of eight cards
    every_precision: bool
    repeats: int
    burn_in_s: float
    burn_ins: int


PROGRAMMES = {
    Level.QUICK: Programme("about 5 minutes", False, 1, 60, 1),
    Level.STANDARD: Programme("about 30 minutes", True, 1, 450, 2),
    Level.LONG: Programme("a night", True, 3, 900, 32),
}


def alone(level: Level, cards: Iterable[Card]) -> Iterator[Task]:
    programme = PROGRAMMES[level]
    for card in cards:
        for precision in card.precisions if programme.every_precision else card.precisions[:1]:
            yield Task(GEMM, (card.id,), _PROBE_SECONDS, precision, programme.repeats)
        if programme.every_precision:
            yield Task(LAUNCH, (card.id,), _PROBE_SECONDS, repeats=programme.repeats)


def together(level: Level, cards: Iterable[Card]) -> Iterator[Task]:
    """A run takes cards of one model, so each model is tested by itself."""
    programme, by_model = PROGRAMMES[level], defaultdict(list)
    for card in cards:
        by_model[card.model].append(card)
    for twins in by_model.values():
        ids = tuple(card.id for card in twins)
        yield memory_task(ids, programme.repeats)  # it takes the cards in turn, then each pair
        groups = _pairs(level, twins) if len(twins) > 2 else []
        if len(twins) > 1 or not twins[0].is_gpu:  # a CPU runs two ranks
            groups.append(ids)
        for group in groups:
            yield Task(ALL_REDUCE, group, _PROBE_SECONDS, repeats=programme.repeats)
        yield Task(BURN_IN, ids, programme.burn_in_s, twins[0].precisions[0], programme.burn_ins)


def memory_task(card_ids: tuple[str, ...], repeats: int = 1) -> Task:
    return Task(MEMORY, card_ids, _MEMORY_SECONDS_A_CARD * len(card_ids), repeats=repeats)


def _pairs(level: Level, cards: Sequence[Card]) -> list[tuple[str, ...]]:
    """Each card with one neighbour, with both, or with every other card."""
    ids = [card.id for card in cards]
    if level is Level.LONG:
        return list(itertools.combinations(ids, 2))
    ring: list[tuple[str, ...]] = list(itertools.pairwise([*ids, ids[0]]))
    return ring if level is Level.STANDARD else ring[::2]
