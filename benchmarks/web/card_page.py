"""A card's page: what it is, its health and its results, wherever it has been plugged in."""

from dataclasses import dataclass

from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.views import signed_in
from benchmarks.analysis.intervals import MetricResult
from benchmarks.models import CardVerdict, Device, HealthRecord, Run
from benchmarks.models.fleet_status import status_of
from benchmarks.models.run_queries import with_trials
from benchmarks.reports.card_history import record_ids, records_for, runs_on
from benchmarks.reports.run_cards import parts_of
from benchmarks.visible_rows import known_device
from benchmarks.web.query import number_in
from benchmarks.web.run_table import listed, page_of_ids

_ROWS = 15


@dataclass(frozen=True)
class RunOnCard:
    run: Run
    place: str  # where the card was
    own: float | None  # among several cards, its part of the headline

    @property
    def headline(self) -> MetricResult | None:
        return self.run.metrics.get(self.run.headline)


@login_required
def card_page(http: HttpRequest, device_id: str) -> HttpResponse:
    card, reader = known_device(device_id), signed_in(http)
    incidents_only = "incidents" in http.GET
    records = Paginator(record_ids(card, incidents_only=incidents_only), _ROWS)
    health_page = records.get_page(http.GET.get("health_page"))
    runs_page, has_more_runs = page_of_ids(
        runs_on(card, reader), number_in(http, "page") or 1, _ROWS
    )
    beside = card.host.devices.filter(kind="gpu", removed=False).exclude(pk=card.pk)
    context = {
        "card": card,
        "status": status_of(card),
        "nvlink_peers": [one for one in beside if one.pk in card.links.nvlink_peers],
        "under_its_switch": [
            one for one in beside if one.links.pcie_switch == card.links.pcie_switch != ""
        ],
        "incidents_only": incidents_only,
        "incident_count": record_ids(card, incidents_only=True).count(),
        "health_page": health_page,
        "records": records_for(reader, health_page),
        "verdicts": Paginator(_verdicts(card), _ROWS).get_page(http.GET.get("acceptance_page")),
        "runs_page": runs_page,
        "has_more_runs": has_more_runs,
        "runs": _with_places(card, listed(runs_page)),
    }
    return render(http, "fleet/card.html", context)


def _verdicts(card: Device) -> QuerySet[CardVerdict]:
    evidence = ("acceptance__cards", "acceptance__tasks", "acceptance__observations")
    return card.verdicts.select_related("acceptance").defer(*evidence).order_by("-pk")


def _with_places(card: Device, runs: list[Run]) -> list[RunOnCard]:
    """A run without a record of health has at most its host's name. An open one is here."""
    # Not by the card, or the database might search its whole history.
    records = HealthRecord.objects.filter(trial__run__in=runs).order_by("pk")
    places = {
        run_id: f"{host}, GPU {index}"
        for run_id, device_id, host, index in records.values_list(
            "run_id", "device", "host_name", "index"
        )
        if device_id == card.pk
    }
    with_trials([run for run in runs if len(run.cards) > 1])
    return [
        RunOnCard(
            run,
            places.get(run.pk) or run.fingerprint.get("host", card.place if run.is_open else ""),
            _own_part(card, run),
        )
        for run in runs
    ]


def _own_part(card: Device, run: Run) -> float | None:
    if len(run.cards) < 2 or card.pk not in run.cards:
        return None
    values = {(one.metric, one.gpu, one.peer, one.size_bytes): one.value for one in parts_of(run)}
    return values.get((run.headline, run.cards.index(card.pk), None, None))
