"""Giving the runs of a silent host back to the queue."""

import time

from django.conf import settings
from django.db.models import Q, QuerySet

from benchmarks.dispatch.endings import end_trial
from benchmarks.models import Host, State, Trial, clock
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.runner.plan import Outcome
from benchmarks.upkeep.alerts import tell_of_hosts
from benchmarks.wording import duration

SWEEP_SECONDS = 2.0
_LONGEST_GAP_SECONDS = 6.0


class Sweeper:
    """Silence counts only while this could reach the database, for then a host could have too."""

    def __init__(self) -> None:
        self._listening_since = self._heard_at = time.monotonic()

    def sweep(self) -> None:
        began = self._listening_since
        self._listening_since = float("inf")  # unless the database answers
        any_trouble = _troubled_hosts.raw_rows(
            long_ago=clock.now() - settings.BENCHYARD_OFFLINE_AFTER
        )
        now, limit_s = time.monotonic(), settings.BENCHYARD_OFFLINE_AFTER.total_seconds()
        unbroken = now - self._heard_at < _LONGEST_GAP_SECONDS
        self._listening_since, self._heard_at = min(began, now) if unbroken else now, now
        if any_trouble and now - self._listening_since >= limit_s:
            tell_of_hosts()
            for trial in _stranded():
                _give_up(trial, limit_s)


@Prepared
def _troubled_hosts() -> QuerySet[Host, tuple[int]]:
    """Usually there are none, and then a sweep needs no other query."""
    silent = (Q(seen_at__lt=Given("long_ago")) | Q(seen_at=None)) & Q(pool=None)
    return Host.objects.filter(silent | ~Q(problem="") | ~Q(told_of="")).values_list("pk")


def _stranded() -> QuerySet[Trial]:
    """A pool is not judged by silence: its jobs outlive Slurm's controller."""
    long_ago = clock.now() - settings.BENCHYARD_OFFLINE_AFTER
    silent = Q(device__host__seen_at__lt=long_ago) | Q(device__host__seen_at=None)
    trials = Trial.objects.filter(silent, state__in=Trial.OPEN, device__host__pool=None)
    return trials.select_related("device__host")


def _give_up(trial: Trial, limit_s: float) -> None:
    """One that had started keeps its devices until its host has stopped it."""
    detail = f"{trial.device.host} was silent for {duration(limit_s)}."
    with scheduling_lock():
        if still := _stranded().filter(pk=trial.pk).first():
            started = still.state == State.RUNNING
            reason = Reason.WORKER_LOST if started else Reason.INTERRUPTED
            end_trial(trial.pk, Outcome(reason, detail, may_linger=started))
