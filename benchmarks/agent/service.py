"""The host agent: it registers the host, beats its heart, and keeps a worker for each device."""

import fcntl
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db.models import Q, QuerySet, Value

from benchmarks.agent.device_inventory import Inventory, report_engines
from benchmarks.agent.preparations import preparations_on
from benchmarks.agent.recovery import recover
from benchmarks.agent.running_trials import RunningTrials
from benchmarks.agent.spools import spool_of, spooled_jobs
from benchmarks.agent.stack_inventory import report_stacks
from benchmarks.background.child_processes import Child
from benchmarks.background.connection_pool import ConnectionPool
from benchmarks.background.periodic import attempt, repeating
from benchmarks.dispatch import worker_messages
from benchmarks.dispatch.passes import dispatch
from benchmarks.models import (
    InstallState,
    Lease,
    State,
    Trial,
    clock,
)
from benchmarks.models.host_jobs import job_name
from benchmarks.models.hosts import queue_of_device
from benchmarks.models.prepared import Given, Prepared
from benchmarks.reasons import Reason

_HEARTBEAT_SECONDS = 2.0
_ENGINE_CHECK_SECONDS = 10.0
_STACK_CHECK_SECONDS = 120.0
_RESEND_AFTER = timedelta(seconds=3)
_STOP_SECONDS = 10.0


class AlreadyRunning(Exception):
    """Another agent works from the same home folder."""


@contextmanager
def running_agent(connections: ConnectionPool) -> Iterator["Agent"]:
    """Enter and leave it with a connection of `connections`, which its threads then share."""
    lending = connections.lending
    with _only_agent(), closing(Inventory()) as inventory, ExitStack() as parts:
        trials, host = RunningTrials(connections), inventory.host
        agent = Agent(inventory, trials)
        parts.callback(agent.sign_off)
        parts.enter_context(trials.served())
        parts.callback(agent.stop_workers)
        agent.start()
        heartbeat = lending(inventory.report, urgent=True)
        check_engines = lending(partial(report_engines, host))
        check_stacks = lending(partial(report_stacks, host))
        with (
            repeating("The heartbeat", heartbeat, _HEARTBEAT_SECONDS),
            repeating("The engine check", check_engines, _ENGINE_CHECK_SECONDS),
            repeating("The stack check", check_stacks, _STACK_CHECK_SECONDS, first_s=0),
            repeating("The agent", lending(agent.look_after), _HEARTBEAT_SECONDS),
        ):
            yield agent


class Agent:
    def __init__(self, inventory: Inventory, trials: RunningTrials) -> None:
        self._inventory, self._host, self._trials = inventory, inventory.host, trials
        self._workers: dict[tuple[str, ...], Child] = {}  # by the queues that they serve

    @property
    def summary(self) -> str:
        host = self._host
        devices = ", ".join(facts.model for facts in self._inventory.facts)
        summary = f"{host.name} offers: {devices}. Engines: {', '.join(host.engines)}."
        return f"{summary}\nGPU problem: {host.gpu_problem}" if host.gpu_problem else summary

    def drain(self) -> bool:
        """Takes no new work. Returns whether its last trial has ended, and has been stored."""
        self._inventory.take_no_more()
        return not Trial.objects.filter(device__host=self._host, state__in=Trial.OPEN).exists()

    def start(self) -> None:
        _ask_jobs_to_stop(Reason.WORKER_LOST)  # those of a killed agent's workers
        recover(self._host, thorough=True)  # before a worker can put anything beside an orphan
        self._inventory.report()
        self.look_after()
        dispatch()

    def look_after(self) -> None:
        self._keep_workers_running()
        running = self._trials.ids
        rows = _open_jobs.raw_rows(host=self._host.pk, long_ago=clock.now() - _RESEND_AFTER)
        jobs = {*(job_name(kind, row_id) for kind, row_id in rows), *spooled_jobs()}
        if jobs - {job_name(Trial.KIND, trial_id) for trial_id in (*running, *self._trials.ids)}:
            recover(self._host)
            self._resend()

    def stop_workers(self) -> None:
        attempt("Stopping", self._inventory.take_no_more)
        deadline = time.monotonic() + _STOP_SECONDS
        # Again and again, because a worker may take up a trial that was already assigned.
        while _ask_jobs_to_stop(Reason.INTERRUPTED) and time.monotonic() < deadline:
            time.sleep(0.1)
        # A worker without a job holds nothing worth the seconds of Celery's own shutdown.
        for workers in self._workers.values():
            workers.kill()

    def sign_off(self) -> None:
        attempt("Clearing up", lambda: recover(self._host, thorough=True))
        attempt("Signing off", self._inventory.sign_off)  # last: the portal then takes its trials

    def _keep_workers_running(self) -> None:
        """Cards that are found later, after a driver's reload, get workers in a further process."""
        queues = [queue_of_device(facts.id) for facts in self._inventory.facts]
        served = {queue for together in self._workers for queue in together}
        if new := tuple(one for one in (*queues, self._host.install_queue) if one not in served):
            intake = self._trials.intake.workers_descriptor
            command = [sys.executable, "-P", "-m", "portal.workers", str(intake), *new]
            name = f"The parent of the workers, number {len(self._workers) + 1},"
            self._workers[new] = Child(name, command, keep_fds=[intake])
        for workers in self._workers.values():
            workers.keep_running()

    def _resend(self) -> None:
        long_ago = clock.now() - _RESEND_AFTER
        unclaimed = Trial.objects.filter(state=State.ASSIGNED, assigned_at__lt=long_ago)
        for trial in unclaimed.filter(device__host=self._host).select_related("device"):
            worker_messages.announce_trial(trial)
        installs, copies, checkouts = orders = preparations_on(self._host)
        if any(rows.filter(state=InstallState.BUILDING).exists() for rows in orders):
            return  # or the messages would pile up
        ordered = Q(
            state__in=(InstallState.PENDING, InstallState.REMOVING), created_at__lt=long_ago
        )
        for install in installs.filter(ordered, engine__in=self._host.engines):
            worker_messages.announce_install(install)
        for copy in copies.filter(ordered):
            worker_messages.announce_copy(copy)
        for checkout in checkouts.filter(ordered):
            worker_messages.announce_checkout(checkout)


def _ask_jobs_to_stop(reason: Reason) -> bool:
    """Returns whether there are any."""
    for job in (jobs := spooled_jobs()):
        with suppress(OSError):  # it has just finished
            spool_of(job).request_stop(reason)
    return bool(jobs)


@Prepared
def _open_jobs() -> QuerySet[Lease, tuple[str, int]]:
    """The kind and number of each job that holds one of a host's devices, or is ordered there. A
    trial that has only just been assigned is left out."""
    host = Given("host")
    new = Q(trial__state=State.ASSIGNED, taken_at__gte=Given("long_ago"))
    leases = Lease.objects.filter(~new, device__host=host, released_at=None)
    ordered = (
        rows.filter(state__in=rows.model.OPEN).order_by().values_list(Value(rows.model.KIND), "pk")
        for rows in preparations_on(host)
    )
    return leases.values_list(Value(Trial.KIND), "trial").union(*ordered, all=True)


@contextmanager
def _only_agent() -> Iterator[None]:
    with (settings.BENCHYARD_HOME / "agent.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise AlreadyRunning from None
        yield
