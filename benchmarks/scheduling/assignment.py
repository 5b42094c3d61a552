"""One pass of the scheduler: a pure function from a snapshot to decisions."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from itertools import product

from benchmarks.scheduling.backfill import Claim
from benchmarks.scheduling.energy_policy import ENERGY_AWARE
from benchmarks.scheduling.forecast import endangered, guards_deadlines
from benchmarks.scheduling.needs import Needs
from benchmarks.scheduling.placement import Board
from benchmarks.scheduling.policies import Line, due, lines, promoted
from benchmarks.scheduling.snapshot import Decision, Snapshot, Start, Wait, WaitingRun


@dataclass(frozen=True)
class Assignments:
    decisions: dict[int, Decision]  # by run
    top_ups: dict[int, float]  # by trial: more of its request's budget
    keep_their_turn: set[int]  # the waiting runs for which free devices are being kept
    unfinished: bool = False  # it stopped at `most_starts`, with runs still to judge
    # Each tail that the snapshot left out would be told the same as the run before it, and would
    # change no other decision. If not, nothing here may be acted on.
    holds_for_tails: bool = True


_Offer = tuple[Line, WaitingRun, Start | Claim]


def assign(snapshot: Snapshot, most_starts: float = math.inf) -> Assignments:
    """Each queue offers its policy's first run that can go, and the queues take turns."""
    if snapshot.before_tails and _needs_every_run(snapshot):
        return Assignments({}, {}, set(), holds_for_tails=False)
    return _Pass(snapshot).make(most_starts)


def _needs_every_run(snapshot: Snapshot) -> bool:
    """A deadline, a budget and the energy-aware policy go by the history of each run."""
    requests = (run.request for run in snapshot.waiting if run.id in snapshot.before_tails)
    return any(
        request.deadline is not None
        or request.id in snapshot.budgets
        or snapshot.queues[request.queue].policy == ENERGY_AWARE
        for request in requests
    )


def in_its_job(snapshot: Snapshot, run_id: int, slot_id: str) -> Start | None:
    """The next trial of a run whose Slurm job still has its cards, if its terms allow one.

    It takes no turn, and needs neither the pool's controller nor the portal to answer.
    """
    if not (run := next((one for one in snapshot.waiting if one.id == run_id), None)):
        return None
    run = replace(run, demand=replace(run.demand, device=slot_id))
    devices = (
        replace(one, usable=True, host_problem="") if one.id == slot_id else one
        for one in snapshot.fleet.devices
    )
    others = (one for one in snapshot.waiting if one.id != run_id)
    fleet = replace(snapshot.fleet, devices=tuple(devices))
    snapshot = replace(snapshot, fleet=fleet, waiting=[run, *others])
    verdict = Board(snapshot, Needs(snapshot)).judge(run)
    return verdict if isinstance(verdict, Start) else None


class _Pass:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._needs = snapshot, Needs(snapshot)
        self._board = Board(snapshot, self._needs)
        self._decisions: dict[int, Decision] = {}
        self._keep_their_turn: set[int] = set()
        self._served: Counter[str] = Counter()
        self._forecasts = False

    def make(self, most_starts: float) -> Assignments:
        queues, served, budgets = self._before_the_queues(), self._served, self._board.budgets
        while offers := list(filter(None, map(self._offer, queues))):
            if served.total() >= most_starts:
                break
            line, run, verdict = min(offers, key=self._turn)
            self._settle(run, verdict)
            served[line.queue] += isinstance(verdict, Start)
            line.take(run, verdict.expected_s if isinstance(verdict, Start) else None)
        made = _with_more_money(self._decisions, budgets.leftovers())
        return Assignments(
            made, budgets.top_ups, self._keep_their_turn, bool(offers), self._holds_for_tails()
        )

    def _holds_for_tails(self) -> bool:
        snapshot = self._snapshot
        if self._forecasts and snapshot.before_tails and guards_deadlines(snapshot):
            return False
        return all(
            self._board.would_keep_waiting_all_like(run)
            for run in snapshot.waiting
            if run.id in snapshot.before_tails and run.id in self._decisions
        )

    def _before_the_queues(self) -> list[Line]:
        """Judges the promoted runs and those whose turn has come. Returns the queues' lines."""
        snapshot, needs, overdue = self._snapshot, self._needs, due(self._snapshot)
        for run in (*promoted(snapshot), *overdue):
            self._settle(run, self._board.judge(run))
        self._forecasts = self._board.occupancy.has_room
        urgent = endangered(snapshot, needs) if self._forecasts else ()
        queues = lines(snapshot, needs, urgent)
        for run, line in product(overdue, queues):
            start = self._decisions[run.id]
            if isinstance(start, Start) and line.queue == run.request.queue:
                line.charge(run, start.expected_s)
                self._served[line.queue] += 1
        return queues

    def _settle(self, run: WaitingRun, verdict: Decision | Claim) -> None:
        if isinstance(verdict, Start | Claim):
            self._board.commit(run, verdict)
        if isinstance(verdict, Claim) and (verdict.has_turn or run.turn_came_at):
            self._keep_their_turn.add(run.id)
        self._decisions[run.id] = Wait(verdict.why) if isinstance(verdict, Claim) else verdict

    def _offer(self, line: Line) -> _Offer | None:
        while run := line.peek():
            if isinstance(verdict := self._board.judge(run), Start | Claim):
                return line, run, verdict
            self._decisions[run.id] = verdict
            line.skip()
        return None

    def _turn(self, offered: _Offer) -> tuple[float, ...]:
        """Turns are kept for each device, so work on other cards costs a queue none on this one."""
        line, run, verdict = offered
        served_at = verdict.option.device.queue_served_at.get(line.queue, 0.0)
        return self._served[line.queue], served_at, run.id


def _with_more_money(decisions: dict[int, Decision], more: dict[int, float]) -> dict[int, Decision]:
    return {
        run_id: replace(one, reserved=(one.reserved or 0) + more[run_id])
        if run_id in more and isinstance(one, Start)
        else one
        for run_id, one in decisions.items()
    }
