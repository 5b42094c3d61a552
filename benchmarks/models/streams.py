"""What a trial streams to the database. Rows are keyed by offset, so a repeat changes nothing."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache
from operator import attrgetter
from typing import Any

from django.db import connection, models, transaction
from django.db.models.functions import Coalesce

from benchmarks.analysis import telemetry
from benchmarks.analysis.telemetry import READINGS, Columns
from benchmarks.models.bulk import in_parts
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.trials import Trial
from benchmarks.workloads.events import Event

_CHART_BUCKETS, _OUTLINE_BUCKETS = 400, 2
_BLOCKS_IN_DETAIL = 60
_ALWAYS_S = 1e15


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
        return max(
            (end for [end] in _last_chunk.raw_rows(trial=trial.pk, stream=stream)), default=0
        )

    @classmethod
    def read(cls, trial: Trial, stream: str, offset: int = 0) -> Iterator[bytes]:
        for start, data in _chunks_from.raw_rows(trial=trial.pk, stream=stream, offset=offset):
            yield bytes(data)[max(offset - start, 0) :]

    @classmethod
    def events(cls, trial: Trial) -> list[Event]:
        events = []
        for line in b"".join(cls.read(trial, "events")).splitlines():
            with suppress(ValueError):  # not yet whole, or torn by a crash
                events.append(json.loads(line))
        return events

    @classmethod
    def of(cls, trial: Trial, stream: str, offset: int, data: bytes) -> "Chunk":
        """Not yet stored."""
        end = offset + len(data)
        return cls(trial_id=trial.pk, stream=stream, offset=offset, end=end, data=data)

    def later_rows(self) -> models.QuerySet["Chunk"]:
        rows = Chunk.objects.filter(trial=self.trial_id, stream=self.stream)
        return rows.filter(offset__gt=self.offset)


class TelemetryBlock(models.Model):
    """A series' samples from number `offset` up to `end`, packed by `analysis.telemetry`."""

    FULL = 1000

    trial = models.ForeignKey(Trial, models.CASCADE, related_name="blocks", db_index=False)
    series = models.CharField(max_length=8)
    offset = models.BigIntegerField()
    end = models.BigIntegerField()
    start_s = models.FloatField()
    end_s = models.FloatField()
    outline = models.BinaryField(null=True, help_text="A full block's extremes, for long charts.")
    data = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["trial", "series", "offset"], name="a_block_comes_once")
        ]

    def __str__(self) -> str:
        return f"{self.series.capitalize()} {self.offset} to {self.end} of trial {self.trial_id}"

    @classmethod
    def size(cls, trial: Trial, series: str = READINGS) -> int:
        last = trial.blocks.filter(series=series).order_by("-offset")
        return last.values_list("end", flat=True).first() or 0

    @classmethod
    def read(cls, trial: Trial, offset: int = 0, series: str = READINGS) -> Columns:
        rows = trial.blocks.filter(series=series, end__gt=offset).order_by("offset")
        return _joined(rows.values_list("offset", "data"), series, offset)

    @classmethod
    def for_chart(
        cls, trial: Trial, series: str, offset: int = 0, span: tuple[float, float] | None = None
    ) -> tuple[Columns, int]:
        """The samples, thinned, and the offset after them. Of many blocks, only outlines are
        read."""
        start_s, end_s = span or (-_ALWAYS_S, _ALWAYS_S)
        given = {"trial": trial.pk, "offset": offset, "start_s": start_s, "end_s": end_s}
        found = _outlines.raw_rows((), series=series, **given)
        full = sum(end - start >= cls.FULL for start, end, _ in found)
        if full > _BLOCKS_IN_DETAIL:
            offset = 0  # an outline cannot be entered halfway, and a point twice does no harm
        elif full:
            found = _details.raw_rows((), series=series, **given)
        columns = _joined(((start, data) for start, _, data in found), series, offset)
        columns = telemetry.between(columns, *span) if span else columns
        return telemetry.thin(columns, _CHART_BUCKETS), found[-1][1] if found else offset

    @classmethod
    def of(
        cls, trial: Trial, offset: int, columns: Columns, series: str = READINGS
    ) -> "TelemetryBlock":
        """Not yet stored."""
        times = [time or 0.0 for time in columns["time"]]
        full = len(times) >= cls.FULL
        return cls(
            **{"trial_id": trial.pk, "series": series, "offset": offset},
            **{"end": offset + len(times), "start_s": min(times), "end_s": max(times)},
            outline=telemetry.pack(telemetry.thin(columns, _OUTLINE_BUCKETS)) if full else None,
            data=telemetry.pack(columns),
        )

    def later_rows(self) -> models.QuerySet["TelemetryBlock"]:
        rows = TelemetryBlock.objects.filter(trial=self.trial_id, series=self.series)
        return rows.filter(offset__gt=self.offset)


StreamRow = Chunk | TelemetryBlock


def _chunks() -> models.QuerySet[Chunk]:
    return Chunk.objects.filter(trial=Given("trial"), stream=Given("stream")).order_by("offset")


def _blocks_in_span() -> models.QuerySet[TelemetryBlock]:
    rows = TelemetryBlock.objects.filter(trial=Given("trial"), series=Given("series"))
    span = {"end_s__gte": Given("start_s"), "start_s__lte": Given("end_s")}
    return rows.filter(end__gt=Given("offset"), **span).order_by("offset")


_last_chunk = Prepared(lambda: _chunks().reverse().values_list("end")[:1])
_chunks_from = Prepared(
    lambda: _chunks().filter(end__gt=Given("offset")).values_list("offset", "data")
)
_outlines = Prepared(
    lambda: _blocks_in_span().values_list("offset", "end", Coalesce("outline", "data"))
)
_details = Prepared(lambda: _blocks_in_span().values_list("offset", "end", "data"))


def store(rows: Sequence[StreamRow], merging: Sequence[StreamRow] = ()) -> None:
    """Stores `rows` with one statement for each table. Those that are also in `merging` take the
    place of all that their stream has stored from their offset on.

    A write whose answer was lost may come again.
    """
    with transaction.atomic(savepoint=False) if merging else nullcontext():
        for row in merging:
            row.later_rows().delete()
        for model, kind in ((Chunk, "stream"), (TelemetryBlock, "series")):
            for part in in_parts(row for row in rows if isinstance(row, model)):
                statement, values_of = _upsert(model, kind, len(part))
                with connection.cursor() as cursor:
                    cursor.execute(statement, [value for row in part for value in values_of(row)])


@lru_cache(maxsize=64)
def _upsert(model: type[models.Model], kind: str, rows: int) -> tuple[str, "attrgetter[Any]"]:
    """A host sends it three times a second. Through the ORM each took 0.38 ms, not 0.12."""
    names = [field.attname for field in model._meta.fields if not field.primary_key]
    columns = ", ".join(f'"{name}"' for name in names)
    places = ", ".join([f"({', '.join(['%s'] * len(names))})"] * rows)
    changes = ", ".join(f'"{name}" = excluded."{name}"' for name in names)
    return (
        f"INSERT INTO {model._meta.db_table} ({columns}) VALUES {places} "
        f'ON CONFLICT (trial_id, {kind}, "offset") DO UPDATE SET {changes}'
    ), attrgetter(*names)


def _joined(blocks: Iterable[tuple[int, bytes | memoryview]], series: str, offset: int) -> Columns:
    parts = ((max(offset - start, 0), telemetry.unpack(bytes(data))) for start, data in blocks)
    kept = ({n: c[skip:] for n, c in part.items()} if skip else part for skip, part in parts)
    return telemetry.join(kept, series)
