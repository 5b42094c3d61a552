"""What wrong results and failed trials say of a card."""

import re
from collections.abc import Collection, Iterator

from benchmarks.acceptance.case import Case
from benchmarks.acceptance.evidence import Card, Observation, Task
from benchmarks.acceptance.findings import Finding, Kind, Verdict, runs_of, times
from benchmarks.hardware.nvml import MIG_IS_ON
from benchmarks.reasons import Reason
from benchmarks.wording import counted_as

# Another try would end in the same way, or is not wanted.
_FINAL = (Reason.STACK_UNAVAILABLE, Reason.CANCELLED)
_OF_THE_WORK = (Reason.WORKLOAD_ERROR, Reason.CUDA_INIT, Reason.CPU_FALLBACK, Reason.OUT_OF_MEMORY)


def breakdowns(case: Case, card: Card) -> Iterator[Finding]:
    """After one of these a card is tested no further, since it would spoil its twins' trials."""
    if card.problem:
        verdict = Verdict.INCONCLUSIVE if card.problem == MIG_IS_ON else Verdict.FAIL
        yield Finding(card.id, Kind.LOST, verdict, f"it takes no work. {card.problem.rstrip('.')}")
    if lost := _blamed_for(case, card, Reason.DEVICE_LOST):
        text = f"it stopped answering in {lost[0].task.workload}. {lost[0].detail}".rstrip(". ")
        yield Finding(card.id, Kind.LOST, Verdict.FAIL, text, runs_of(lost))
    counted = [
        (seen, one.wrong_results) for seen, one in case.conditions(card) if one.wrong_results
    ]
    if wrong := _blamed_for(case, card, Reason.WRONG_RESULT):
        said = re.sub(r"^.*WrongResult[^:]*: ", "", wrong[0].detail)
        text = f"wrong arithmetic in {wrong[0].task.workload}. {said}".rstrip(". ")
        yield Finding(card.id, Kind.WRONG_ARITHMETIC, Verdict.FAIL, text, runs_of(wrong))
    elif counted:
        results = counted_as(sum(count for _, count in counted), "wrong result")
        text, runs = f"wrong arithmetic: {results} in the burn-in", runs_of(s for s, _ in counted)
        yield Finding(card.id, Kind.WRONG_ARITHMETIC, Verdict.FAIL, text, runs)


def _blamed_for(case: Case, card: Card, reason: Reason) -> list[Observation]:
    return [
        seen
        for seen in case.observations
        if seen.reason == reason and card.id in (seen.at_fault or _alone_in(seen.task))
    ]


def _alone_in(task: Task) -> tuple[str, ...]:
    return task.cards if len(task.cards) == 1 else ()


def unblamed_errors(case: Case, card: Card, broken: Collection[str]) -> Iterator[Finding]:
    """Wrong sums or copies that name no card. They fail the cards that were in all of them."""
    wrong = [
        seen
        for seen in case.observations
        if seen.reason == Reason.WRONG_RESULT and not any(one in broken for one in seen.task.cards)
    ]
    sets = [set(seen.task.cards) for seen in wrong]
    smallest = [one for one in sets if not any(other < one for other in sets)]
    if wrong and card.id in (set.intersection(*sets) or set.union(*smallest)):
        own = (seen.task for seen in wrong if card.id in seen.task.cards)
        task = min(own, key=lambda one: len(one.cards))
        text = f"wrong results in {task.workload} among {case.named(task.cards)}, or on their links"
        yield Finding(card.id, Kind.WRONG_ARITHMETIC, Verdict.FAIL, text, runs_of(wrong))


def gaps(
    case: Case, card: Card, programme: list[Task], broken: Collection[str]
) -> Iterator[Finding]:
    """The programme's work that has given no figure for the card. One finding stands for all."""
    wanted = (task for task in programme if card.id in task.cards and task.can_do_without(broken))
    tried = ((task, _attempts(case, task, broken)) for task in wanted)
    missing = [(task, seen) for task, seen in tried if not any(one.figures for one in seen)]
    if not missing:
        return
    names = ", ".join(
        dict.fromkeys(f"{task.precision} {task.workload}".strip() for task, _ in missing)
    )
    failed = [seen for _, attempts in missing for seen in attempts if seen.reason]
    why = f". {Reason(failed[0].reason).summary}. {failed[0].detail}".rstrip(". ") if failed else ""
    retests = tuple(
        task.retest
        for task, attempts in missing
        if attempts and not any(seen.reason in _FINAL for seen in attempts)
    )
    if own := next((seen for task, seen in missing if _only_it_fails(case, task, seen)), None):
        text = f"{own[0].task.workload} ran on its twins, and failed on it {times(len(own))}{why}"
        yield Finding(card.id, Kind.UNTESTED, Verdict.FAIL, text, runs_of(own))
    else:
        text = f"it has no result in {names}{why}"
        yield Finding(
            card.id, Kind.UNTESTED, Verdict.INCONCLUSIVE, text, runs_of(failed), None, retests
        )


def _attempts(case: Case, task: Task, broken: Collection[str]) -> list[Observation]:
    """Its retests count, and so does the same work without the cards that have broken down."""
    cards = set(task.cards).difference(broken)
    return [
        seen
        for seen in case.observations
        if (seen.task.workload, seen.task.precision) == (task.workload, task.precision)
        and set(seen.task.cards).difference(broken) == cards
    ]


def _only_it_fails(case: Case, task: Task, attempts: list[Observation]) -> bool:
    if len(task.cards) > 1 or sum(seen.reason in _OF_THE_WORK for seen in attempts) < 2:
        return False
    on_twins = [task.on(twin.id) for twin in case.twins(case.cards[task.cards[0]])]
    return any(seen.figures and seen.task in on_twins for seen in case.observations)
