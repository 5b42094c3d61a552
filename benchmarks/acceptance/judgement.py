"""From the evidence so far to each card's findings, and to what must be run next."""

from collections.abc import Iterable

from benchmarks.acceptance import card_health, collectives, failures, heat, programme, speed
from benchmarks.acceptance.case import Case
from benchmarks.acceptance.evidence import GEMM, Task
from benchmarks.acceptance.findings import Finding, Kind, Verdict


def findings(case: Case) -> list[Finding]:
    """The gravest first. Work that has not been run leaves its cards inconclusive."""
    broken, planned = _broken(case), [*_alone(case), *_together(case)]
    found: list[Finding] = []
    for card in case.cards.values():
        narrow = any(one.verdict is Verdict.FAIL for one in card_health.pcie_link(case, card))
        found += failures.breakdowns(case, card)
        found += card_health.findings(case, card)
        found += heat.findings(case, card)
        found += speed.findings(case, card, has_narrow_pcie=narrow)
        if card.id not in broken:
            found += failures.unblamed_errors(case, card, broken)
            found += failures.gaps(case, card, planned, broken)
    with_bad_links = {
        one.card
        for one in found
        if one.kind in (Kind.PCIE, Kind.NVLINK) and one.verdict is Verdict.FAIL
    }
    for check in list(case.series):
        found += collectives.findings(case, check, with_bad_links)
    return sorted(found, key=lambda one: -list(Verdict).index(one.verdict))


def next_tasks(case: Case) -> list[Task]:
    """The next round. It is empty when there is nothing more to find out.

    No task is run twice, and a retest of a retest is the same task, so the rounds come to an end.
    """
    return (
        _untried(case, _alone(case))
        or _untried(case, (task for one in findings(case) for task in one.retests))
        or _untried(case, _together(case))
    )


def _alone(case: Case) -> list[Task]:
    return list(programme.alone(case.level, case.cards.values()))


def _together(case: Case) -> list[Task]:
    """For the cards that have worked alone."""
    by_itself = [seen for seen in case.observations if seen.task.workload == GEMM]
    broken = _broken(Case(case.level, list(case.cards.values()), by_itself))
    worked = {seen.task.cards[0] for seen in by_itself if seen.figures} - broken
    return list(programme.together(case.level, (c for c in case.cards.values() if c.id in worked)))


def _broken(case: Case) -> set[str]:
    return {card.id for card in case.cards.values() if any(failures.breakdowns(case, card))}


def _untried(case: Case, tasks: Iterable[Task]) -> list[Task]:
    broken = _broken(case)
    tried = {seen.task.without(broken) for seen in case.observations if seen.figures}
    tried |= {seen.task for seen in case.observations}
    wanted = (t.without(broken) for t in tasks if t not in tried and t.can_do_without(broken))
    return [task for task in dict.fromkeys(wanted) if task not in tried]
