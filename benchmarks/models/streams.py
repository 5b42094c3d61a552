"""What a trial streams to the database. Rows are keyed by offset, so a repeat changes nothing."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from django.db import models, transaction

from benchmarks.analysis import telemetry
from benchmarks.models.trials import Trial


class Chunk(models.Model):
    """The bytes of a log, event or profile stream from `offset` up to `end`."""

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="chunks", db_index=False)
    stream = models.CharField(max_length=16)
    offset = models.BigIntegerField()
    end = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["trial", "stream", "offset"], name="a_chunk_comes_once")
        ]

    def __str__(self) -> str:
        return f"{self.stream} of trial {self.trial_id}, from byte {self.offset}"

    @classmethod
    def size(cls, trial: Trial, stream: str) -> int:
        last = trial.chunks.filter(stream=stream).order_by("-offset")
        return last.values_list("end", flat=True).first() or 0

    @classmethod
    def read(cls, trial: Trial, stream: str, offset: int = 0) -> Iterator[bytes]:
        rows = trial.chunks.filter(stream=stream, end__gt=offset).order_by("offset")
        for start, data in rows.values_list("offset", "data"):
            yield bytes(data)[max(offset - start, 0) :]

    @classmethod
    def events(cls, trial: Trial, offset: int = 0) -> tuple[list[dict[str, Any]], int]:
        """The whole ones from byte `offset`, and the offset after them."""
        data = b"".join(cls.read(trial, "events", offset))
        whole = data[: data.rfind(b"\n") + 1]
        events = []
        for line in whole.splitlines():
            with suppress(ValueError):  # torn by a crash
                events.append(json.loads(line))
        return events, offset + len(whole)


class TelemetryBlock(models.Model):
    """The samples from number `offset` up to `end`, packed by `analysis.telemetry`."""

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="blocks", db_index=False)
    offset = models.BigIntegerField()
    end = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["trial", "offset"], name="a_block_comes_once")
        ]

    def __str__(self) -> str:
        return f"Samples {self.offset} to {self.end} of trial {self.trial_id}"

    @classmethod
    def size(cls, trial: Trial) -> int:
        return trial.blocks.order_by("-offset").values_list("end", flat=True).first() or 0

    @classmethod
    def read(cls, trial: Trial, offset: int = 0) -> telemetry.Columns:
        rows = trial.blocks.filter(end__gt=offset).order_by("offset").values_list("offset", "data")
        return telemetry.join(
            {name: column[max(offset - start, 0) :] for name, column in _unpack(data).items()}
            for start, data in rows
        )

    @classmethod
    def write(cls, trial: Trial, offset: int, columns: telemetry.Columns) -> None:
        """Stores the samples from `offset`, in place of any that are there."""
        with transaction.atomic():
            trial.blocks.filter(offset__gte=offset).delete()
            end = offset + len(columns["time"])
            cls.objects.create(trial=trial, offset=offset, end=end, data=telemetry.pack(columns))


def _unpack(data: bytes | memoryview) -> telemetry.Columns:
    return telemetry.unpack(bytes(data))
