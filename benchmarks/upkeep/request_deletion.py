"""Deleting a request. It is hidden at once, and its rows then go a few at a time."""

import time
from functools import partial

from django.db import transaction
from django.db.models import Exists, Max, Min, OuterRef

from accounts.models import User
from benchmarks.dispatch.endings import cancel_request
from benchmarks.models import Chunk, Lease, Request, Run, SearchedTitle, Span, TelemetryBlock, Trial
from benchmarks.models.transitions import scheduling_lock
from benchmarks.results.visibility_changes import reconsider, short_turn

_ROWS_AT_ONCE = 200
_WAITED_FOR_S = 1.0  # enough for most requests; housekeeping takes the rest


def delete_request(request: Request, by: User) -> None:
    """Hides the request and cancels its unfinished runs. What it has cost stays in the accounts."""
    with scheduling_lock():
        freed = {"idempotency_key": "", "import_digest": "", "preset": None}
        if Request.objects.filter(pk=request.pk).update(deleted=True, private=True, **freed):
            Run.objects.filter(retried_in=request).update(retried_in=None)
            request.report_links.all().delete()
            cancel_request(request, by)
            Span.outdate(**request.runs.aggregate(first=Min("started_at"), last=Max("started_at")))
            transaction.on_commit(partial(_purge, request.pk, time.monotonic() + _WAITED_FOR_S))


def purge_deleted(for_s: float = 5.0) -> None:
    until = time.monotonic() + for_s
    for request_id in list(Request.objects.filter(deleted=True).values_list("pk", flat=True)):
        _purge(request_id, until)


def _purge(request_id: int, until: float) -> None:
    """Deletes the request's runs a few at a time, until `until` but at least once. A run stays
    while a host may still be working on it."""
    runs = Run.objects.filter(request=request_id)
    leased = Lease.objects.filter(released_at=None).values("trial__run")
    in_slurm = Trial.objects.filter(in_slurm=True).values("run")
    ended = runs.exclude(state__in=Run.OPEN).exclude(pk__in=leased).exclude(pk__in=in_slurm)
    while run_ids := list(ended.order_by().values_list("pk", flat=True)[:_ROWS_AT_ONCE]):
        reconsider(run_ids)
        _delete_runs(run_ids)
        if time.monotonic() > until:
            break
    if not runs.exists():
        with scheduling_lock():
            Request.objects.filter(pk=request_id).only("pk").delete()
            SearchedTitle.objects.filter(
                ~Exists(Run.objects.filter(searched_title=OuterRef("pk")))
            ).delete()


def _delete_runs(run_ids: list[int]) -> None:
    for model in (Chunk, TelemetryBlock):
        parts = model.objects.filter(trial__run__in=run_ids).values_list("pk", flat=True)
        while ids := list(parts[:_ROWS_AT_ONCE]):
            with short_turn():
                model.objects.filter(pk__in=ids).delete()
    with short_turn():
        Run.objects.filter(pk__in=run_ids).only("pk").delete()
