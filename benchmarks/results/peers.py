"""Holding each card's results against the same work on the other cards of its model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from benchmarks.analysis import peers
from benchmarks.analysis.intervals import Estimate
from benchmarks.metrics import TIMED_PHASES
from benchmarks.models import Device, Run
from benchmarks.wording import first_few

DOUBT = "unlike_its_peers"
_FLATTERING = {"not_finite", "clock_not_held"}  # a result with such a doubt may be too fast
_SAME_SOFTWARE = ("driver", "stack_version", "framework_version")
_CARDS_NAMED = 4


@dataclass(frozen=True)
class _Result:
    run_id: int
    card: str
    finished_at: datetime
    private_to: int | None  # a user
    doubts: frozenset[str]
    estimates: dict[str, Estimate]

    def may_be_held_against(self, other: "_Result") -> bool:
        """A doubt is shown with its run, so it may tell only of what that run's readers see."""
        return other.private_to in (None, self.private_to) and not other.doubts & _FLATTERING

    def is_far_below(self, other: "_Result") -> bool:
        shared = self.estimates.keys() & other.estimates.keys()
        return any(
            peers.is_far_below(self.estimates[way].mean, other.estimates[way].mean)
            for way in shared
        )


def review(run: Run) -> dict[int, dict[str, Any] | None]:
    """By run, the doubt that each result should gain, or None for one that should lose it, now
    that this run has ended, or has been excluded or included."""
    twins = Device.objects.filter(kind="gpu", model=run.device_model)
    if run.device_id is None or twins.count() <= peers.FEWEST_PEERS:
        return {}
    by_card: dict[str, list[_Result]] = defaultdict(list)
    for result in _same_work(run):
        by_card[result.card].append(result)
    everything = [result for results in by_card.values() for result in results]
    new = next((result for result in everything if result.run_id == run.pk), None)
    changes: dict[int, dict[str, Any] | None] = {}
    for result in everything:
        doubted = DOUBT in result.doubts
        if doubted or result is new or (new and result.is_far_below(new)):
            found = peers.shortfall(result.estimates, dict(_peers_of(result, by_card)))
            if found or doubted:
                changes[result.run_id] = _doubt(found) if found else None
    return changes


def _same_work(run: Run) -> Iterator[_Result]:
    software = {
        f"fingerprint__{name}": run.fingerprint[name]
        for name in _SAME_SOFTWARE
        if name in run.fingerprint
    }
    like = Run.objects.comparable().filter(
        configuration_key=run.configuration_key,
        stack=run.stack_id,
        summary__method=run.summary["method"],
        device__isnull=False,
        request__deleted=False,
        **software,
    )
    columns = ("pk", "device", "finished_at", "request__private", "request__owner", "doubts")
    figures = [f"{way}_throughput" for way in TIMED_PHASES]
    spreads = [f"summary__{way}__spread" for way in TIMED_PHASES]
    for row in like.values(*columns, "trials_counted", *figures, *spreads):
        yield _Result(
            run_id=row["pk"],
            card=row["device"],
            finished_at=row["finished_at"],
            private_to=row["request__owner"] if row["request__private"] else None,
            doubts=frozenset(doubt["reason"] for doubt in row["doubts"]),
            estimates={
                way: Estimate(row[figure], row["trials_counted"], row[spread])
                for way, figure, spread in zip(TIMED_PHASES, figures, spreads, strict=True)
                if row[figure]
            },
        )


def _peers_of(
    result: _Result, by_card: Mapping[str, Sequence[_Result]]
) -> Iterator[tuple[str, peers.Estimates]]:
    """Each other card's result that is nearest in time. So the order in which they ended does not
    matter, and a change to the whole lab is held against no card."""
    for card, results in by_card.items():
        if card != result.card and (usable := list(filter(result.may_be_held_against, results))):
            nearest = min(usable, key=lambda one: abs(one.finished_at - result.finished_at))
            yield card, nearest.estimates


def _doubt(found: peers.Shortfall) -> dict[str, Any]:
    cards = Device.objects.filter(pk__in=found.ahead).select_related("host")
    places = first_few([card.place for card in cards], _CARDS_NAMED, "; ")
    text = (
        f"Its {found.phase} throughput is {-found.share:.0%} below the same work, with the same "
        f"stack and driver, on {len(found.ahead):,} other cards of its model ({places}). "
        "Check this card's cooling, power limit and PCIe link."
    )
    return {"reason": DOUBT, "text": text, "trials": []}
