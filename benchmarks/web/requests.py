"""A request's page, and what can be done from it."""

from collections.abc import Mapping
from functools import cache, partial

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.idempotency import create_from_form
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.dispatch.endings import cancel_request
from benchmarks.exports.orders import request_order
from benchmarks.models import Request, Run, State
from benchmarks.reports import downloads
from benchmarks.reports.comparisons import Selection
from benchmarks.reports.shareable.results_report import Report
from benchmarks.reports.sizing import is_candidate
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.retries import family_of, retry_failed, to_retry
from benchmarks.visible_rows import canceller, repeatable, visible_request
from benchmarks.web.exports import file_or_progress
from benchmarks.web.new_request import filled_in, show_preset, submit_again
from benchmarks.web.polling import page_or_part
from benchmarks.web.run_table import paged_to_the_end
from benchmarks.web.sizing import RankingForm
from benchmarks.web.sweep_chart import sweep_chart
from benchmarks.workloads.serving.workload import LLM_SERVING

_MOST_RUNS_ANSWERED = 200  # the report of a larger sweep takes too long for every visit


@login_required
def request_page(http: HttpRequest, request_id: int) -> HttpResponse:
    request = visible_request(http, request_id)
    runs, counts = Run.objects.filter(request=request), request.counts()
    regressions, state = runs.filter(standing="regression"), http.GET.get("state")
    shown = {"regression": regressions, **{name: runs.filter(state=name) for name in counts}}
    runs = shown.get(state or "", runs)
    others = [pk for pk in family_of(request) if pk != request.pk]
    on_several = Run.objects.filter(request__in=[request.pk, *others], spec__has_key="gpus")
    context = {
        "item": request,  # "request" is Django's own, in a template
        "table": paged_to_the_end(runs, http),
        "in_request": True,
        "counts": counts,
        "shown_state": state if state in shown else "",
        "regressions": regressions.count(),
        "total": sum(counts.values()),
        "ended": sum(count for state, count in counts.items() if state not in Run.OPEN),
        "may_cancel": access_policy.may_manage(signed_in(http), request),
        "to_retry": counts.get(State.FAILED) and to_retry(request).count(),
        "has_several_gpus": cache(on_several.exists),  # asked for only by the whole page
        "serves_a_model": cache(request.runs.filter(topology=LLM_SERVING.name).exists),
        "ranking_form": cache(partial(_ranking_form, http, request)),
        "has_an_answer": _has_an_answer(request, counts),
        "family": Request.objects.filter(pk__in=others).order_by("pk").only("state"),
    }
    pages = ("requests/request.html", "requests/_request.html")
    response = page_or_part(http, *pages, context, ended=not request.is_open)
    extension = http.GET.get("download")
    if extension in downloads.FORMATS and "HX-Request" not in http.headers:  # see `export`
        response["Refresh"] = f"0; url={reverse('export', args=[request.pk, extension])}"
    return response


def _has_an_answer(request: Request, counts: Mapping[str, int]) -> bool:
    """A gate, a bisection and an acceptance give their verdicts on pages of their own."""
    if request.is_open or request.stopping_rule or request.for_bisection or request.for_acceptance:
        return False
    return counts.get(State.SUCCEEDED, 0) > 1 and sum(counts.values()) <= _MOST_RUNS_ANSWERED


@login_required
def answer(http: HttpRequest, request_id: int) -> HttpResponse:
    """The part of the request's page that says what its results show, as its report does."""
    request = visible_request(http, request_id)
    has_one = _has_an_answer(request, request.counts())
    report = Report(Selection.of(request)) if has_one else None
    return render(http, "requests/_answer.html", {"item": request, "report": report})


def _ranking_form(http: HttpRequest, request: Request) -> RankingForm | None:
    serving = request.runs.filter(topology=LLM_SERVING.name).order_by()  # or SQLite reads each run
    searches = serving.only("spec", "topology", "definition", "request")
    return RankingForm(initial=http.GET.dict()) if any(map(is_candidate, searches)) else None


@never_cache
@login_required
def chart(http: HttpRequest, request_id: int) -> HttpResponse:
    return JsonResponse(sweep_chart(visible_request(http, request_id), http.GET.dict()))


@require_POST
@login_required
def retry(http: HttpRequest, request_id: int) -> HttpResponse:
    request = visible_request(http, request_id)
    canceller(http, request, "Retry the failed")
    try:
        return redirect(create_from_form(http, Request, partial(retry_failed, request)))
    except InvalidRequest as error:
        for problem in error.problems:
            messages.error(http, f"Nothing was retried. {problem.message}")
        return redirect(request)


@require_POST
@login_required
def keep(http: HttpRequest, request_id: int) -> HttpResponse:
    request = visible_request(http, request_id)
    fields = {**repeatable(request).fields_to_repeat(signed_in(http)), "name": request.name}
    try:
        return show_preset(http, fields)
    except InvalidRequest:
        return filled_in(http, fields, refused="The lab can no longer take it as it is.")


@require_POST
@login_required
def cancel(http: HttpRequest, request_id: int) -> HttpResponse:
    request = visible_request(http, request_id)
    cancel_request(request, canceller(http, request))
    return redirect(request)


@require_POST
@login_required
def again(http: HttpRequest, request_id: int) -> HttpResponse:
    return submit_again(
        http, repeatable(visible_request(http, request_id)).fields_to_repeat(signed_in(http))
    )


def export(http: HttpRequest, request_id: int, extension: str) -> HttpResponseBase:
    """Mail links here. A download loads no page, so a reader who first had to sign in would be left
    on that form. Such a reader is led to the request's page, which starts the download."""
    if not http.user.is_authenticated:
        return redirect_to_login(f"{reverse('request', args=[request_id])}?download={extension}")
    return file_or_progress(http, request_order(visible_request(http, request_id), extension))
