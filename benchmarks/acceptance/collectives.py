"""Narrowing a slow copy or collective down to a card, or to the link between two."""

import statistics
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from benchmarks.acceptance.case import Case, Series
from benchmarks.acceptance.checks import RULES, shortfall
from benchmarks.acceptance.evidence import ALL_REDUCE, Check, Task, joint
from benchmarks.acceptance.findings import Finding, Kind, Verdict, runs_of, spelt
from benchmarks.acceptance.references import Comparison, gravest
from benchmarks.acceptance.speed import in_words, settled


@dataclass(frozen=True)
class _Slow:
    series: Series
    found: Comparison

    @property
    def text(self) -> str:
        return in_words(self.series, self.found) + settled(self.series, self.found)[1]

    @property
    def verdict(self) -> Verdict:
        return settled(self.series, self.found)[0]


def findings(case: Case, check: Check, with_bad_links: Collection[str]) -> list[Finding]:
    """`with_bad_links` are the cards whose PCIe link or NVLinks are known to be at fault."""
    measured = list(case.series[check].values())
    slow = [
        _Slow(series, found)
        for series in measured
        if len(series.cards) > 1
        and (found := gravest(case, series))
        and found.verdict is not Verdict.PASS
    ]
    pairs = [series for series in measured if len(series.cards) == 2]
    of_pairs = list(_of_pairs(case, pairs, [one for one in slow if len(one.series.cards) == 2]))
    blamed = {*with_bad_links, *(finding.card for finding in of_pairs)}
    unexplained = [
        one
        for one in slow
        if len(one.series.cards) > 2
        and not one.series.observations[0].task.is_retest
        and blamed.isdisjoint(one.series.cards)
    ]
    return of_pairs + [finding for one in unexplained for finding in _of_all(case, one)]


def _of_pairs(case: Case, pairs: list[Series], slow: list[_Slow]) -> Iterator[Finding]:
    """A card that is slow with most of its partners is at fault. What is left is a link's."""
    retests = tuple(dict.fromkeys(task for one in slow for task in _retests(case, one, slow)))
    slow_pairs = {one.series.cards for one in slow}
    partners = Counter(card for series in pairs for card in series.cards)
    sound = {card for series in pairs if series.cards not in slow_pairs for card in series.cards}

    def finding(card: str, kind: Kind, verdict: Verdict, text: str, of: list[_Slow]) -> Finding:
        runs = runs_of(seen for one in of for seen in one.series.observations)
        return Finding(card, kind, verdict, text, runs, of[0].series.check, retests)

    while sound and (culprit := _most_often_slow(slow, partners)):
        own = [one for one in slow if culprit in one.series.cards]
        slow = [one for one in slow if culprit not in one.series.cards]
        worst = max(own, key=lambda one: list(Verdict).index(one.verdict))
        with_whom = f"{spelt(len(own))} of its {spelt(partners[culprit])} partners"
        text = f"slow with {with_whom}, so the card is the cause: {worst.text}"
        yield finding(culprit, Kind.SLOW_COLLECTIVE, worst.verdict, text, own)
    for one in slow:
        first, second = (case.cards[card] for card in one.series.cards)
        is_the_link = sound.issuperset(one.series.cards)
        for card, other in ((first, second), (second, first)):
            if is_the_link:
                cause = (
                    f"its link to {other} ({joint(card, other)}) is slow, and its others are not"
                )
                yield finding(card.id, Kind.SLOW_LINK, one.verdict, f"{cause}: {one.text}", [one])
            else:
                text = (
                    f"slow with {other}, and neither card nor their link is singled out: {one.text}"
                )
                yield finding(card.id, Kind.SLOW_COLLECTIVE, Verdict.INCONCLUSIVE, text, [one])


def _most_often_slow(slow: list[_Slow], partners: Counter[str]) -> str | None:
    counts = Counter(card for one in slow for card in one.series.cards).most_common()
    return next((card for card, count in counts if count > max(partners[card] / 2, 1)), None)


def _retests(case: Case, one: _Slow, slow: list[_Slow]) -> Iterator[Task]:
    """The pair again, and each of its cards with one that is above suspicion."""
    task = one.series.observations[0].task
    yield task.retest
    if task.workload != ALL_REDUCE or task.is_retest:
        return  # the copies cover every pair as it is
    at_first = [each.series for each in slow if not each.series.observations[0].task.is_retest]
    suspects = {card for series in at_first for card in series.cards}
    measured = case.series[one.series.check]
    tried = {
        cards for cards, series in measured.items() if not series.observations[0].task.is_retest
    }
    trusted = sorted({card for cards in tried if len(cards) == 2 for card in cards} - suspects)
    first, second = (case.cards[card] for card in task.cards)
    for card in (first, second):
        fresh = [
            twin
            for twin in case.twins(card)
            if twin.id in trusted and tuple(sorted((card.id, twin.id))) not in tried
        ]
        fresh.sort(key=lambda twin: joint(card, twin) != joint(first, second))
        if fresh:
            yield task.on(card.id, fresh[0].id).retest


def _of_all(case: Case, slow: _Slow) -> Iterator[Finding]:
    """No pair is slow, so the collective is run again without each card in turn."""
    series, task = slow.series, slow.series.observations[0].task
    retests = (task.retest, *(task.without([card]).retest for card in task.cards))
    without = {
        card: rest.value
        for card in series.cards
        if (rest := case.series[series.check].get(tuple(c for c in series.cards if c != card)))
    }
    best = max(without, key=without.__getitem__, default="")
    others = [value for card, value in without.items() if card != best]
    gain = shortfall(series.check, statistics.median(others), without[best]) if others else 0
    runs = runs_of(series.observations)
    if gain > RULES[series.check.metric].tolerance:
        text = f"all the cards together are slow, and the others without it are not: {slow.text}"
        yield Finding(best, Kind.SLOW_COLLECTIVE, slow.verdict, text, runs, series.check, retests)
        return
    text = f"all the cards together are slow, and no card or link is singled out: {slow.text}"
    for card in series.cards:
        yield Finding(
            card, Kind.SLOW_COLLECTIVE, Verdict.INCONCLUSIVE, text, runs, series.check, retests
        )
