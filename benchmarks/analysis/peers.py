"""Whether a card's result is clearly worse than the same work on other cards of its model."""

import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from benchmarks.analysis.intervals import Estimate, Results, in_common
from benchmarks.analysis.regressions import is_clearly_worse, is_far_worse, strict_confidence
from benchmarks.metrics import Metric

FEWEST_PEERS = 2
_USUAL_RUNS = 50  # the tests are held to the level of a request of so many


@dataclass(frozen=True)
class Shortfall:
    metric: Metric
    own: float
    usual: float  # the median of the cards that are ahead
    ahead: tuple[str, ...]  # those cards


def shortfall(own: Results, peers: Mapping[str, Results]) -> Shortfall | None:
    """The first metric in which the card is clearly behind. `peers` has a result for each other
    card."""
    confidence = strict_confidence(_USUAL_RUNS * len(own))
    for name, result in own.items():
        others = {
            card: theirs
            for card, results in peers.items()
            for _, theirs, _ in in_common(results, {name: result})
        }
        ahead = _clearly_ahead(result.metric, result.estimate, others, confidence)
        if len(ahead) >= FEWEST_PEERS:
            usual = statistics.median(others[card].mean for card in ahead)
            return Shortfall(result.metric, result.value, usual, tuple(ahead))
    return None


def _clearly_ahead(
    metric: Metric, own: Estimate, others: Mapping[str, Estimate], confidence: float
) -> list[str]:
    """Two single trials tell nothing of the noise. Then the spread between the other cards does."""
    ahead = [card for card, one in others.items() if is_far_worse(metric, one.mean, own.mean)]
    if len(ahead) < FEWEST_PEERS:
        return []
    together = Estimate.of([one.mean for one in others.values()])
    references = {
        card: together if own.trials == others[card].trials == 1 else others[card] for card in ahead
    }
    return [
        card for card, one in references.items() if is_clearly_worse(metric, one, own, confidence)
    ]
