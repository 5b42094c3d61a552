"""A host's page, where an acceptance starts, and the page of an acceptance."""

from functools import partial
from typing import NamedTuple

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.idempotency import create_from_form
from accounts.views import signed_in
from benchmarks.acceptance.evidence import Level
from benchmarks.acceptance.findings import Verdict
from benchmarks.acceptance.programme import PROGRAMMES
from benchmarks.acceptance_rounds import advancing, starting, weekly
from benchmarks.acceptance_rounds.failed_cards import take_out_of_service
from benchmarks.models import Acceptance, CardVerdict, Host, WeeklyAcceptance
from benchmarks.models.fleet_status import device_statuses
from benchmarks.models.fleet_views import current_fleet
from benchmarks.reports.acceptance_report import report_context, report_file
from benchmarks.scheduling.fleet import any_fits
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.suggestions import stacks_for
from benchmarks.visible_rows import ended, require_administrator, visible_acceptance, visible_host
from benchmarks.web.polling import page_or_part
from benchmarks.wording import counted_as
from benchmarks.workloads.probes.burn_in import BURN_IN

_ACCEPTANCES_SHOWN = 20


class StartForm(forms.Form):
    level = forms.ChoiceField(
        choices=[(level, f"{level.capitalize()}: {one.takes}") for level, one in PROGRAMMES.items()]
    )


class WeeklyForm(forms.ModelForm[WeeklyAcceptance]):
    class Meta:
        model = WeeklyAcceptance
        fields = ["weekday", "at"]
        labels = {"weekday": "Day"}
        help_texts = {"at": "In your time zone."}
        widgets = {"at": forms.TimeInput({"type": "time"}, "%H:%M")}


class _HostRow(NamedTuple):
    host: Host
    latest: Acceptance | None
    objection: str
    can_burn_in: bool


@login_required
def choose_host(http: HttpRequest) -> HttpResponse:
    """The question "Is this server healthy?": each host's latest verdict, and a new test."""
    fleet = current_fleet()
    able = stacks_for(BURN_IN, fleet.stacks.values())
    cards = [one for one in fleet.enabled_devices if one.kind == "gpu" and any_fits(able, [one])]
    rows = [
        _HostRow(
            host,
            Acceptance.objects.in_brief().filter(host=host).first(),
            starting.objection_to(host),
            any(card.host_id == host.pk for card in cards),
        )
        for host in Host.objects.filter(is_node=False, removed=False, pool=None).order_by("name")
    ]
    return render(http, "questions/health.html", {"rows": rows, "form": StartForm(label_suffix="")})


@login_required
def host_page(http: HttpRequest, host_id: int) -> HttpResponse:
    host = visible_host(http, host_id)
    statuses = [one for one in device_statuses() if one.device.host_id == host.pk]
    verdicts = {
        one.device_id: one for one in CardVerdict.objects.filter(device__host=host).standing()
    }
    acceptances = Acceptance.objects.in_brief().filter(host=host)
    context = {
        "host": host,
        "rows": [(one, verdicts.get(one.device.pk)) for one in statuses],
        "page": Paginator(acceptances, _ACCEPTANCES_SHOWN).get_page(http.GET.get("page")),
        "running": acceptances.filter(state__in=Acceptance.OPEN).first(),
        "objection": starting.objection_to(host),
        "form": StartForm(label_suffix=""),
        "weekly": WeeklyAcceptance.objects.filter(host=host).first(),
    }
    return render(http, "fleet/host.html", context)


@require_POST
@login_required
def start(http: HttpRequest, host_id: int) -> HttpResponse:
    require_administrator(http)
    host, form = visible_host(http, host_id), StartForm(http.POST)
    if not form.is_valid():
        messages.error(http, "Choose a level.")
        return redirect(host)
    begin = partial(starting.start, signed_in(http), host, Level(form.cleaned_data["level"]))
    try:
        return redirect(create_from_form(http, Acceptance, begin))
    except InvalidRequest as error:
        messages.error(http, error.problems[0].message)
        return redirect(host)


@login_required
def acceptance_page(http: HttpRequest, acceptance_id: int) -> HttpResponse:
    acceptance = visible_acceptance(http, acceptance_id)
    schedule = WeeklyAcceptance.objects.filter(host=acceptance.host_id).first()
    failed = acceptance.verdicts.filter(verdict=Verdict.FAIL)
    context = {
        **report_context(acceptance),
        "failed_in_service": failed.filter(device__quarantine="").count(),
        "weekly": schedule,
        "weekly_form": WeeklyForm(instance=schedule, label_suffix=""),
    }
    page, part = "acceptance/acceptance.html", "acceptance/_acceptance.html"
    return page_or_part(http, page, part, context, ended=not acceptance.is_open)


@login_required
def report(http: HttpRequest, acceptance_id: int) -> HttpResponse:
    return report_file(ended(visible_acceptance(http, acceptance_id)))


@require_POST
@login_required
def cancel(http: HttpRequest, acceptance_id: int) -> HttpResponse:
    require_administrator(http)
    advancing.cancel(acceptance := visible_acceptance(http, acceptance_id), signed_in(http))
    return redirect(acceptance)


@require_POST
@login_required
def take_out(http: HttpRequest, acceptance_id: int) -> HttpResponse:
    require_administrator(http)
    acceptance = ended(visible_acceptance(http, acceptance_id))
    if cards := take_out_of_service(acceptance, signed_in(http)):
        taken = counted_as(len(cards), "card")
        messages.success(
            http, f"{taken} went into quarantine. Re-enable on the Fleet page ends it."
        )
    return redirect(acceptance)


@require_POST
@login_required
def repeat(http: HttpRequest, acceptance_id: int) -> HttpResponse:
    require_administrator(http)
    acceptance, form = visible_acceptance(http, acceptance_id), WeeklyForm(http.POST)
    if form.is_valid():
        weekly.repeat_weekly(acceptance, form.instance.weekday, form.instance.at, signed_in(http))
    else:
        messages.error(http, "Choose a day and a time.")
    return redirect(acceptance)


@require_POST
@login_required
def stop_repeating(http: HttpRequest, host_id: int) -> HttpResponse:
    require_administrator(http)
    weekly.stop_repeating(host := visible_host(http, host_id), signed_in(http))
    return redirect(host)
