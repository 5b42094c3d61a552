"""Holding each card's results against the same work on the other cards of its model.

A run on several cards has for peers the sets that share no card with it, and are joined alike.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from django.db.models import QuerySet

from benchmarks.access_policy import Audience, audience_columns, audience_of
from benchmarks.analysis import peers
from benchmarks.analysis.fingerprints import cards_in
from benchmarks.analysis.intervals import Results, in_common
from benchmarks.analysis.regressions import is_far_worse
from benchmarks.analysis.verdicts import Doubt, DoubtReason
from benchmarks.models import Device, Run, RunMetric
from benchmarks.models.prepared import Given, Prepared
from benchmarks.wording import figure, first_few
from benchmarks.workloads.events import Fact

# A result with one of these doubts may be too good.
_FLATTERING = {DoubtReason.NOT_FINITE, DoubtReason.CLOCK_NOT_HELD}
_ALIKE = ("driver", "stack_version", "framework_version", "script_digest", "joined_by")
_CARDS_NAMED = 4


@dataclass(frozen=True)
class _Result:
    run_id: int
    card: str  # or several, with commas between them
    finished_at: datetime
    private_to: Audience | None
    doubts: frozenset[str]
    metrics: Results

    def may_be_held_against(self, other: "_Result") -> bool:
        """A doubt is shown with its run, so it may tell only of what that run's readers see."""
        return other.private_to in (None, self.private_to) and not other.doubts & _FLATTERING

    def is_far_behind(self, other: "_Result") -> bool:
        shared = in_common(other.metrics, self.metrics)
        return any(is_far_worse(metric, theirs.mean, own.mean) for metric, theirs, own in shared)


def review(run: Run) -> dict[int, Doubt | None]:
    """By run, the doubt that each result should gain, or None for one that should lose it, now
    that this run has ended, or has been excluded or included."""
    if run.device_id is None or not _has_enough_twins(run):
        return {}
    by_card: dict[str, list[_Result]] = defaultdict(list)
    for result in _same_work(run):
        by_card[result.card].append(result)
    everything = [result for results in by_card.values() for result in results]
    new = next((result for result in everything if result.run_id == run.pk), None)
    changes: dict[int, Doubt | None] = {}
    for result in everything:
        doubted = DoubtReason.UNLIKE_ITS_PEERS in result.doubts
        if doubted or result is new or (new and result.is_far_behind(new)):
            found = peers.shortfall(result.metrics, dict(_peers_of(result, by_card)))
            if found or doubted:
                changes[result.run_id] = _doubt(found) if found else None
    return changes


def _has_enough_twins(run: Run) -> bool:
    return len(_twins.raw_rows(model=run.device_model)) > peers.FEWEST_PEERS


@Prepared
def _twins() -> QuerySet[Device, tuple[str]]:
    twins = Device.objects.filter(kind="gpu", model=Given("model")).order_by()
    return twins.values_list("pk")[: peers.FEWEST_PEERS + 1]


@lru_cache(maxsize=32)
def _like_results(
    stack_id: int | None, method: str, software: tuple[tuple[str, Fact], ...], commit_id: int | None
) -> Prepared[Run]:
    like = Run.objects.comparable().filter(
        configuration_key=Given("key"),
        stack=stack_id,
        summary__method=method,
        device__isnull=False,
        request__deleted=False,
        **{f"fingerprint__{name}": fact for name, fact in software},
    )
    if commit_id:
        like = like.filter(definition__commit=commit_id)
    columns = ("pk", "device", "finished_at", *audience_columns("request"), "doubts")
    return Prepared(lambda: like.values_list(*columns, "fingerprint__further_devices"))


def _same_work(run: Run) -> Iterator[_Result]:
    software = tuple((name, run.fingerprint[name]) for name in _ALIKE if name in run.fingerprint)
    like = _like_results(run.stack_id, run.summary.method, software, run.commit and run.commit.pk)
    rows = list(map(like.values, like.raw_rows(key=run.configuration_key)))
    metrics = RunMetric.read(pk for pk, *_ in rows)
    for pk, card, finished_at, private, owner_id, team_id, doubts, further in rows:
        cards = ", ".join(sorted(cards_in({"device_id": card, "further_devices": further})))
        reasons = frozenset(doubt.reason for doubt in doubts)
        primary = {name: one for name, one in metrics[pk].items() if run.workload.is_primary(name)}
        audience = audience_of(private, owner_id, team_id)
        yield _Result(pk, cards, finished_at, audience, reasons, primary)


def _peers_of(
    result: _Result, by_card: Mapping[str, Sequence[_Result]]
) -> Iterator[tuple[str, Results]]:
    """Each other card's result that is nearest in time. So the order in which they ended does not
    matter, and a change to the whole lab is held against no card."""
    own = set(result.card.split(", "))
    for card, results in by_card.items():
        usable = list(filter(result.may_be_held_against, results))
        if usable and own.isdisjoint(card.split(", ")):
            nearest = min(usable, key=lambda one: abs(one.finished_at - result.finished_at))
            yield card, nearest.metrics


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
