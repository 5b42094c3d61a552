"""The page that submits a request, and the parts of it that follow the user's choices."""

from collections.abc import Mapping
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.views import signed_in
from benchmarks.intake.offer import suggestion
from benchmarks.intake.submission import draft, submit
from benchmarks.models import Install, Request
from benchmarks.models.overview import current_fleet
from benchmarks.scheduling.admission import AdmittedRun
from benchmarks.scheduling.demand import InstallKey, options
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec.problems import InvalidRequest
from benchmarks.web.request_form import STACK_FIELDS, RequestForm
from benchmarks.workloads.topologies import TOPOLOGIES

_RUNS_PREVIEWED = 8


@login_required
def new_request(http: HttpRequest) -> HttpResponse:
    """Request fields in the query string fill in the form."""
    fleet = current_fleet()
    if http.method != "POST":
        fields = {**suggestion(fleet), **_fields_in(http, fleet)}
        return _page(http, RequestForm(fleet, initial=fields), _preview(fields, fleet))
    form = RequestForm(fleet, http.POST)
    if form.is_valid():
        try:
            return _show(submit(signed_in(http), form.request_fields()))
        except InvalidRequest as error:
            form.show(error.problems)
    return _page(http, form, {"refused": True})


@login_required
def preview(http: HttpRequest) -> HttpResponse:
    fleet = current_fleet()
    return render(http, "requests/_preview.html", _preview(_fields_in(http, fleet), fleet))


@login_required
def stack_fields(http: HttpRequest) -> HttpResponse:
    """The stack's fields for another framework or device. Choices that no longer fit are reset."""
    fleet = current_fleet()
    fields = _fields_in(http, fleet)
    offered = RequestForm(fleet, initial=fields).offered
    kept = {k: v for k, v in fields.items() if k not in STACK_FIELDS or v in offered[k]}
    return render(http, "requests/_stack_fields.html", {"form": RequestForm(fleet, initial=kept)})


def submit_again(http: HttpRequest, fields: Mapping[str, Any]) -> HttpResponse:
    """Where the fleet can no longer take it, the form says why."""
    try:
        return _show(submit(signed_in(http), fields))
    except InvalidRequest as error:
        # The form holds one value for each field, so a sweep comes back as its first run.
        single = {k: v[0] if isinstance(v, list) else v for k, v in fields.items() if v is not None}
        form = RequestForm(current_fleet(), single)
        form.is_valid()
        form.show(error.problems)
        return _page(http, form, {"refused": True})


def _show(request: Request) -> HttpResponse:
    runs = list(request.runs.all()[:2])
    return redirect(runs[0] if len(runs) == 1 else request)


def _page(http: HttpRequest, form: RequestForm, preview: dict[str, Any]) -> HttpResponse:
    return render(http, "requests/new.html", {"form": form, **preview})


def _fields_in(http: HttpRequest, fleet: Fleet) -> dict[str, Any]:
    form = RequestForm(fleet, http.GET)
    form.is_valid()
    return form.request_fields()


def _preview(fields: Mapping[str, Any], fleet: Fleet) -> dict[str, Any]:
    try:
        accepted = draft(fields, fleet)
    except InvalidRequest as error:
        labels = {name: field.label for name, field in RequestForm.base_fields.items()}
        return {"problems": [(labels.get(p.field), p.message) for p in error.problems]}
    rows = Install.objects.filter(state="ready").values_list("stack_id", "host_id", "engine")
    ready = {InstallKey(*row) for row in rows}
    runs = [_previewed(run, fleet, ready) for run in accepted.runs[:_RUNS_PREVIEWED]]
    return {
        "draft": accepted,
        "runs": runs,
        "more": len(accepted.runs) - len(runs),
        "to_install": sorted({run["stack"] for run in runs if run["needs_install"]}),
    }


def _previewed(run: AdmittedRun, fleet: Fleet, ready: set[InstallKey]) -> dict[str, Any]:
    found = options(run.demand, fleet)
    return {
        "topology": TOPOLOGIES[run.spec.topology].title,
        "batch_size": run.spec.batch_size,
        "stack": " or ".join(sorted({fleet.stacks[option.stack_id].name for option in found})),
        "device": " or ".join(sorted({option.device.model for option in found})),
        "engine": " or ".join(sorted({option.engine for option in found})),
        "needs_install": bool(found) and not any(option.install in ready for option in found),
    }
