"""Answering an order with its file, or with an export that will have it."""

import hashlib
from functools import partial

from django.db.models import F, Sum
from django.http import FileResponse, Http404
from pydantic_core import to_json

from accounts.models import User
from benchmarks.analysis.telemetry import REQUESTS, STEPS
from benchmarks.exports.writing import write_order
from benchmarks.models import Export, Request, State, TelemetryBlock, Trial
from benchmarks.models.bulk import in_parts
from benchmarks.models.exports import Order
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reports import downloads
from benchmarks.spec.problems import refusal

# `scripts/bench downloads` writes this many runs within five seconds. Two trials count as a run.
MOST_RUNS_AT_ONCE = {"xlsx": 1000, "html": 1000, "json": 3000, "csv": 5000}
MOST_READINGS_AT_ONCE = 100_000  # in a workbook, where 200 of them take as long as a run
_MOST_OPEN = 5  # for each user


def file_or_export(user: User, order: Order) -> FileResponse | Export:
    """Raises InvalidRequest if the user has too many exports that are still being made."""
    name = downloads.file_name(order.name, order.extension)
    if not _is_large(order):
        return downloads.written_now(name, partial(write_order, order))
    digest = hashlib.sha256(to_json(order)).hexdigest()
    with scheduling_lock():
        unfinished = user.exports.filter(state__in=Export.OPEN).defer("order")
        if same := unfinished.filter(order_digest=digest).first():
            return same
        if unfinished.count() >= _MOST_OPEN:
            why = f"{_MOST_OPEN} large downloads are being made for you. Wait until one is ready."
            raise refusal("download", why)
        return user.exports.create(
            file_name=name, runs=len(order.run_ids), order=order, order_digest=digest
        )


def _is_large(order: Order) -> bool:
    if not (most := MOST_RUNS_AT_ONCE.get(order.extension)):
        return False
    if len(ids := order.run_ids) > most:
        return True
    if sum(Trial.objects.filter(run__in=part).count() for part in in_parts(ids)) > 2 * most:
        return True
    return order.extension == "xlsx" and _readings_of(ids) > MOST_READINGS_AT_ONCE


def _readings_of(run_ids: list[int]) -> int:
    blocks = TelemetryBlock.objects.exclude(series__in=(STEPS, REQUESTS))
    readings = Sum(F("end") - F("offset"), default=0)
    return sum(
        blocks.filter(trial__run__in=part).aggregate(readings=readings)["readings"]
        for part in in_parts(run_ids)
    )


def is_withdrawn(export: Export) -> bool:
    """Whether it has a request that was deleted since, or that its owner may no longer see."""
    visible = Request.objects.visible_to(User.objects.get(pk=export.owner_id))
    parts = in_parts(export.order.request_ids)
    return any(visible.filter(pk__in=part).count() < len(part) for part in parts)


def file_of(export: Export) -> FileResponse:
    if export.state != State.SUCCEEDED:
        raise Http404(f"Download {export.pk} has no file: it is {export.state}.")
    if is_withdrawn(export):
        raise Http404(
            f"Download {export.pk} has runs that you may no longer see. Ask for it again."
        )
    try:
        return downloads.attachment(export.file_name, export.path.open("rb"))
    except FileNotFoundError:  # a backup has the row, but not the file
        raise Http404(f"The file of download {export.pk} is gone. Ask for it again.") from None
