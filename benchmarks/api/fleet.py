"""Devices and queues, and what administrators do to them."""

from typing import Literal

from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema
from pydantic import Field

from accounts.models import User
from accounts.views import signed_in
from benchmarks.answers import fleet as answers
from benchmarks.answers.base import Page
from benchmarks.answers.dashboard import Dashboard
from benchmarks.api.responses import Paging, Words, answer, described, page
from benchmarks.dispatch.queue_forecast import queue_forecast
from benchmarks.models import Device, Host, Queue, Run
from benchmarks.models.fleet_status import device_statuses
from benchmarks.models.transitions import one_moment
from benchmarks.reports import downloads
from benchmarks.reports.dashboard import dashboard
from benchmarks.reports.fleet import device_answer, queue_answer
from benchmarks.reports.usage.periods import MOST_DAYS, Period
from benchmarks.spec.problems import refusal
from benchmarks.upkeep import steering
from benchmarks.visible_rows import host_named, require_administrator

router = Router(tags=["Fleet"])


class Steering(Schema):
    action: Literal["drain", "disable", "enable", "reserve", "unreserve"]
    user: Words = Field("", description="The address of the user to reserve it for.")


@router.get("/devices", response=described(list[answers.Device]))
def list_devices(request: HttpRequest) -> HttpResponse:
    return answer(list(map(device_answer, device_statuses())))


@router.post("/devices/{device_id}/steer", response=described(list[answers.Device]))
def steer_device(request: HttpRequest, device_id: Words, how: Query[Steering]) -> HttpResponse:
    """For administrators. A running trial is not touched."""
    require_administrator(request)
    return _steer(get_object_or_404(Device, pk=device_id), how, signed_in(request))


@router.post("/hosts/{name}/steer", response=described(list[answers.Device]))
def steer_host(request: HttpRequest, name: Words, how: Query[Steering]) -> HttpResponse:
    """For administrators. Running trials are not touched."""
    require_administrator(request)
    return _steer(host_named(name), how, signed_in(request))


def _steer(place: Device | Host, how: Steering, by: User) -> HttpResponse:
    if how.action != "reserve":
        steering.steer_place(place, how.action, by)
    elif user := User.objects.filter(email=how.user.lower()).first():
        steering.reserve(place, user, by)
    else:
        raise refusal("user", "Give the address of the user to reserve it for.")
    touched = (one for one in device_statuses() if place in (one.device, one.device.host))
    return answer(list(map(device_answer, touched)))


class PeriodChoice(Schema):
    days: int | None = Field(None, ge=1, le=MOST_DAYS, description="The last days; 7 if absent.")
    month: Words = Field("", description="A calendar month in UTC, such as 2030-01, instead.")


@router.get("/dashboard", response=described(Dashboard))
def get_dashboard(request: HttpRequest, period: Query[PeriodChoice]) -> HttpResponse:
    """For administrators: the figures of the dashboard page."""
    require_administrator(request)
    with one_moment():
        return answer(dashboard(Period.chosen(period.days, period.month)))


@router.get("/usage.{extension}")
def download_usage(
    request: HttpRequest, extension: str, period: Query[PeriodChoice]
) -> FileResponse:
    """For administrators: usage by team, user and device, as `xlsx`, `csv` or `json`."""
    require_administrator(request)
    return downloads.export_usage(Period.chosen(period.days, period.month), extension)


@router.get("/queues", response=described(list[answers.Queue]))
def list_queues(request: HttpRequest) -> HttpResponse:
    """Each with its policy and limits."""
    return answer([queue_answer(queue) for queue in Queue.objects.prefetch_related("devices")])


@router.get("/waiting", response=described(Page[answers.Waiting]))
def list_waiting_runs(request: HttpRequest, paging: Query[Paging]) -> HttpResponse:
    """In the order of their turns."""
    view = queue_forecast(first=paging.offset + paging.limit)
    queues = {run.id: run.request.queue for run in view.snapshot.waiting}

    def documents(places: list[int]) -> list[answers.Waiting]:
        ids = [view.ahead.order[place] for place in places]
        visible = Run.objects.visible_to(signed_in(request)).filter(pk__in=ids)
        reasons = dict(visible.values_list("pk", "waiting_for"))
        return [
            answers.Waiting.read(
                one,
                run=pk if pk in reasons else None,
                queue=queues[pk],
                waiting_for=reasons.get(pk),
                start=one.slot and one.slot.start.at,
            )
            for pk, one in ((pk, view.expectations[pk]) for pk in ids)
        ]

    return page(request, paging, list(range(len(queues))), documents)
