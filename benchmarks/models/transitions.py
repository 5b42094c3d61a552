"""States, and the one way in which they change."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from enum import StrEnum
from typing import ClassVar, Self

from django.conf import settings
from django.db import connection, models, transaction

from benchmarks.reasons import Reason

_ADVISORY_LOCK = 0x42_59_44_31
_TIMEOUT = "SELECT set_config('idle_in_transaction_session_timeout', %s, true)"


@contextmanager
def brief_transaction(*, locking: bool = False) -> Iterator[None]:
    """A transaction that PostgreSQL ends if its host is cut off in the middle of it.

    That frees its locks, before the heartbeats that wait behind them make other hosts look silent.
    """
    with transaction.atomic():
        if connection.vendor == "postgresql":
            lock = f", pg_advisory_xact_lock({_ADVISORY_LOCK})" if locking else ""
            limit_ms = settings.BENCHYARD_OFFLINE_AFTER.total_seconds() * 1000 / 2
            with connection.cursor() as cursor:
                cursor.execute(_TIMEOUT + lock, [f"{limit_ms:.0f}"])
        yield


def scheduling_lock() -> AbstractContextManager[None]:
    """A transaction that no other change of run states or leases overlaps.

    SQLite's immediate transactions are exclusive as they are.
    """
    return brief_transaction(locking=True)


@contextmanager
def scheduling_lock_across_transactions() -> Iterator[None]:
    """On PostgreSQL. If the block fails, the lock goes only with the connection."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_lock(%s)", [_ADVISORY_LOCK])
        yield
        cursor.execute("SELECT pg_advisory_unlock(%s)", [_ADVISORY_LOCK])


@contextmanager
def one_moment() -> Iterator[None]:
    """Many reads that all see the same data, whatever is written or deleted meanwhile.

    It is not Django's own transaction, which on SQLite would keep every writer waiting.
    """
    if connection.in_atomic_block:
        yield
        return
    begin = (
        "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
        if connection.vendor == "postgresql"
        else "BEGIN DEFERRED"
    )
    with connection.cursor() as cursor:
        cursor.execute(begin)
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


class Stateful(models.Model):
    # For each state, those that it may be reached from.
    MOVES: ClassVar[Mapping[StrEnum, tuple[StrEnum, ...]]]
    OPEN: ClassVar[tuple[StrEnum, ...]]

    state = models.CharField(max_length=16)

    class Meta:
        abstract = True

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN

    def move(self, state: StrEnum, **changes: object) -> bool:
        """Returns whether this caller won. If not, nothing is changed."""
        rows = type(self)._default_manager.filter(pk=self.pk, state__in=self.MOVES[state])
        if not rows.update(state=state, **changes):
            return False
        for name, value in {"state": state, **changes}.items():
            setattr(self, name, value)
        return True

    @classmethod
    def move_all(cls, rows: models.QuerySet[Self], state: StrEnum, **changes: object) -> int:
        return rows.filter(state__in=cls.MOVES[state]).update(state=state, **changes)


class Explained(models.Model):
    """For runs and trials, which store a reason for every end but success."""

    reason = models.CharField(max_length=32, blank=True)
    detail = models.TextField(blank=True)
    excerpt = models.JSONField(default=list, help_text="The log's lines that show it.")

    class Meta:
        abstract = True

    @property
    def cause(self) -> Reason | None:
        return Reason(self.reason) if self.reason else None
