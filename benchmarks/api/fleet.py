"""Devices and queues, and what administrators do to them."""

from datetime import UTC, datetime
from typing import Any, Literal

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from ninja import Query, Router, Schema
from pydantic import Field

from accounts.models import User
from accounts.views import signed_in
from benchmarks.access import require_administrator
from benchmarks.answers.dashboard import Dashboard
from benchmarks.api import schemas
from benchmarks.api.answers import Paging, Words, answer, described, page
from benchmarks.dispatch.queue_forecast import queue_forecast
from benchmarks.models import Device, Host, Queue, Run
from benchmarks.models.overview import device_statuses
from benchmarks.reports.dashboard import dashboard
from benchmarks.reports.documents import Document, device_document, queue_document, utc
from benchmarks.spec.problems import refusal
from benchmarks.upkeep import steering

router = Router(tags=["Fleet"])


class Steering(Schema):
    action: Literal["drain", "disable", "enable", "reserve", "unreserve"]
    user: Words = Field("", description="The address of the user to reserve it for.")


@router.get("/devices", response=described(list[schemas.Device]))
def list_devices(request: HttpRequest) -> HttpResponse:
    return answer(list(map(device_document, device_statuses())))


@router.post("/devices/{device_id}/steer", response=described(list[schemas.Device]))
def steer_device(request: HttpRequest, device_id: Words, how: Query[Steering]) -> HttpResponse:
    """For administrators. A running trial is not touched."""
    require_administrator(request)
    return _steer(get_object_or_404(Device, pk=device_id), how, signed_in(request))


@router.post("/hosts/{name}/steer", response=described(list[schemas.Device]))
def steer_host(request: HttpRequest, name: Words, how: Query[Steering]) -> HttpResponse:
    """For administrators. Running trials are not touched."""
    require_administrator(request)
    return _steer(get_object_or_404(_latest_named(name)), how, signed_in(request))


def _latest_named(name: str) -> QuerySet[Host]:
    return Host.objects.filter(name=name, is_node=False, removed=False).order_by("-pk")[:1]


def _steer(place: Device | Host, how: Steering, by: User) -> HttpResponse:
    if how.action != "reserve":
        steering.steer_place(place, how.action, by)
    elif user := User.objects.filter(email=how.user.lower()).first():
        steering.reserve(place, user, by)
    else:
        raise refusal("user", "Give the address of the user to reserve it for.")
    touched = (one for one in device_statuses() if place in (one.device, one.device.host))
    return answer(list(map(device_document, touched)))


@router.get("/dashboard", response=described(Dashboard))
def get_dashboard(request: HttpRequest, days: int = Query(7, ge=1, le=3660)) -> HttpResponse:  # type: ignore[type-arg]
    """For administrators: the figures of the dashboard page."""
    require_administrator(request)
    return answer(dashboard(days).model_dump(mode="json"))


@router.get("/queues", response=described(list[dict[str, Any]]))
def list_queues(request: HttpRequest) -> HttpResponse:
    """Each with its policy and limits."""
    return answer([queue_document(queue) for queue in Queue.objects.prefetch_related("devices")])


@router.get("/waiting", response=described(schemas.Page[schemas.Waiting]))
def list_waiting_runs(request: HttpRequest, paging: Query[Paging]) -> HttpResponse:
    """In the order of their turns."""
    view = queue_forecast()
    queues = {run.id: run.request.queue for run in view.snapshot.waiting}

    def documents(ids: list[int]) -> list[Document]:
        visible = Run.objects.visible_to(signed_in(request)).filter(pk__in=ids)
        reasons = dict(visible.values_list("pk", "waiting_for"))
        return [
            {
                "run": pk if pk in reasons else None,
                "queue": queues[pk],
                "place": one.place,
                "waiting_for": reasons.get(pk) or None,
                "start": utc(datetime.fromtimestamp(one.slot.start.at, UTC)) if one.slot else None,
                "late": one.late,
            }
            for pk, one in ((pk, view.expectations[pk]) for pk in ids)
        ]

    return page(request, paging, list(view.expectations), documents)
