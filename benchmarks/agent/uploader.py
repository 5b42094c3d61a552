"""A host's one uploader. It copies the spools of all running trials to the database, in one
transaction for them all, and passes each trial its cancel or its further budget."""

import itertools
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from django import db
from django.db.models import QuerySet

from benchmarks.agent.trial_upload import Stream, TrialUpload, mark_sent, store_unsent
from benchmarks.background.periodic import attempt
from benchmarks.models import Trial
from benchmarks.models.bulk import set_unless_locked
from benchmarks.models.prepared import IsAmong, Prepared
from benchmarks.models.transitions import brief_transaction
from benchmarks.reasons import Reason
from benchmarks.runner.spool import Spool

UPLOAD_SECONDS = 0.3
# Every query takes CPU time from the workloads, so only readings go with every upload.
_UPLOADS_FOR_OUTPUT = 3
_UPLOADS_FOR_RECORDS = 15  # no page waits for events or profiles


class _Turn(NamedTuple):
    """What one upload sends besides the readings."""

    has_output: bool
    has_records: bool


class Uploader:
    def __init__(self) -> None:
        self._uploads: list[TrialUpload] = []
        self._lock = threading.Lock()
        self._numbers = itertools.count()

    @contextmanager
    def following(self, upload: TrialUpload) -> Iterator[None]:
        """Afterwards no part of the trial is on its way, and the caller finishes the upload."""
        with self._lock:
            self._uploads.append(upload)
        try:
            yield
        finally:
            with self._lock:
                self._uploads.remove(upload)

    def upload(self) -> None:
        """Call it every `UPLOAD_SECONDS`. What the database does not take is sent again."""
        number = next(self._numbers)
        turn = _Turn(number % _UPLOADS_FOR_OUTPUT == 0, number % _UPLOADS_FOR_RECORDS == 0)
        with self._lock:
            if not self._uploads:
                return
            for upload in self._uploads:
                attempt(f"Reading the spool of {upload.trial}", partial(_collect, upload, turn))
            try:
                _send(self._uploads, turn)
            except (db.IntegrityError, db.DataError):  # one trial's rows must not hold up the rest
                for upload in self._uploads:
                    with suppress(db.IntegrityError, db.DataError):  # `finish` will report it
                        _send([upload], turn)


def _collect(upload: TrialUpload, turn: _Turn) -> None:
    due: list[Stream] = []
    # A trial on the CPU shares its cores with this process, so even its readings wait.
    if turn.has_output or upload.trial.device.kind == "gpu":
        due += upload.readings
    if turn.has_output:
        due += upload.output
    if turn.has_records:
        due += upload.records
    for stream in due:
        if not stream.unsent.rows:  # the spool keeps the rest for as long as the database is away
            stream.collect()


def _send(uploads: list[TrialUpload], turn: _Turn) -> None:
    streams = [stream for upload in uploads for stream in upload.streams]
    if turn.has_output:
        with brief_transaction():
            _relay_orders(uploads)
            store_unsent(streams)
            known = ((one.trial.pk, one.spool.progress()) for one in uploads)
            set_unless_locked(Trial, "progress", {pk: value for pk, value in known if value})
    else:
        store_unsent(streams)
    mark_sent(streams)


@Prepared
def _orders() -> QuerySet[Trial]:
    trials = Trial.objects.filter(IsAmong("pk")).order_by()
    return trials.only("state", "cancel_asked", "reserved", "price")


def _relay_orders(uploads: list[TrialUpload]) -> None:
    orders = {row.pk: row for row in _orders.instances(upload.trial.pk for upload in uploads)}
    for upload in uploads:
        relay = partial(_relay, orders.get(upload.trial.pk), upload.spool)
        attempt(f"Steering {upload.trial}", relay)


def _relay(orders: Trial | None, spool: Spool) -> None:
    if not (orders and orders.is_open):  # its run has gone elsewhere, or has been deleted
        spool.request_stop(Reason.WORKER_LOST)
    elif orders.cancel_asked:
        spool.request_stop(Reason.CANCELLED)
    elif orders.paid_s:
        spool.pay_for(orders.paid_s)
