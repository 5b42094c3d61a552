"""One pass of the scheduler: a pure function from a snapshot to decisions."""

import math
from collections import Counter
from dataclasses import dataclass, replace

from benchmarks.scheduling.forecast import endangered
from benchmarks.scheduling.needs import Needs
from benchmarks.scheduling.placement import Board, Claim
from benchmarks.scheduling.policies import Line, lines, promoted
from benchmarks.scheduling.snapshot import Decision, Snapshot, Start, Wait, WaitingRun


@dataclass(frozen=True)
class Assignments:
    decisions: dict[int, Decision]  # by run
    top_ups: dict[int, float]  # by trial: more of its request's budget
    unfinished: bool = False  # it stopped at `most_starts`, with runs still to judge


def assign(snapshot: Snapshot, most_starts: float = math.inf) -> Assignments:
    """Each queue offers its policy's first run that can go, and the queues take turns."""
    needs = Needs(snapshot)
    board = Board(snapshot, needs)
    decisions: dict[int, Decision] = {}

    def settle(run: WaitingRun, verdict: Decision | Claim) -> None:
        if isinstance(verdict, Start | Claim):
            board.commit(run, verdict)
        decisions[run.id] = Wait(verdict.why) if isinstance(verdict, Claim) else verdict

    def offer(line: Line) -> tuple[Line, WaitingRun, Start | Claim] | None:
        while run := line.peek():
            if isinstance(verdict := board.judge(run), Start | Claim):
                return line, run, verdict
            settle(run, verdict)
            line.skip()
        return None

    def turn(offered: tuple[Line, WaitingRun, Start | Claim]) -> tuple[float, ...]:
        """Turns are kept for each device, so work on other cards costs a queue none on this one."""
        line, run, verdict = offered
        return (
            served[line.queue],
            verdict.option.device.queue_served_at.get(line.queue, 0.0),
            run.id,
        )

    for run in promoted(snapshot):
        settle(run, board.judge(run))
    served: Counter[str] = Counter()
    queues = lines(snapshot, needs, endangered(snapshot, needs) if board.has_room else ())
    while (offers := list(filter(None, map(offer, queues)))) and served.total() < most_starts:
        line, run, verdict = min(offers, key=turn)
        settle(run, verdict)
        served[line.queue] += isinstance(verdict, Start)
        line.take(run, verdict.expected_s if isinstance(verdict, Start) else None)
    made = _with_more_money(decisions, board.budgets.leftovers())
    return Assignments(made, board.budgets.top_ups, unfinished=bool(offers))


def _with_more_money(decisions: dict[int, Decision], more: dict[int, float]) -> dict[int, Decision]:
    return {
        run_id: replace(one, reserved=(one.reserved or 0) + more[run_id])
        if run_id in more and isinstance(one, Start)
        else one
        for run_id, one in decisions.items()
    }
