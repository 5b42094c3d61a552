"""Thinning the logs and telemetry of old trials. Results, events and profiles are never touched."""

from collections.abc import Callable
from datetime import timedelta

from django.conf import settings
from django.db import transaction

from benchmarks.analysis import telemetry
from benchmarks.models import Chunk, Lease, TelemetryBlock, Trial, clock
from benchmarks.models.streams import store
from benchmarks.runner.spool import LOG

_END_BYTES = 16 * 2**10
_BUCKETS = 100


def thin_old_trials() -> None:
    _each("log_thinned", settings.BENCHYARD_KEEP_LOGS, _thin_log)
    _each("telemetry_thinned", settings.BENCHYARD_KEEP_TELEMETRY, _thin_telemetry)


def _each(mark: str, kept_for: timedelta | None, thin: Callable[[Trial], bool]) -> None:
    if kept_for is None:
        return
    # A trial that still holds a lease may get more from its host.
    old = Trial.objects.filter(finished_at__lt=clock.now() - kept_for, **{mark: None})
    old = old.exclude(leases__in=Lease.objects.filter(released_at=None))
    for pk in list(old.order_by("pk").values_list("pk", flat=True)):
        with transaction.atomic():
            if old.filter(pk=pk).update(**{mark: False}) and thin(Trial(pk=pk)):
                Trial.objects.filter(pk=pk).update(**{mark: True})


def _thin_log(trial: Trial) -> bool:
    if Chunk.size(trial, LOG) <= 4 * _END_BYTES:
        return False
    whole = b"".join(Chunk.read(trial, LOG))
    head, tail = whole[:_END_BYTES].rpartition(b"\n")[0], whole[-_END_BYTES:].partition(b"\n")[2]
    gap = (
        f"\n[benchyard] Retention removed {len(whole) - len(head) - len(tail) - 1:,} bytes here.\n"
    )
    data = head + gap.encode() + tail
    trial.chunks.filter(stream=LOG).delete()
    trial.chunks.create(stream=LOG, offset=0, end=len(data), data=data)
    return True


def _thin_telemetry(trial: Trial) -> bool:
    thinned = False
    for series in set(trial.blocks.values_list("series", flat=True)) - {telemetry.STEPS}:
        whole = TelemetryBlock.read(trial, series=series)
        if len((kept := telemetry.thin(whole, _BUCKETS))["time"]) < len(whole["time"]):
            blocks = [TelemetryBlock.of(trial, 0, kept, series)]
            store(blocks, merging=blocks)
            thinned = True
    return thinned
