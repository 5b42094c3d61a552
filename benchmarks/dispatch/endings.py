"""How trials, runs and requests end."""

import logging
from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet

from accounts.models import User
from benchmarks.dispatch.accounting import bill, book, leases_of, usage_of
from benchmarks.dispatch.idleness import blocked_by
from benchmarks.dispatch.passes import dispatch
from benchmarks.dispatch.quarantine import judge_cards
from benchmarks.dispatch.run_updates import run_updates
from benchmarks.models import Device, Lease, Purpose, Request, Run, Stack, State, Trial, clock
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.results.aggregation import partners
from benchmarks.results.card_health import keep_health
from benchmarks.results.conclusions import settle, succeed
from benchmarks.results.interference import assess_trial
from benchmarks.runner.plan import Outcome

logger = logging.getLogger(__name__)

MAX_LOST_TRIALS = 3
_UNPLACED = {"device": None, "device_model": "", "device_kind": "", "stack": None}

# A trial that ends for one of these says nothing about its run, which gets another.
_TRIAL_STATES = {
    "": State.SUCCEEDED,
    Reason.CANCELLED: State.CANCELLED,
    Reason.WORKER_LOST: State.LOST,
    Reason.INTERRUPTED: State.LOST,
    Reason.STACK_UNAVAILABLE: State.LOST,
    Reason.ASSET_UNAVAILABLE: State.LOST,
    Reason.CHECKOUT_UNAVAILABLE: State.LOST,
}


@Prepared
def _trial() -> QuerySet[Trial]:
    related = ("run__request", "run__definition", "device__host", "install__stack")
    unread = (
        *("run__words", "run__request__asked", "run__request__left_out", "device__ranges"),
        *("device__links", "device__health", "install__log", "install__stack__script"),
    )
    return Trial.objects.filter(pk=Given("pk")).select_related(*related).defer(*unread).order_by()


def end_trial(trial_id: int, outcome: Outcome) -> None:
    """Records the outcome, unless the trial has ended already.

    This frees its devices, unless the workload may linger. Then `release_devices` does, later.
    """
    with scheduling_lock():
        trial = next(iter(_trial.instances(pk=trial_id)), None)
        if trial and _close(trial, outcome):  # a restore may have taken it away
            _advance_run(trial, outcome)
            settle(trial.run.request)
            logger.info("%s %s%s", trial, trial.state, outcome.reason and f": {outcome.reason}")
        elif trial:
            keep_health(trial, outcome.health)
        transaction.on_commit(dispatch)


def withdraw_trial(trial: Trial, card: Device, why: str) -> None:
    """A card turned out not to be idle. Nothing has happened yet, so the trial is not kept."""
    with scheduling_lock():
        Device.objects.filter(pk=card.pk).update(**blocked_by(card, why))
        if Trial.objects.filter(pk=trial.pk, state=State.ASSIGNED).delete()[0]:
            run = trial.run
            unplaced = {**_UNPLACED, **({"setting": None} if run.eco else {})}
            run.move(State.QUEUED, **({} if run.trials.exists() else unplaced))
            if not Trial.objects.filter(run__request=run.request_id).exists():
                run.request.move(State.QUEUED, chosen_model="", chosen_hosts={})  # it is free again
    dispatch()


def release_devices(trial: Trial, keep: Collection[str] = ()) -> None:
    """Ends its leases, but for those on the cards in `keep`."""
    with scheduling_lock():
        _release(trial, keep)
    dispatch()


def cancel_request(request: Request, by: User | None) -> None:
    with scheduling_lock():
        Request.objects.filter(pk=request.pk, state__in=Request.OPEN).update(cancel_asked=True)
        _cancel(request, request.runs.all(), by)
    request.refresh_from_db()
    dispatch()


def cancel_run(run: Run, by: User) -> None:
    with scheduling_lock():
        _cancel(run.request, Run.objects.filter(pk=run.pk), by)
    dispatch()


def _cancel(request: Request, runs: QuerySet[Run], by: User | None) -> None:
    """Waiting runs end now. A running one is asked, and ends when its worker has stopped it."""
    runs.filter(state=State.RUNNING, cancelled_by=None).update(cancelled_by=by)
    trials = Trial.objects.filter(run__in=runs, state__in=Trial.OPEN)
    trials.update(cancel_asked=True)
    for trial in trials.filter(state=State.ASSIGNED).select_related("run"):
        _close(trial, cancelled := Outcome(Reason.CANCELLED))
        _advance_run(trial, cancelled)
    ending = {"reason": Reason.CANCELLED, "cancelled_by": by, "finished_at": clock.now()}
    Run.move_all(runs.filter(state__in=Run.WAITING), State.CANCELLED, waiting_for="", **ending)
    settle(request)


def _close(trial: Trial, outcome: Outcome) -> bool:
    now = clock.now()
    if trial.started_at and outcome.duration_s is not None:  # the outcome may arrive late
        now = min(now, trial.started_at + timedelta(seconds=outcome.duration_s))
    closed = trial.move(
        _TRIAL_STATES.get(outcome.reason, State.FAILED),
        reason=outcome.reason,
        detail=outcome.detail,
        excerpt=outcome.excerpt,
        faulty_devices=list(outcome.faulty_devices) or None,
        finished_at=now,
        measurement=outcome.measurement,
        layers=outcome.layers,
        environment=_environment(trial, outcome),
        **assess_trial(trial, outcome),
        **usage_of(trial, outcome),
    )
    if closed:
        trial.keep_metrics(outcome.metrics)
        keep_health(trial, outcome.health)
        book(trial, outcome)
        judge_cards(trial, outcome)
    if closed and not outcome.may_linger:
        _release(trial)
    return closed


def _environment(trial: Trial, outcome: Outcome) -> dict[str, object]:
    """A workload may report any fact, but not which cards, models or commit it was given."""
    ours = ["device_id", "further_devices"] if "device_id" in trial.environment else []
    ours += trial.environment.keys() & {"assets", "commit"}
    reported = {name: fact for name, fact in outcome.environment.items() if name not in ours}
    return {**trial.environment, **reported}


def _release(trial: Trial, keep: Collection[str] = ()) -> None:
    now = clock.now()
    held = {one.device_id: one.pk for one in leases_of(trial) if not one.released_at}
    freed = held.keys() - keep
    if trial.started_at:
        Device.objects.filter(pk__in=freed & set(trial.device_ids)).update(released_at=now)
    Lease.objects.filter(pk__in=[held[device_id] for device_id in freed]).update(released_at=now)


def _has_gone(trial: Trial) -> bool:
    """Whether one of its cards has. A host that was stopped on purpose is expected back."""
    host, cards = trial.device.host, Device.objects.filter(pk__in=trial.device_ids)
    return (host.seen_at is not None and not host.online) or cards.exclude(quarantine="").exists()


def _advance_run(trial: Trial, outcome: Outcome) -> None:
    run, learnt = trial.run, run_updates(trial, outcome)
    retry = trial.state == State.LOST and _times_lost(run) < MAX_LOST_TRIALS
    if retry and run.open_demand and _has_gone(trial):
        retry = bool(learnt := _elsewhere(trial))
    if trial.measurement:
        if trial.install.stack.untried:
            Stack.objects.filter(pk=trial.install.stack_id).update(untried=False)
        _lead_partners(trial)
    more_to_do = retry or (learnt["trials_left"] or run.profiling if trial.measurement else learnt)
    ending = {"finished_at": trial.finished_at, "waiting_for": "", **learnt}
    if trial.state == State.CANCELLED or (trial.cancel_asked and more_to_do):
        detail = trial.detail if trial.state == State.CANCELLED else ""
        run.move(State.CANCELLED, reason=Reason.CANCELLED, detail=detail, **ending)
    elif more_to_do:
        run.move(State.QUEUED, **learnt)
    elif run.measured or trial.measurement:
        succeed(
            run, f"Trial {trial.number}: {trial.cause.summary}." if trial.cause else "", **ending
        )
    else:
        run.move(
            State.FAILED, reason=trial.reason, detail=trial.detail, excerpt=trial.excerpt, **ending
        )
    bill(trial, tried_again=run.state == State.QUEUED)


def _times_lost(run: Run) -> int:
    return run.trials.filter(state=State.LOST).exclude(reason=Reason.INTERRUPTED).count()


def _elsewhere(trial: Trial) -> dict[str, object]:
    """Changes that let a run whose card has gone begin again on another. Empty if it cannot."""
    run = trial.run
    if not run.measured:
        searches = {"batch_size": None} if run.search_from else {}
        return {"demand": run.open_demand, "open_demand": None, **searches}
    if trial.purpose != Purpose.MEASURE or run.search_from or run.interleave_group is not None:
        return {}  # a profile, a largest batch and interleaving all belong to the card
    kept = {name: run.demand[name] for name in ("stacks", "engine")}
    return {"demand": {**run.open_demand, **kept}, "open_demand": None}


def _lead_partners(trial: Trial) -> None:
    """The runs that take turns with it keep to its cards, and those that have enough now end."""
    if trial.run.interleave_group is None:
        return
    for other in partners(trial.run).filter(state__in=Run.WAITING):
        if not other.purposes_left:
            succeed(other)
        elif not other.open_demand:
            first, *further = trial.device_ids
            demand = {**other.demand, "device": first, "further_devices": further}
            Run.objects.filter(pk=other.pk).update(demand=demand, open_demand=other.demand)
