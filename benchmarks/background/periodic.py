"""A thread that does one job again and again, and survives its errors."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TypeVar

from django import db
from django.core.exceptions import ObjectDoesNotExist

from benchmarks.hardware import disk
from benchmarks.wording import first_line

logger = logging.getLogger(__name__)

_T = TypeVar("_T")
DATABASE_AWAY = (db.OperationalError, db.InterfaceError, db.InternalError)
JOIN_SECONDS = 15.0
_KEEP_CONNECTION_SECONDS = 20.0  # a thread that rests for longer gives its connection up


@contextmanager
def repeating(
    name: str,
    job: Callable[[], object],
    interval_s: float,
    first_s: float | None = None,
    wake_up: threading.Event | None = None,
) -> Iterator[None]:
    """With `wake_up`, each call also waits for that event to be set."""
    done = threading.Event()

    def loop() -> None:
        pause_s = interval_s if first_s is None else first_s
        while not done.wait(pause_s):
            if wake_up:
                _sleep_until(wake_up)
            if not done.is_set():
                attempt(name, job)
            pause_s = interval_s
            if interval_s > _KEEP_CONNECTION_SECONDS:
                db.connection.close()
        db.connection.close()

    thread = threading.Thread(target=loop, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        if wake_up:
            wake_up.set()
        thread.join(JOIN_SECONDS)


def _sleep_until(wake_up: threading.Event) -> None:
    if not wake_up.wait(_KEEP_CONNECTION_SECONDS):
        db.connection.close()
        wake_up.wait()
    wake_up.clear()


def attempt(name: str, job: Callable[[], _T]) -> _T | None:
    """Returns the job's result. If the job fails, logs why and returns None."""
    try:
        return job()
    except (*DATABASE_AWAY, ObjectDoesNotExist) as error:  # a restore takes rows away
        _warn(name, "cannot use the database", error)
        db.connection.close()
    except Exception as error:
        if disk.ran_out(error):
            _warn(name, "cannot write", error)
        else:
            logger.exception("%s failed.", name)
    return None


def _warn(name: str, trouble: str, error: Exception) -> None:
    """Logs the trouble once a minute for each job, however often the job is tried."""
    _log_once(name, trouble, first_line(error), int(time.monotonic() / 60))


@lru_cache(maxsize=100)
def _log_once(name: str, trouble: str, cause: str, minute: int) -> None:
    logger.warning("%s %s: %s", name, trouble, cause)
