"""Holding each card's results against the same work on the other cards of its model.

A run on several cards has for peers the sets that share no card with it, and are joined alike.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from django.db.models import QuerySet

from benchmarks.analysis import peers
from benchmarks.analysis.intervals import Results, in_common
from benchmarks.analysis.regressions import is_far_worse
from benchmarks.analysis.verdicts import Doubt, DoubtReason
from benchmarks.models import Device, Run
from benchmarks.models.prepared import Given, Prepared
from benchmarks.results.like_results import LikeResult, results_around
from benchmarks.wording import figure, first_few

_CARDS_NAMED = 4


def review(run: Run) -> dict[int, Doubt | None]:
    """By run, the doubt that each result should gain, or None for one that should lose it, now
    that this run has ended, or has been excluded or included."""
    if run.device_id is None or not _has_enough_twins(run):
        return {}
    affected, further = results_around(run)
    by_cards: dict[frozenset[str], list[LikeResult]] = defaultdict(list)
    for result in (*affected, *further):
        by_cards[result.cards].append(result)
    # If the run has been excluded, the other results of its cards take its place as a peer.
    new_peers = [one for one in affected if one.run_id == run.pk] or by_cards[frozenset(run.cards)]
    changes: dict[int, Doubt | None] = {}
    for result in affected:
        doubted = DoubtReason.UNLIKE_ITS_PEERS in result.doubts
        is_behind = any(_is_far_behind(result, peer) for peer in new_peers)
        if doubted or is_behind or result.run_id == run.pk:
            found = peers.shortfall(result.metrics, dict(_peers_of(result, by_cards)))
            if found or doubted:
                changes[result.run_id] = _doubt(found) if found else None
    return changes


def _is_far_behind(result: LikeResult, other: LikeResult) -> bool:
    shared = in_common(other.metrics, result.metrics)
    return any(is_far_worse(metric, theirs.mean, own.mean) for metric, theirs, own in shared)


def _has_enough_twins(run: Run) -> bool:
    return len(_twins.raw_rows(model=run.device_model)) > peers.FEWEST_PEERS


@Prepared
def _twins() -> QuerySet[Device, tuple[str]]:
    twins = Device.objects.filter(kind="gpu", model=Given("model")).order_by()
    return twins.values_list("pk")[: peers.FEWEST_PEERS + 1]


def _peers_of(
    result: LikeResult, by_cards: Mapping[frozenset[str], Sequence[LikeResult]]
) -> Iterator[tuple[str, Results]]:
    """Each other card's result that is nearest in time. So the order in which they ended does not
    matter, and a change to the whole lab is held against no card."""
    for cards, results in by_cards.items():
        usable = list(filter(result.may_be_held_against, results))
        if usable and cards.isdisjoint(result.cards):
            nearest = min(
                usable, key=lambda one: (abs(one.finished_at - result.finished_at), one.run_id)
            )
            yield ", ".join(sorted(cards)), nearest.metrics


def _doubt(found: peers.Shortfall) -> Doubt:
    ahead = {card for cards in found.ahead for card in cards.split(", ")}
    cards = Device.objects.filter(pk__in=ahead).select_related("host")
    places = first_few([card.place for card in cards], _CARDS_NAMED, "; ")
    gap = abs(found.own - found.usual)
    amount = f"{gap / abs(found.usual):.0%}" if found.usual else figure(gap, 3)
    text = (
        f"Its {found.metric.title.lower()} is {amount} "
        f"{'below' if found.own < found.usual else 'above'} the same work, with the same "
        f"stack and driver, on {len(ahead):,} other cards of its model ({places}). "
        "Check this card's cooling, power limit and PCIe link."
    )
    return Doubt(DoubtReason.UNLIKE_ITS_PEERS, text)
