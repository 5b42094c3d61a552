"""What the jobs of a host's install worker have in common: installs, copies and checkouts."""

import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django import db
from django.db.models import QuerySet

from benchmarks.agent.spools import spool_of
from benchmarks.models import AssetCopy, Checkout, Host, Install, InstallState, Trial, clock
from benchmarks.models.prepared import Given
from benchmarks.models.transitions import scheduling_lock
from benchmarks.runner.spool import Busy, Spool

logger = logging.getLogger(__name__)

_LOG_CHARACTERS = 200_000
_SAVE_SECONDS = 0.5

Preparation = Install | AssetCopy | Checkout


class Interrupted(Exception):
    """The host's agent is stopping."""


class Unwanted(Exception):
    """Every run that needed the preparation has ended."""


class Progress:
    """Stores how far a preparation has come, and stops it by raising Interrupted or Unwanted."""

    def __init__(self, row: Preparation, spool: Spool, is_wanted: Callable[[], bool]) -> None:
        self.log = ""
        self._row = type(row).objects.filter(pk=row.pk)
        self._spool, self._is_wanted = spool, is_wanted
        self._saved: dict[str, object] = {}
        self._saved_at = -math.inf

    def add_to_log(self, text: str) -> None:
        self.log = (self.log + text)[-_LOG_CHARACTERS:]
        self.note(log=self.log)

    def note(self, **columns: object) -> None:
        if time.monotonic() - self._saved_at < _SAVE_SECONDS:
            return
        self._saved_at = time.monotonic()
        if self._spool.stop_reason():
            raise Interrupted
        try:
            if columns != self._saved:
                self._row.update(**columns)
                self._saved = columns
            if not self._is_wanted():
                raise Unwanted
        except db.Error:  # the work goes on, and the next save makes up for this one
            db.connection.close()


def preparations_on(host: Host | Given) -> tuple[QuerySet[Any], ...]:
    """Its installs, its copies of models and data sets, and its checkouts."""
    return (
        Install.objects.filter(host=host),
        AssetCopy.objects.filter(host=host),
        Checkout.objects.filter(install__host=host),
    )


def prepare_once(
    row: Preparation,
    host_id: int,
    work: Callable[[Progress], None],
    is_wanted: Callable[[], bool] = lambda: True,
) -> None:
    """Claims the row and does its work, unless another process has it."""
    spool = spool_of(row.job)
    with suppress(Busy), spool.held():
        if _claim(row, host_id):
            logger.info("Preparing %s", row)
            work(Progress(row, spool, is_wanted))
            logger.info("The preparation of %s has ended: %s", row, row.state)
        spool.remove()


def _claim(row: Preparation, host_id: int) -> bool:
    """It fails while an exclusive trial has the host. The agent then sends the row again."""
    alone = Trial.objects.filter(state__in=Trial.OPEN, exclusive=True, device__host=host_id)
    with scheduling_lock():
        return not alone.exists() and row.move(InstallState.BUILDING, started_at=clock.now())
