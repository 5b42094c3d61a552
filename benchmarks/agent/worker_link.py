"""How a device's worker gets a trial from its host's agent.

The worker has no database connection, or a host would need one for each card. When Celery brings
it a trial's id, it opens a link to the agent. The agent claims the trial and sends its plan, the
worker runs that plan and sends the outcome, and the agent stores it.

Links are opened through the *intake*, a pair of sockets that the agent makes and its workers
inherit. The intake has no address, so no other process can reach it.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from multiprocessing.reduction import recv_handle, send_handle

from django.conf import settings

from benchmarks.engines.base import Engine
from benchmarks.engines.registry import engine_named
from benchmarks.reasons import Reason
from benchmarks.runner.plan import Outcome, Plan
from benchmarks.runner.spool import Spool
from benchmarks.runner.trial import run_trial

_ID_BYTES = 32


class WorkerLost(Exception):
    """The worker died before it had sent an outcome."""


class Intake:
    """The agent's end."""

    def __init__(self) -> None:
        self._own, self._workers = socket.socketpair(type=socket.SOCK_SEQPACKET)

    @property
    def workers_descriptor(self) -> int:
        return self._workers.fileno()

    def __iter__(self) -> Iterator[tuple[int, "Worker"]]:
        """Each trial's id with the worker that asks for it, until `stop` is called."""
        while (asked := socket.recv_fds(self._own, _ID_BYTES, 1))[0]:
            for descriptor in asked[1]:
                yield int(asked[0]), Worker(Connection(descriptor))

    def stop(self) -> None:
        self._own.shutdown(socket.SHUT_RD)

    def close(self) -> None:
        self._own.close()
        self._workers.close()


class Worker:
    """A device's worker as the agent sees it, for the length of one trial."""

    def __init__(self, link: Connection) -> None:
        self._link = link

    def run(self, plan: Plan, engine: Engine, spool: Spool) -> Outcome:
        """As `run_trial`, in the worker's process. The worker shares the lock on the spool, which
        therefore stays held if the agent dies first."""
        try:
            self._link.send((plan, engine.name, spool.folder))
            send_handle(self._link, spool.lock, None)
            answer: Outcome | OSError = self._link.recv()
        except (EOFError, OSError):
            raise WorkerLost from None
        if isinstance(answer, OSError):
            raise answer
        return answer

    def close(self) -> None:
        self._link.close()


class AgentLink:
    """The worker's end."""

    def __init__(self) -> None:
        self._intake: socket.socket | None = None
        self._running: Spool | None = None

    def open(self, descriptor: int) -> None:
        self._intake = socket.socket(fileno=descriptor)

    def work_on(self, trial_id: int) -> None:
        """Runs each plan that the agent sends: the trial's, and after a failure its controls."""
        assert self._intake, "only an agent starts workers"
        link, agents_end = Pipe()
        with closing(link), suppress(EOFError, ConnectionError):  # the agent has finished, or died
            with closing(agents_end):
                socket.send_fds(self._intake, [b"%d" % trial_id], [agents_end.fileno()])
            while True:
                plan, engine, folder = link.recv()
                link.send(self._run(plan, engine, Spool(folder), recv_handle(link)))

    def stop_trial(self) -> None:
        if spool := self._running:
            with suppress(OSError):  # it has just ended
                spool.request_stop(Reason.WORKER_LOST)

    def _run(self, plan: Plan, engine: str, spool: Spool, lock: int) -> Outcome | OSError:
        self._running = spool
        try:
            return run_trial(plan, engine_named(engine, settings.BENCHYARD_ENGINES), spool)
        except OSError as error:
            return error
        finally:
            self._running = None
            os.close(lock)
