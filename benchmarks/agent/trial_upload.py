"""Turning what is new in one trial's spool into rows of its log, events and telemetry."""

from dataclasses import dataclass, field

from django.db import transaction

from benchmarks.analysis import telemetry
from benchmarks.analysis.steps import step_samples
from benchmarks.models import Chunk, TelemetryBlock, Trial
from benchmarks.models.streams import StreamRow, store
from benchmarks.runner.spool import EVENTS, IN_FLIGHT, LOG, PROFILE, Spool, samples_of

_CHUNK_BYTES = 2**19
_CHUNKS_AT_ONCE = 8
_CHUNKS_MERGED = 100


@dataclass
class Unsent:
    """One stream's rows that the database does not have yet, as `store` takes them."""

    rows: list[StreamRow] = field(default_factory=list)
    merging: list[StreamRow] = field(default_factory=list)

    def add(self, row: StreamRow, *, merges: bool) -> None:
        if merges:
            self.rows = [earlier for earlier in self.rows if earlier.offset < row.offset]
            self.merging.append(row)
        self.rows.append(row)


class TrialUpload:
    """With `resumed` it starts from what the database has, to finish what a dead agent began."""

    def __init__(self, trial: Trial, spool: Spool, *, resumed: bool = False) -> None:
        self.trial, self.spool = trial, spool
        self.readings = [
            _Samples(trial, spool, telemetry.readings_of(at), samples_of(at))
            for at in range(len(trial.device_ids))
        ]
        self.output: list[Stream] = [
            _Bytes(trial, spool, LOG),
            _Samples(trial, spool, telemetry.STEPS, EVENTS),
            _Samples(trial, spool, telemetry.REQUESTS, IN_FLIGHT),
        ]
        self.records = [_Bytes(trial, spool, EVENTS), _Bytes(trial, spool, PROFILE)]
        self.streams: list[Stream] = [*self.readings, *self.output, *self.records]
        for stream in self.streams if resumed else ():
            stream.resume()

    def finish(self) -> None:
        """Stores all the rest. A trial that was lost still adds to its log and telemetry."""
        row = Trial.objects.filter(pk=self.trial.pk)
        while row.exists():  # it may have been deleted
            is_whole = [stream.collect(final=True) for stream in self.streams]
            with transaction.atomic():
                store_unsent(self.streams)
                if progress := self.spool.progress():
                    row.update(progress=progress)
            mark_sent(self.streams)
            if all(is_whole):
                return


def store_unsent(streams: list["Stream"]) -> None:
    store(
        [row for stream in streams for row in stream.unsent.rows],
        [row for stream in streams for row in stream.unsent.merging],
    )


def mark_sent(streams: list["Stream"]) -> None:
    """Call it once the transaction of `store_unsent` has been committed."""
    for stream in streams:
        if stream.unsent.rows:
            stream.unsent = Unsent()


class _Bytes:
    """Each upload adds a small chunk. They are merged when there are many, and at the end."""

    def __init__(self, trial: Trial, spool: Spool, stream: str) -> None:
        self.unsent = Unsent()
        self._trial, self._spool, self._stream = trial, spool, stream
        self._size = self._merged = self._loose = 0

    def resume(self) -> None:
        self._size = self._merged = Chunk.size(self._trial, self._stream)

    def collect(self, *, final: bool = False) -> bool:
        """Returns whether it has reached the end of the spool's stream."""
        for _ in range(_CHUNKS_AT_ONCE):
            if not (data := self._spool.read(self._stream, self._size, _CHUNK_BYTES)):
                if final:
                    self._merge()
                return True
            if self._stream == LOG and b"\n" in data:  # a reader never gets half a character
                data = data[: data.rindex(b"\n") + 1]
            self.unsent.add(Chunk.of(self._trial, self._stream, self._size, data), merges=False)
            self._size += len(data)
            self._loose += 1
            if self._loose >= _CHUNKS_MERGED or self._size - self._merged >= _CHUNK_BYTES:
                self._merge()
        return False

    def _merge(self) -> None:
        if self._loose > 1:
            data = self._spool.read(self._stream, self._merged, self._size - self._merged)
            if len(data) == self._size - self._merged:  # or the spool has been cleared away
                whole = Chunk.of(self._trial, self._stream, self._merged, data)
                self.unsent.add(whole, merges=True)
        self._merged, self._loose = self._size, 0


class _Samples:
    """Each upload adds a small block. They are merged when they fill one, and at the end."""

    def __init__(self, trial: Trial, spool: Spool, series: str, stream: str) -> None:
        self.unsent = Unsent()
        self._trial, self._spool, self._series, self._stream = trial, spool, series, stream
        self._offset = 0  # of the block that is not yet full
        self._block: list[telemetry.Sample] = []
        self._collected = 0  # how many samples of that block are in rows already
        self._read_to = self._skip = 0
        self._has_loose_rows = False

    def resume(self) -> None:
        full = TelemetryBlock.FULL
        self._offset = self._skip = TelemetryBlock.size(self._trial, self._series) // full * full
        self._has_loose_rows = True

    def collect(self, *, final: bool = False) -> bool:
        """Returns whether it has reached the end of the spool's stream, as it always does."""
        full = TelemetryBlock.FULL
        for record, after in self._spool.records(self._stream, self._read_to):
            samples = list(step_samples(record)) if self._series == telemetry.STEPS else [record]
            self._block += samples[self._skip :]
            self._read_to, self._skip = after, max(self._skip - len(samples), 0)
            while len(self._block) >= full:
                self._add(0, full)
                del self._block[:full]
                self._offset, self._collected = self._offset + full, 0
        self._add(0 if final else self._collected, len(self._block))
        return True

    def _add(self, start: int, end: int) -> None:
        if start < end:
            columns = telemetry.columns_of(self._block[start:end], self._series)
            block = TelemetryBlock.of(self._trial, self._offset + start, columns, self._series)
            self.unsent.add(block, merges=self._has_loose_rows and not start)
            self._collected, self._has_loose_rows = end, end < TelemetryBlock.FULL


Stream = _Bytes | _Samples
