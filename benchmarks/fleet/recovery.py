"""Taking over the jobs whose worker has died, or could not reach the database."""

import logging
from contextlib import suppress

from django.conf import settings

from benchmarks.engines.base import EngineError
from benchmarks.engines.registry import engine_named
from benchmarks.fleet.endings import end_trial
from benchmarks.fleet.spools import spool_of, spooled_jobs
from benchmarks.fleet.uploader import Uploader
from benchmarks.models import Host, Install, Trial
from benchmarks.reasons import Reason
from benchmarks.runner.plan import Outcome
from benchmarks.runner.spool import Busy, Spool

logger = logging.getLogger(__name__)


def recover(host: Host, *, thorough: bool = False) -> None:
    """`thorough` also asks the engines for leftovers that no row or spool knows of."""
    trials = Trial.objects.filter(device__host=host, state="running").only("pk")
    installs = host.installs.filter(state="building").only("pk", "host_id")
    jobs = {trial.job for trial in trials} | {install.job for install in installs}
    jobs.update(spooled_jobs())
    for name in host.engines if thorough else ():
        with suppress(EngineError):
            jobs.update(engine_named(name, settings.BENCHYARD_ENGINES).jobs())
    for job in jobs:
        spool = spool_of(job)
        try:
            with suppress(Busy), spool.held():
                _take_over(job, spool, host)
                spool.remove()
        except EngineError as error:  # its lease stays open, and the next heartbeat tries again
            logger.warning("Cannot clear %s yet: %s", job, error)


def _take_over(job: str, spool: Spool, host: Host) -> None:
    kind, _, number = job.partition("-")
    row_id = int(number) if number.isdecimal() else 0
    running = Trial.objects.filter(pk=row_id, device__host=host, state="running")
    trial = running.select_related("install").first() if kind == "trial" else None
    for name in [trial.install.engine] if trial else host.engines:
        engine_named(name, settings.BENCHYARD_ENGINES).remove(job)
    if trial:
        Uploader(trial, spool).flush(final=True)
        end_trial(trial.pk, spool.outcome() or Outcome(spool.stop_reason() or Reason.WORKER_LOST))
    elif kind == "install":
        Install.move_all(host.installs.filter(pk=row_id), "pending")
