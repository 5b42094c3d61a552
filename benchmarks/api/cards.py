"""One device, and its history wherever it has been plugged in."""

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import Field

from accounts.views import signed_in
from benchmarks.answers.base import Page
from benchmarks.answers.cards import HealthRecord
from benchmarks.answers.fleet import Device
from benchmarks.answers.runs import Run as RunAnswer
from benchmarks.api.responses import Paging, Words, answer, described, page
from benchmarks.models.fleet_status import status_of
from benchmarks.reports.card_history import record_ids, records_for, runs_on
from benchmarks.reports.fleet import device_answer
from benchmarks.reports.runs import answers_of_runs
from benchmarks.visible_rows import known_device

router = Router(tags=["Fleet"])


class HealthFilters(Paging):
    incidents: bool = Field(False, description="Only the trials in which something went wrong.")


@router.get("/devices/{device_id}", response=described(Device))
def get_device(request: HttpRequest, device_id: Words) -> HttpResponse:
    """Also one that has been removed, or that belongs to a pool's node."""
    return answer(device_answer(status_of(known_device(device_id))))


@router.get("/devices/{device_id}/health", response=described(Page[HealthRecord]))
def list_health_of_device(
    request: HttpRequest, device_id: Words, filters: Query[HealthFilters]
) -> HttpResponse:
    """A record for each trial that it has been part of."""
    ids = record_ids(known_device(device_id), incidents_only=filters.incidents)
    return page(request, filters, ids, lambda part: records_for(signed_in(request), part))


@router.get("/devices/{device_id}/runs", response=described(Page[RunAnswer]))
def list_runs_of_device(
    request: HttpRequest, device_id: Words, paging: Query[Paging]
) -> HttpResponse:
    """Those on several cards too."""
    runs = runs_on(known_device(device_id), signed_in(request))
    return page(request, paging, runs.values_list("pk", flat=True), answers_of_runs)
