"""Submitting, finding and steering requests."""

from collections import defaultdict
from functools import partial
from typing import Literal

from django.db.models import Count
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import Query, Router
from pydantic import Field

from accounts.views import signed_in
from benchmarks.answers import runs as run_answers
from benchmarks.answers.base import Page
from benchmarks.answers.quotes import Quote
from benchmarks.api.bodies import fields_in, request_answer, submitted, submitted_again
from benchmarks.api.exports import FILE_OR_LATER, file_in_the_end
from benchmarks.api.request_schema import TAKES_A_KEY, takes_fields
from benchmarks.api.responses import (
    Body,
    Id,
    Paging,
    Since,
    Words,
    answer,
    described,
    named,
    page,
)
from benchmarks.dispatch.endings import cancel_request as cancel
from benchmarks.editing import request_settings
from benchmarks.exports.orders import request_order
from benchmarks.lookup.search import search_requests
from benchmarks.models import Queue, Request, Run, State
from benchmarks.reports.quotes import quote_answer
from benchmarks.reports.runs import request_summary
from benchmarks.submission.intake import Draft, draft, submit
from benchmarks.submission.retries import retry_failed
from benchmarks.upkeep import steering
from benchmarks.visible_rows import canceller, repeatable, require_administrator, visible_request

router = Router(tags=["Requests"])
CREATED = described(run_answers.Request, 201)
TAKES_OVERRIDES = takes_fields(required=False) | TAKES_A_KEY


class Filters(Paging):
    q: Words = Field("", description="Words in its name or its owner's.")
    state: list[
        Literal[State.QUEUED, State.RUNNING, State.SUCCEEDED, State.FAILED, State.CANCELLED]
    ] = []
    owner: Words = Field("", description='An address, or "me".')
    queue: Words = ""
    preset: Id | None = None
    since: Since | None = Field(None, description="A date or time; in UTC unless it has an offset.")


class RequestChange(Body):
    name: str | None = None
    private: bool | None = Field(None, description="Only its owner can make it public.")


def owner_named(request: HttpRequest, owner: str) -> str:
    return signed_in(request).email if owner == "me" else owner.lower()


@router.post("/requests", response=CREATED, openapi_extra=takes_fields() | TAKES_A_KEY)
def submit_request(request: HttpRequest, runs: bool = True) -> HttpResponse:
    """All of it is stored, or nothing is."""
    fields = fields_in(request)
    return submitted(request, runs, partial(submit, signed_in(request), fields), fields)


@router.post("/quotes", response=described(Quote), openapi_extra=takes_fields())
def quote_request(request: HttpRequest) -> HttpResponse:
    """What would run, when and at what cost; or the same errors. Nothing is stored."""
    return quoted(draft(signed_in(request), fields_in(request), to_quote=True))


def quoted(accepted: Draft) -> HttpResponse:
    specs = (run.spec for run in accepted.runs)
    return answer(quote_answer(accepted.quote(), accepted.request, specs))


@router.get("/requests", response=described(Page[run_answers.RequestSummary]))
def list_requests(request: HttpRequest, filters: Query[Filters]) -> HttpResponse:
    wanted = {
        "state__in": filters.state,
        "owner__email": owner_named(request, filters.owner),
        "queue__name": named("queue", filters.queue, Queue.objects.values_list("name", flat=True)),
        "preset": filters.preset,
        "created_at__gte": filters.since,
    }
    rows = Request.objects.visible_to(signed_in(request))
    rows = search_requests(rows.filter(**{n: v for n, v in wanted.items() if v}), filters.q)
    listed = rows.select_related("owner", "queue", "team").defer("asked").order_by("-pk")
    return page(request, filters, listed, _summaries)


def _summaries(requests: list[Request]) -> list[run_answers.RequestSummary]:
    counts: dict[int, dict[str, int]] = defaultdict(dict)
    runs = Run.objects.filter(request__in=requests).order_by("state")
    for request_id, state, count in runs.values_list("request", "state").annotate(Count("pk")):
        counts[request_id][state] = count
    return [request_summary(one, counts[one.pk]) for one in requests]


@router.get("/requests/{int:request_id}", response=described(run_answers.Request))
def get_request(request: HttpRequest, request_id: int, runs: bool = True) -> HttpResponse:
    """Poll a large sweep with `runs=false`."""
    return request_answer(visible_request(request, request_id), runs)


@router.patch("/requests/{int:request_id}", response=described(run_answers.RequestSummary))
def change_request(request: HttpRequest, request_id: int, change: RequestChange) -> HttpResponse:
    """For its owner or an administrator. What is not named stays as it is."""
    found = visible_request(request, request_id)
    request_settings.change(found, signed_in(request), change.name, change.private)
    return request_answer(visible_request(request, request_id), runs=False)


@router.delete("/requests/{int:request_id}", response=described(None, 204))
def delete_request(request: HttpRequest, request_id: int) -> HttpResponse:
    """With all its results, for good. Runs that have not ended are cancelled."""
    request_settings.delete(visible_request(request, request_id), signed_in(request))
    return HttpResponse(status=204)


@router.post("/requests/{int:request_id}/cancel", response=described(run_answers.Request))
def cancel_request(request: HttpRequest, request_id: int, runs: bool = True) -> HttpResponse:
    """Runs that have ended keep their results. A running trial takes a moment more to stop."""
    found = visible_request(request, request_id)
    cancel(found, canceller(request, found))
    return request_answer(found, runs)


@router.post("/requests/{int:request_id}/again", response=CREATED, openapi_extra=TAKES_OVERRIDES)
def submit_request_again(request: HttpRequest, request_id: int, runs: bool = True) -> HttpResponse:
    """The same fields, less a deadline that has passed. Fields in the body override them."""
    fields = repeatable(visible_request(request, request_id)).fields_to_repeat(signed_in(request))
    return submitted_again(request, runs, fields)


@router.post("/requests/{int:request_id}/retry", response=CREATED, openapi_extra=TAKES_A_KEY)
def retry_failed_runs(request: HttpRequest, request_id: int, runs: bool = True) -> HttpResponse:
    """A new request for the failed runs that have not been retried yet."""
    found = visible_request(request, request_id)
    canceller(request, found, "Retry the failed")
    return submitted(request, runs, partial(retry_failed, found))


@router.post("/requests/{int:request_id}/steer", response=described(run_answers.RequestSummary))
def steer_request(
    request: HttpRequest, request_id: int, action: Literal["hold", "release", "promote", "demote"]
) -> HttpResponse:
    """For administrators."""
    found = visible_request(request, request_id)
    require_administrator(request)
    steering.steer_request(found, action, signed_in(request))
    return request_answer(visible_request(request, request_id), runs=False)


@router.get("/requests/{int:request_id}/export.{extension}", response=FILE_OR_LATER)
def download_request(request: HttpRequest, request_id: int, extension: str) -> HttpResponseBase:
    """Its report (`html`), its results (`xlsx`, `csv`, `json`) or its request file (`yaml`)."""
    return file_in_the_end(request, request_order(visible_request(request, request_id), extension))
