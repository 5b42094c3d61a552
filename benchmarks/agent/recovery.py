"""Taking over the jobs whose worker has died, or could not reach the database."""

import logging
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from django.conf import settings
from django.db.models import QuerySet

from benchmarks.agent.preparations import preparations_on
from benchmarks.agent.spools import spool_of, spooled_jobs
from benchmarks.agent.trial_upload import TrialUpload
from benchmarks.dispatch.endings import end_trial, release_devices
from benchmarks.engines.base import EngineError
from benchmarks.engines.registry import engine_named
from benchmarks.models import (
    Host,
    InstallState,
    Lab,
    Lease,
    State,
    Trial,
)
from benchmarks.models.host_jobs import kind_and_id
from benchmarks.reasons import Reason
from benchmarks.runner.clocks import restore
from benchmarks.runner.health_watch import health_left_in
from benchmarks.runner.plan import Outcome
from benchmarks.runner.spool import Busy, Spool

logger = logging.getLogger(__name__)


def recover(host: Host, *, thorough: bool = False) -> None:
    """`thorough` also asks the engines for leftovers that no row or spool knows of."""
    jobs = {*(trial.job for trial in _unattended(host)), *spooled_jobs()}
    for rows in preparations_on(host):
        jobs.update(row.job for row in rows.filter(state=InstallState.BUILDING).only("pk"))
    for name in host.engines if thorough else ():
        with suppress(EngineError):
            jobs.update(engine_named(name, settings.BENCHYARD_ENGINES).jobs())
    for job in jobs:
        spool = spool_of(job)
        with suppress(Busy), spool.held():
            _take_over(job, spool, host)
            spool.remove()


def after_restore() -> None:
    """What was running when a backup was made is stopped by its host, and starts afresh."""
    Host.objects.update(seen_at=None)
    interrupt_open_trials("A backup was restored.")
    # A copy must not cancel the original's jobs. A job whose trial has ended stops by itself.
    for trial in Trial.objects.filter(in_slurm=True):
        release_devices(trial)
    Trial.objects.filter(in_slurm=True).update(in_slurm=False)
    Lab.stamp(new_epoch=True)


def interrupt_open_trials(why: str) -> None:
    """Each host then stops its own, and frees their devices."""
    for trial in Trial.objects.filter(state__in=Trial.OPEN):
        lingers = trial.state == State.RUNNING and not trial.slurm_job
        end_trial(trial.pk, Outcome(Reason.INTERRUPTED, why, may_linger=lingers))


def _unattended(host: Host) -> QuerySet[Trial]:
    """The trials that hold a device, less those that a worker can still be expected to claim."""
    holders = Lease.objects.filter(device__host=host, released_at=None).values("trial")
    trials = Trial.objects.filter(pk__in=holders).select_related("install")
    return trials.exclude(state=State.ASSIGNED, device__problem="", device__host__problem="")


def _take_over(job: str, spool: Spool, host: Host) -> None:
    kind, row_id = kind_and_id(job)
    if kind == Trial.KIND and (trial := _unattended(host).filter(pk=row_id).first()):
        _end(trial, spool)
    elif _clear(job, host.engines) and _restore(job, spool):
        for rows in preparations_on(host):
            if kind == rows.model.KIND:
                rows.model.move_all(rows.filter(pk=row_id), InstallState.PENDING)


def _end(trial: Trial, spool: Spool) -> None:
    """Its run goes on at once. Each device stays leased until nothing of it is left there."""
    started = trial.started_at is not None
    cleared = not started or _clear(trial.job, [trial.install.engine])
    _restore(trial.job, spool)
    TrialUpload(trial, spool, resumed=True).finish()
    if trial.is_open or (spool.health() and not trial.health_records.exists()):
        reason = spool.stop_reason() or (Reason.WORKER_LOST if started else Reason.INTERRUPTED)
        outcome = spool.outcome() or Outcome(reason, health=health_left_in(spool))
        end_trial(trial.pk, replace(outcome, may_linger=True))
    held = trial.leases.filter(released_at=None)
    if cleared and held.exclude(device__in=(unrestored := list(spool.undos()))).exists():
        release_devices(trial, keep=unrestored)


def _clear(job: str, engines: list[str]) -> bool:
    try:
        for name in engines:
            engine_named(name, settings.BENCHYARD_ENGINES).remove(job)
    except EngineError as error:
        _warn_once(f"Cannot clear {job} yet: {error}")
        return False
    return True


def _restore(job: str, spool: Spool) -> bool:
    if why := restore(spool):
        _warn_once(f"Cannot restore the card of {job} yet: {why}")
    return not why


@lru_cache(maxsize=100)
def _warn_once(message: str) -> None:
    logger.warning(message)
