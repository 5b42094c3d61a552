"""What a user may see and do, in pages and API. Someone else's private work does not exist."""

from typing import TypeVar

from django.core.exceptions import PermissionDenied
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest

from accounts import audit
from accounts.models import User
from accounts.vanishing import watch
from accounts.views import signed_in
from benchmarks.models import Install, Preset, Request, Run, Simulation

_Row = TypeVar("_Row", bound=Model)
_Work = TypeVar("_Work", Request, Run)


def visible_request(http: HttpRequest, request_id: int) -> Request:
    requests = Request.objects.visible_to(signed_in(http)).select_related("owner", "queue")
    return _found(http, requests, "request", request_id)


def visible_run(http: HttpRequest, run_id: int) -> Run:
    return _found(http, Run.objects.visible_to(signed_in(http)).for_display(), "run", run_id)


def repeatable(row: _Work) -> _Work:
    if row.imported:
        raise Http404("An imported result cannot be run again. Submit a request like it.")
    return row


def visible_install(http: HttpRequest, install_id: int) -> Install:
    visible = {} if signed_in(http).is_superuser else {"stack__enabled": True}
    return _found(http, Install.objects.filter(**visible), "install", install_id)


def own_preset(http: HttpRequest, preset_id: int) -> Preset:
    return _found(http, signed_in(http).presets.all(), "preset", preset_id)


def own_simulation(http: HttpRequest, simulation_id: int) -> Simulation:
    """It may hold its owner's private runs."""
    user = signed_in(http)
    rows = Simulation.objects.all() if user.is_superuser else user.simulations.all()
    return _found(http, rows, "simulation", simulation_id)


def canceller(http: HttpRequest, request: Request, action: str = "Cancel") -> User:
    """The user, if they may cancel it or retry its runs."""
    if not request.may_be_cancelled_by(signed_in(http)):
        raise PermissionDenied("Only its owner or an administrator can cancel or retry a request.")
    if request.owner_id != http.user.pk:
        audit.record(signed_in(http), request, f"{action}.")
    return signed_in(http)


def require_administrator(http: HttpRequest) -> None:
    if not signed_in(http).is_superuser:
        raise PermissionDenied("Only an administrator can do this.")


def _found(http: HttpRequest, rows: QuerySet[_Row], what: str, number: int) -> _Row:
    if (row := rows.filter(pk=number).first()) is None:
        raise Http404(f"There is no {what} {number} that you may see.")
    return watch(http, rows, row)
