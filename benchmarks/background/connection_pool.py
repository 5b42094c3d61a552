"""A few database connections that the threads of one process take in turns.

Django gives each thread a connection of its own, and a host has a thread for each running trial.
Django's own pool does not serve here: it is for PostgreSQL alone, it hides why the database cannot
be reached, and it waits ever longer before it connects again, until the host counts as silent.
"""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TypeVar

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper

from benchmarks.background.periodic import DATABASE_AWAY

_T = TypeVar("_T")


class ConnectionPool:
    """One connection is always left for urgent work, which must never wait for a lock."""

    def __init__(self, size: int) -> None:
        # The last one that was returned goes out first, so the others connect only when needed.
        self._idle: queue.LifoQueue[BaseDatabaseWrapper] = queue.LifoQueue()
        self._ordinary = threading.Semaphore(size - 1)
        self._thread = threading.local()
        for _ in range(size):
            connection = db.connections.create_connection(db.DEFAULT_DB_ALIAS)
            connection.inc_thread_sharing()
            self._idle.put(connection)

    @contextmanager
    def borrowed(self, *, urgent: bool = False) -> Iterator[None]:
        """Meanwhile this thread's queries go through one of the pool's connections."""
        with ExitStack() as loan:
            self._thread.loan = loan
            loan.enter_context(self._lent(urgent))
            yield

    @contextmanager
    def given_back(self) -> Iterator[None]:
        """For a long wait inside `borrowed`. The database must not be used meanwhile."""
        self._thread.loan.close()
        try:
            yield
        finally:
            self._thread.loan.enter_context(self._lent(urgent=False))
            db.close_old_connections()  # its next use makes sure that it still works

    def lending(self, job: Callable[[], _T], *, urgent: bool = False) -> Callable[[], _T]:
        """The job, with a borrowed connection for each call."""

        def with_a_connection() -> _T:
            with self.borrowed(urgent=urgent):
                return job()

        return with_a_connection

    def close(self) -> None:
        """Disconnects those that are idle. Each connects again when it is next used."""
        with self._idle.mutex:
            for connection in self._idle.queue:
                connection.close()

    @contextmanager
    def _lent(self, urgent: bool) -> Iterator[None]:
        own = db.connections[db.DEFAULT_DB_ALIAS]
        with nullcontext() if urgent else self._ordinary:
            connection = db.connections[db.DEFAULT_DB_ALIAS] = self._idle.get()
            try:
                yield
            except DATABASE_AWAY:
                connection.close()
                self.close()  # whatever ended this one has ended the others too
                raise
            finally:
                db.connections[db.DEFAULT_DB_ALIAS] = own
                self._idle.put(connection)
