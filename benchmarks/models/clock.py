"""The database's clock. Hosts' own clocks differ, and every stored time is compared across them."""

import time
from contextlib import suppress
from datetime import datetime, timedelta

from django import db
from django.utils import timezone

_ASK_EVERY_SECONDS = 10
_NOISE = timedelta(milliseconds=50)

_offset = timedelta()
_asked: tuple[float, float] | None = None  # this host's two clocks at the time


def now() -> datetime:
    """The database's time. While it is away, this host's time plus the last known difference."""
    global _asked, _offset
    steady, wall = time.monotonic(), time.time()
    if db.connection.vendor == "postgresql" and _is_stale(steady, wall):
        _asked = steady, wall
        with suppress(db.Error):
            _offset = offset()
    return timezone.now() + _offset


def offset() -> timedelta:
    """How far the database is ahead of this host. Zero if the round trip could explain it."""
    if db.connection.vendor != "postgresql":
        return timedelta()
    db.connection.ensure_connection()
    before = timezone.now()
    with db.connection.wrap_database_errors:
        answer = db.connection.connection.execute("SELECT clock_timestamp()")
        theirs: datetime = answer.fetchone()[0]
    after = timezone.now()
    if before - _NOISE <= theirs <= after + _NOISE:
        return timedelta()
    return theirs - (before + (after - before) / 2)


def _is_stale(steady: float, wall: float) -> bool:
    if _asked is None:
        return True
    passed = steady - _asked[0]
    return passed > _ASK_EVERY_SECONDS or abs(wall - _asked[1] - passed) > 1  # its clock was set
