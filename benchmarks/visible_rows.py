"""Loading rows for a page or a route, under `access_policy`. What is hidden does not exist."""

from collections.abc import Callable
from typing import TypeVar

from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest

from accounts import audit
from accounts.models import User
from accounts.vanishing import watch, watch_with
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.models import (
    Acceptance,
    Bisection,
    Delivery,
    Device,
    Export,
    Gate,
    Host,
    Install,
    Preset,
    Project,
    Request,
    Run,
    Simulation,
    Stack,
    Team,
    Trial,
    Webhook,
    clock,
)
from benchmarks.models.readers_runs import run_queries_for
from benchmarks.spec.problems import quoted, unknown

_Row = TypeVar("_Row", bound=Model)
_Work = TypeVar("_Work", Request, Run)


def visible_request(http: HttpRequest, request_id: int) -> Request:
    requests = Request.objects.visible_to(signed_in(http)).select_related("owner", "queue")
    return _found(http, requests, "request", request_id)


def visible_run(http: HttpRequest, run_id: int) -> Run:
    queries = run_queries_for(access_policy.Reader.of(signed_in(http)))
    if not (found := queries.for_display.instances(run=run_id)):
        raise _not_found("run", run_id)
    return watch_with(http, lambda: queries.id_alone.raw_rows(run=run_id), found[0])


def visible_trial(http: HttpRequest, run_id: int, trial_id: int) -> Trial:
    """With only its devices read."""
    query = run_queries_for(access_policy.Reader.of(signed_in(http))).trials_devices
    if not (found := query.instances(run=run_id, trial=trial_id)):
        raise _not_found("run", run_id)
    return found[0]


def repeatable(row: _Work) -> _Work:
    if row.imported:
        raise Http404("An imported result cannot be run again. Submit a request like it.")
    return row


def visible_project(http: HttpRequest, name_or_id: str) -> Project:
    projects = Project.objects.visible_to(signed_in(http))
    if name_or_id.isdecimal():
        return _found(http, projects, "project", int(name_or_id))
    if "\0" in name_or_id or not (found := projects.filter(name__iexact=name_or_id).first()):
        raise Http404(f"There is no project {quoted(name_or_id)} that you may see.")
    return watch(http, projects, found)


def visible_install(http: HttpRequest, install_id: int) -> Install:
    stacks = Stack.objects.filter(access_policy.stacks_visible_to(signed_in(http)))
    return _found(http, Install.objects.filter(stack__in=stacks), "install", install_id)


def known_device(device_id: str) -> Device:
    """Every user may see every device."""
    devices = Device.objects.select_related("host__pool")
    if "\0" in device_id or (device := devices.filter(pk=device_id).first()) is None:
        raise Http404("There is no device with that id.")
    return device


def visible_host(http: HttpRequest, host_id: int) -> Host:
    return _found(http, Host.objects.filter(is_node=False), "host", host_id)


def host_named(name: str) -> Host:
    """The latest of that name."""
    hosts = Host.objects.filter(is_node=False, removed=False)
    if (host := hosts.filter(name=name).order_by("pk").last()) is None:
        raise Http404(unknown("host", name, hosts.values_list("name", flat=True)))
    return host


def visible_acceptance(http: HttpRequest, acceptance_id: int) -> Acceptance:
    """Like the fleet, acceptances are open to all who are signed in."""
    return _found(http, Acceptance.objects.select_related("host"), "acceptance", acceptance_id)


def ended(acceptance: Acceptance) -> Acceptance:
    if acceptance.is_open:
        raise Http404(f"Acceptance {acceptance.pk} has no verdicts until it has ended.")
    return acceptance


def visible_team(http: HttpRequest, team_id: int) -> Team:
    return _found(http, Team.objects.visible_to(signed_in(http)), "team", team_id)


def known_webhook(http: HttpRequest, webhook_id: int) -> Webhook:
    require_administrator(http)
    return _found(http, Webhook.objects.select_related("team"), "webhook", webhook_id)


def known_delivery(http: HttpRequest, webhook_id: int, delivery_id: int) -> Delivery:
    deliveries = known_webhook(http, webhook_id).deliveries.exclude(request__deleted=True)
    return _found(http, deliveries, "delivery", delivery_id)


def visible_presets(http: HttpRequest) -> QuerySet[Preset]:
    rows = Preset.objects.filter(access_policy.presets_visible_to(signed_in(http)))
    return rows.select_related("owner", "team")


def visible_preset(http: HttpRequest, preset_id: int) -> Preset:
    return _found(http, visible_presets(http), "preset", preset_id)


def own_preset(http: HttpRequest, preset_id: int) -> Preset:
    """One that the user may change."""
    preset = visible_preset(http, preset_id)
    access_policy.require_preset_keeper(signed_in(http), preset)
    return preset


def visible_gate(http: HttpRequest, gate_id: int) -> Gate:
    gates = Gate.objects.visible_to(signed_in(http)).select_related("project", "request")
    return _found(http, gates, "gate", gate_id)


def visible_bisection(http: HttpRequest, bisection_id: int) -> Bisection:
    bisections = Bisection.objects.visible_to(signed_in(http)).select_related("project")
    return _found(http, bisections, "bisection", bisection_id)


def own_simulation(http: HttpRequest, simulation_id: int) -> Simulation:
    rows = Simulation.objects.filter(access_policy.simulations_visible_to(signed_in(http)))
    return _found(http, rows, "simulation", simulation_id)


def own_export(http: HttpRequest, export_id: int) -> Export:
    """Not even an administrator sees another's, and nobody sees one that has expired."""
    rows = signed_in(http).exports.exclude(expires_at__lte=clock.now()).defer("order")
    return _found(http, rows, "download", export_id)


def canceller(http: HttpRequest, request: Request, action: str = "Cancel") -> User:
    """Returns the user, or raises PermissionDenied if they may not cancel or retry the request."""
    access_policy.require_manager(signed_in(http), request, "cancel or retry a request")
    record_intervention(signed_in(http), request, f"{action}.")
    return signed_in(http)


def record_intervention(by: User, request: Request, action: str) -> None:
    """The audit trail has what is done to somebody else's request."""
    if not access_policy.owns(by, request):
        audit.record(by, request, action)


def require_administrator(http: HttpRequest) -> None:
    access_policy.require_administrator(signed_in(http))


def permissions(http: HttpRequest) -> dict[str, Callable[[], bool]]:
    """A context processor. The user is loaded only if a template asks for a permission."""
    return {"may_administer": lambda: access_policy.may_administer(http.user)}


def _found(http: HttpRequest, rows: QuerySet[_Row], what: str, number: int) -> _Row:
    if (row := rows.filter(pk=number).first()) is None:
        raise _not_found(what, number)
    return watch(http, rows, row)


def _not_found(what: str, number: int) -> Http404:
    return Http404(f"There is no {what} {number} that you may see.")
