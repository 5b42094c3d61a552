"""Giving waiting runs their devices. Called on every event that could free or fill one."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, QuerySet, Subquery

from benchmarks.dispatch.asset_orders import order_copy
from benchmarks.dispatch.checkout_orders import order_checkout
from benchmarks.dispatch.install_orders import order_install
from benchmarks.dispatch.snapshots import snapshot_with, take_snapshot
from benchmarks.dispatch.starts import start_trials
from benchmarks.dispatch.wait_reasons import Waiting, store_reasons
from benchmarks.dispatch.waiting_rows import WaitingRow, before_tails, waiting_rows, waiting_runs
from benchmarks.models import (
    AssetCopy,
    Install,
    InstallState,
    Lab,
    Queue,
    Request,
    Run,
    Stack,
    State,
    Trial,
    clock,
)
from benchmarks.models.bulk import in_parts
from benchmarks.models.checkouts import current_checkouts
from benchmarks.models.money import at_most
from benchmarks.models.prepared import Prepared
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.results.conclusions import settle, succeed
from benchmarks.scheduling.assignment import Assignments, assign, in_its_job
from benchmarks.scheduling.demand import CheckoutKey, InstallKey
from benchmarks.scheduling.snapshot import Decision, Fail, GiveUp, Prepare, Snapshot, Start, Wait
from benchmarks.workloads.failures import install_excerpt

# So that no pass holds the lock for long, it starts only so many trials, or on a large fleet a
# share of it. The next pass goes on from there.
MOST_STARTS, _MOST_PASSES_TO_FILL = 64, 8
_Depths = tuple[int | None, ...]
# How many runs of each cohort a pass reads. It tries the next depth if that cannot decide for all.
DEPTHS: _Depths = (4, 64, None)


@Prepared
def _state_of_the_lab() -> QuerySet[Queue, tuple[Any, ...]]:
    """Whether runs wait, whether trials spend from a budget, and the number of passes so far.

    Django selects nothing without a table. Any queue serves as the row: a run must have one.
    """
    on_a_budget = Trial.objects.filter(state__in=Trial.OPEN, reserved__isnull=False)
    passes = Subquery(Lab.objects.values("passes"))
    return Queue.objects.values_list(Exists(waiting_runs()), Exists(on_a_budget), passes)[:1]


def dispatch(*, is_tick: bool = False) -> None:
    """A pass that another process makes while this one waits for the lock serves for both.

    The periodic tick also brings the reasons for waiting up to date far down the queue.
    """
    more, depths = True, DEPTHS
    while more:
        runs_wait, on_a_budget, passes = next(iter(_state_of_the_lab.raw_rows()), (0, 0, None))
        if not (runs_wait or on_a_budget):
            return
        with scheduling_lock():
            counted = Lab.objects.filter(passes=passes or 0).update(passes=(passes or 0) + 1)
            more = bool(counted or passes is None) and _make_pass(depths, is_tick)
        depths = DEPTHS[1:]  # a pass that stopped at its limit has shown that much is free


def _decide(depths: _Depths) -> tuple[list[WaitingRow], Snapshot, Assignments]:
    for depth in depths:
        rows = waiting_rows(depth)
        snapshot = replace(snapshot_with(rows), before_tails=before_tails(rows, depth))
        most_starts = max(MOST_STARTS, len(snapshot.fleet.devices) // _MOST_PASSES_TO_FILL)
        assigned = assign(snapshot, most_starts)
        if assigned.holds_for_tails:
            break
    return rows, snapshot, assigned


def _make_pass(depths: _Depths, is_tick: bool) -> bool:
    """Returns whether a further pass is needed."""
    rows, snapshot, assigned = _decide(depths)
    _keep_turns(snapshot, assigned)
    for trial_id, more in assigned.top_ups.items():
        Trial.objects.filter(pk=trial_id).update(reserved=F("reserved") + at_most(more))
    decisions = assigned.decisions.items()
    start_trials({pk: one for pk, one in decisions if isinstance(one, Start)}, snapshot)
    groups: dict[Decision, list[int]] = defaultdict(list)
    for run_id, decision in decisions:
        if not isinstance(decision, Start):
            groups[decision].append(run_id)
    reasons: dict[int, Waiting] = {}
    for decision, ids in groups.items():
        match decision:
            case Prepare():
                reasons |= dict.fromkeys(ids, _prepare(decision, snapshot))
            case Wait():
                reasons |= dict.fromkeys(ids, Waiting(State.QUEUED, decision.why))
            case GiveUp():
                _give_up(_whole(ids), decision, snapshot)
            case Fail():
                fail_runs(_whole(ids), decision.reason, decision.detail)
    store_reasons(rows, reasons, snapshot.before_tails, of_every_tail=is_tick)
    return assigned.unfinished


def _give_up(runs: list[Run], decision: GiveUp, snapshot: Snapshot) -> None:
    if decision.asset:
        _give_up_fetch(runs, decision.asset, decision.install.host_id)
    elif decision.commit:
        _give_up_checkout(runs, decision.commit, decision.install)
    else:
        _give_up_install(runs, Install.objects.get(pk=snapshot.installs[decision.install].id))


def _prepare(decision: Prepare, snapshot: Snapshot) -> Waiting:
    """Orders what is missing. Runs that wait for their stack are given no further reason."""
    install = _order(decision.install, snapshot)
    copies = [order_copy(key, install.host_id) for key in decision.assets]
    if install.state != InstallState.READY:
        return Waiting(State.PREPARING, "", install.pk)
    waits = [f"Fetching {copy}." for copy in copies]
    if decision.commit:
        order_checkout(decision.commit, install)
        waits.append(f"Setting up its commit on {install.host}.")
    return Waiting(State.PREPARING, waits[0] if waits else "", install.pk)


def _order(key: InstallKey, snapshot: Snapshot) -> Install:
    known = snapshot.installs.get(key)
    install = Install.objects.defer("log", "recipe").get(pk=known.id) if known else None
    if install is None or install.state == InstallState.FAILED:
        install = order_install(Stack.objects.get(pk=key.stack_id), key.host_id, key.engine)
        if install.state == InstallState.READY:  # as a pool's is at once
            transaction.on_commit(dispatch)
    return install


def continue_in_job(ended: Trial) -> None:
    """Gives the run's next trial to the Slurm job of the one that has just succeeded, and so to
    the same cards. Call it under the scheduling lock that ended that one."""
    of_the_job = Trial.objects.filter(run=ended.run_id, slurm_job=ended.slurm_job)
    succeeded = of_the_job.filter(pk=ended.pk, state=State.SUCCEEDED, in_slurm=True)
    if not succeeded.filter(run__state__in=Run.WAITING).exists():
        return
    snapshot = take_snapshot()
    if start := in_its_job(snapshot, ended.run_id, ended.device.pk):
        memory_bytes = min(start.limits.memory_bytes, of_the_job[0].memory_bytes)  # all that it has
        start = replace(start, limits=replace(start.limits, memory_bytes=memory_bytes))
        [trial] = start_trials({ended.run_id: start}, snapshot)
        succeeded.update(in_slurm=False)
        Trial.objects.filter(pk=trial.pk).update(slurm_job=ended.slurm_job, in_slurm=True)


def _keep_turns(snapshot: Snapshot, assigned: Assignments) -> None:
    """Notes which large runs have had their turn, so that no later pass can take it from them."""
    before = {run.id for run in snapshot.waiting if run.turn_came_at}
    if new := assigned.keep_their_turn - before:
        Run.objects.filter(pk__in=new).update(turn_came_at=clock.now(), cohort=None)
    if over := before - assigned.keep_their_turn:
        Run.objects.filter(pk__in=over).update(turn_came_at=None)


def _whole(ids: list[int]) -> list[Run]:
    return [run for part in in_parts(ids) for run in Run.objects.filter(pk__in=part)]


def _give_up_install(runs: list[Run], install: Install) -> None:
    placed = {"stack_id": install.stack_id, "engine": install.engine, "install": install}
    excerpt = install_excerpt(install.log, install.error)
    fail_runs(runs, Reason.STACK_UNAVAILABLE, install.error, excerpt=excerpt, **placed)


def _give_up_fetch(runs: list[Run], asset: str, host_id: int) -> None:
    copy = AssetCopy.objects.filter(pinned=asset, host=host_id).latest("pk")
    fail_runs(runs, Reason.ASSET_UNAVAILABLE, f"{copy}: {copy.error}")


def _give_up_checkout(runs: list[Run], commit_id: int, key: InstallKey) -> None:
    failed = current_checkouts([commit_id])[CheckoutKey(commit_id, key)]
    placed = {"stack_id": key.stack_id, "engine": key.engine, "install": failed.install}
    excerpt = install_excerpt(failed.log, failed.error)
    fail_runs(runs, Reason(failed.reason), failed.error, excerpt=excerpt, **placed)


def fail_runs(runs: list[Run], reason: Reason, detail: str, **more: object) -> None:
    """One that waited for a repeat or its profile keeps what it has measured."""
    ending = {"finished_at": clock.now(), "waiting_for": ""}
    for run in runs:
        if run.measured:
            succeed(run, why := f"{reason.summary}. {detail}", detail=why)
        else:
            was_late = reason == Reason.DEADLINE and run.waiting_for
            why = f" Until then: {run.waiting_for}" if was_late else ""
            run.move(State.FAILED, reason=reason, detail=detail + why, **ending, **more)
    for request in Request.objects.in_bulk({run.request_id for run in runs}).values():
        settle(request)
