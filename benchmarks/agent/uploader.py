"""Copying a spool to the database, beside the runner and without ever holding it up."""

import itertools
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from django import db
from django.db.backends.base.base import BaseDatabaseWrapper

from benchmarks.analysis import telemetry
from benchmarks.analysis.steps import step_samples
from benchmarks.models import Chunk, TelemetryBlock, Trial
from benchmarks.reasons import Reason
from benchmarks.runner.spool import EVENTS, IN_FLIGHT, LOG, PROFILE, Spool, samples_of

logger = logging.getLogger(__name__)

_FLUSH_SECONDS = 0.5
_FLUSHES_FOR_EVENTS = 10  # no page waits for them
_CHUNK_BYTES = 2**19
_CHUNKS_MERGED = 100


class Uploader:
    """Starts from what the database has, so a new one can finish what a dead one began."""

    def __init__(self, trial: Trial, spool: Spool) -> None:
        self._trial, self._spool = trial, spool
        self._readings = [
            _Samples(trial, spool, telemetry.readings_of(at), samples_of(at))
            for at in range(len(trial.device_ids))
        ]
        self._steps = _Samples(trial, spool, telemetry.STEPS, EVENTS)
        self._in_flight = _Samples(trial, spool, telemetry.REQUESTS, IN_FLIGHT)
        self._log, self._events, self._profile = (
            _Bytes(trial, spool, stream) for stream in (LOG, EVENTS, PROFILE)
        )

    def flush(self, *, final: bool = False, number: int = 0) -> None:
        """What can wait goes only with some numbers: every query takes CPU from the host."""
        row = Trial.objects.filter(pk=self._trial.pk)
        if not number % 2:
            orders = row.only("state", "cancel_asked", "reserved", "price").order_by().first()
            if not final:
                self._relay(orders)
            if not orders:  # deleted. One that is only lost still adds to its log and telemetry
                return
        for readings in self._readings:
            readings.upload(final)
        if number % 2 or not number:
            self._log.upload(final)
            self._steps.upload(final)
            if self._spool.read(IN_FLIGHT, 0, 1):  # most trials have none, and are spared a query
                self._in_flight.upload(final)
            if progress := self._spool.progress():
                row.update(progress=progress)
        if not number % _FLUSHES_FOR_EVENTS:
            self._events.upload(final)
            self._profile.upload(final)

    @contextmanager
    def running(self, *, borrowing: bool = False) -> Iterator[None]:
        """With `borrowing` it takes this thread's connection, which must not be used meanwhile."""
        done, alias = threading.Event(), db.DEFAULT_DB_ALIAS
        connection = db.connections[alias] if borrowing else db.connections.create_connection(alias)
        thread = threading.Thread(
            target=self._run, args=[done, connection], name="uploader", daemon=True
        )
        connection.inc_thread_sharing()
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            if not borrowing:
                connection.close()
            connection.dec_thread_sharing()

    def _relay(self, orders: Trial | None) -> None:
        if not (orders and orders.is_open):  # its run has gone elsewhere
            self._spool.request_stop(Reason.WORKER_LOST)
        elif orders.cancel_asked:
            self._spool.request_stop(Reason.CANCELLED)
        elif orders.paid_s:
            self._spool.pay_for(orders.paid_s)

    def _run(self, done: threading.Event, connection: BaseDatabaseWrapper) -> None:
        db.connections[db.DEFAULT_DB_ALIAS], failing = connection, False
        for number in itertools.count():
            if done.wait(_FLUSH_SECONDS):
                break
            try:
                self.flush(number=number)
                failing = False
            except (db.Error, OSError) as error:
                if not failing:
                    logger.warning("%s goes on, but cannot be uploaded: %s", self._trial, error)
                failing = True
                connection.close()


class _Bytes:
    """Each flush adds a small chunk. They are merged when there are many, and at the end."""

    def __init__(self, trial: Trial, spool: Spool, stream: str) -> None:
        self._trial, self._spool, self._stream = trial, spool, stream
        self._size: int | None = None
        self._merged = self._loose = 0

    def upload(self, final: bool) -> None:
        if self._size is None:
            if not self._spool.read(self._stream, 0, 1):
                return
            self._size = self._merged = Chunk.size(self._trial, self._stream)
        while data := self._spool.read(self._stream, self._size, _CHUNK_BYTES):
            if self._stream == LOG and b"\n" in data:  # a reader never gets half a character
                data = data[: data.rindex(b"\n") + 1]
            Chunk.write(self._trial, self._stream, self._size, data, merge=False)
            self._size += len(data)
            self._loose += 1
            if self._loose >= _CHUNKS_MERGED or self._size - self._merged >= _CHUNK_BYTES:
                self._merge(self._size)
        if final:
            self._merge(self._size)

    def _merge(self, size: int) -> None:
        if self._loose > 1:
            data = self._spool.read(self._stream, self._merged, size - self._merged)
            if len(data) == size - self._merged:  # or the spool has been cleared away
                Chunk.write(self._trial, self._stream, self._merged, data, merge=True)
        self._merged, self._loose = size, 0


class _Samples:
    """Each flush adds a small block. They are merged when they fill one, and at the end."""

    def __init__(self, trial: Trial, spool: Spool, series: str, stream: str) -> None:
        self._trial, self._spool, self._series, self._stream = trial, spool, series, stream
        self._offset: int | None = None  # of the block that is not yet full
        self._block: list[telemetry.Sample] = []
        self._read_to = self._skip = self._sent = 0

    def upload(self, final: bool) -> None:
        full, steps = TelemetryBlock.FULL, self._series == telemetry.STEPS
        if self._offset is None:
            self._offset = self._skip = (
                TelemetryBlock.size(self._trial, self._series) // full * full
            )
        self._write_full_blocks()  # any that the database would not take last time
        for record, after in self._spool.records(self._stream, self._read_to):
            samples = list(step_samples(record)) if steps else [record]
            self._block += samples[self._skip :]
            self._read_to, self._skip = after, max(self._skip - len(samples), 0)
            self._write_full_blocks()
        self._write(0 if final else self._sent, len(self._block))

    def _write_full_blocks(self) -> None:
        while self._offset is not None and len(self._block) >= (full := TelemetryBlock.FULL):
            self._write(0, full)
            del self._block[:full]
            self._offset, self._sent = self._offset + full, 0

    def _write(self, start: int, end: int) -> None:
        if self._offset is not None and start < end:
            columns = telemetry.columns_of(self._block[start:end], self._series)
            TelemetryBlock.write(
                self._trial, self._offset + start, columns, self._series, merge=not start
            )
            self._sent = end
