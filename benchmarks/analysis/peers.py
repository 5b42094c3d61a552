"""Whether a card's result is clearly worse than the same work on other cards of its model."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.analysis.intervals import Estimate, change
from benchmarks.analysis.regressions import CLEAR, REGRESSION

FEWEST_PEERS = 2

Estimates = Mapping[str, Estimate]  # by timed phase


@dataclass(frozen=True)
class Shortfall:
    phase: str
    share: float  # against the median of the cards ahead: -0.12 is 12% less
    ahead: tuple[str, ...]  # those cards


def shortfall(own: Estimates, peers: Mapping[str, Estimates]) -> Shortfall | None:
    """That of the worse of the timed phases. `peers` has one result for each other card."""
    found = []
    for phase, estimate in own.items():
        others = {card: result[phase] for card, result in peers.items() if phase in result}
        if len(ahead := _clearly_ahead(estimate, others)) >= FEWEST_PEERS:
            usual = statistics.median(others[card].mean for card in ahead)
            found.append(Shortfall(phase, estimate.mean / usual - 1, tuple(ahead)))
    return min(found, key=lambda one: one.share, default=None)


def is_far_below(throughput: float, other: float) -> bool:
    return throughput / other - 1 <= REGRESSION


def _clearly_ahead(own: Estimate, others: Mapping[str, Estimate]) -> list[str]:
    """Two single trials tell nothing of the noise. Then the spread between the other cards does."""
    ahead = [card for card, one in others.items() if is_far_below(own.mean, one.mean)]
    if len(ahead) < FEWEST_PEERS:
        return []
    together = Estimate.of([one.mean for one in others.values()])
    return [
        card
        for card in ahead
        if _is_clearly_below(own, together if _are_single(own, others[card]) else others[card])
    ]


def _are_single(*results: Estimate) -> bool:
    return all(one.spread is None for one in results)


def _is_clearly_below(own: Estimate, reference: Estimate) -> bool:
    return change(reference, own, confidence=CLEAR).conclusion == "slower"
