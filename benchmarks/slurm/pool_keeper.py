"""The portal's side of a pool: it submits assigned trials, and follows their jobs to the end."""

import time
from contextlib import suppress

from django.conf import settings
from django.db.models import QuerySet

from benchmarks.dispatch.endings import end_trial, release_devices
from benchmarks.dispatch.passes import dispatch
from benchmarks.models import Host, Pool, Run, State, Trial, clock
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.runner.plan import Outcome
from benchmarks.slurm import batch
from benchmarks.slurm.commands import Job, Slurm, SlurmAway, SlurmError
from benchmarks.slurm.slots import host_of

TICK_SECONDS = 0.5
_ASK_SLURM_SECONDS = 3.0  # its controller serves a whole cluster


class Keeper:
    def __init__(self) -> None:
        self._slurm = Slurm(settings.BENCHYARD_SECRET_JOB_ENVIRONMENT)
        self._limits: dict[int, int | None] = {}  # of the pools that answer
        self._asked_at, self._has_pools = -_ASK_SLURM_SECONDS, False

    def tick(self) -> None:
        if time.monotonic() - self._asked_at >= _ASK_SLURM_SECONDS:
            self._asked_at = time.monotonic()
            self._has_pools = Pool.objects.exists()
            for pool in Pool.in_use() if self._has_pools else ():
                self._report(pool)
            if not self._has_pools:
                return
            with suppress(SlurmError):  # the pool's own row says so
                self._follow(list(_trials().filter(in_slurm=True)))
        for trial in (
            _trials().filter(state=State.ASSIGNED, slurm_job="") if self._has_pools else ()
        ):
            self._submit(trial)

    def _report(self, pool: Pool) -> None:
        row, known = Host.objects.filter(pk=host_of(pool).pk), pool.pk in self._limits
        try:
            self._limits[pool.pk] = self._slurm.time_limit_s(pool.partition)
        except SlurmError as error:
            self._limits.pop(pool.pk, None)
            row.update(seen_at=clock.now(), problem=str(error))
        else:
            row.update(seen_at=clock.now(), problem="")
            if not known:
                dispatch()

    def _submit(self, trial: Trial) -> None:
        pool = trial.device.host.pool
        if _end_if_late(trial) or pool is None:
            return
        try:
            if pool.pk not in self._limits:
                raise SlurmAway(trial.device.host.problem)
            options = batch.options(pool, trial, self._limits[pool.pk])
            job_id = self._slurm.submit(batch.script(pool, trial), options)
        except SlurmAway as error:
            self._limits.pop(pool.pk, None)  # until it is asked again
            _say(trial, f"Waiting for Slurm to take its job. {error}")
        except SlurmError as error:
            end_trial(trial.pk, Outcome(Reason.PLATFORM_ERROR, str(error)))
        else:
            # A job that is not the one recorded finds that out when it starts, and ends.
            Trial.objects.filter(pk=trial.pk, slurm_job="").update(slurm_job=job_id, in_slurm=True)
            _say(trial, f"Slurm has it as job {job_id}.")

    def _follow(self, trials: list[Trial]) -> None:
        """Holds the trials against Slurm's jobs. They were read first, so Slurm has heard of
        each."""
        jobs = self._slurm.jobs() if trials else {}
        for trial in trials:
            job = jobs.get(trial.slurm_job)
            if job is None or not batch.is_job_of(trial, job):
                past = self._slurm.past_state(trial.slurm_job) if trial.is_open and not job else ""
                _settle(trial, Job("", past))
            elif job.ended:
                _settle(trial, job)
            elif job.state != "COMPLETING":
                self._watch(trial, job)

    def _watch(self, trial: Trial, job: Job) -> None:
        pending = job.state == "PENDING"
        given_up = trial.state == State.LOST or (
            pending and (not trial.is_open or _end_if_late(trial))
        )
        if trial.cancel_asked or given_up:
            self._slurm.cancel(trial.slurm_job)
        elif pending:
            _say(trial, f"Job {trial.slurm_job} is pending in Slurm ({job.reason}).")


def _trials() -> QuerySet[Trial]:
    pooled = Trial.objects.filter(device__host__pool__isnull=False)
    return pooled.select_related("device__host__pool", "run__request")


def _settle(trial: Trial, job: Job) -> None:
    with scheduling_lock():
        trial.refresh_from_db()  # its runner may have had the last word meanwhile
        end_trial(trial.pk, batch.outcome_of(trial, job))
    release_devices(trial)
    Trial.objects.filter(pk=trial.pk).update(in_slurm=False)


def _end_if_late(trial: Trial) -> bool:
    deadline = trial.run.request.deadline
    if late := deadline is not None and deadline <= clock.now():
        detail = "It was still waiting for Slurm when the deadline passed."
        end_trial(trial.pk, Outcome(Reason.DEADLINE, detail))
    return late


def _say(trial: Trial, why: str) -> None:
    waiting = Run.objects.filter(trials=trial, trials__state=State.ASSIGNED)
    waiting.exclude(waiting_for=why).update(waiting_for=why)
