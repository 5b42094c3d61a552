"""A run's page, and what can be done from it."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.views import signed_in
from benchmarks.dispatch.endings import cancel_run
from benchmarks.dispatch.queue_forecast import queue_is_long
from benchmarks.editing import pins_and_exclusions
from benchmarks.models import PackageList, State
from benchmarks.reports import downloads
from benchmarks.spec.configuration import CARD_SETTING
from benchmarks.spec.named_cards import BETWEEN
from benchmarks.spec.problems import InvalidRequest
from benchmarks.visible_rows import canceller, repeatable, visible_run, visible_trial
from benchmarks.web import run_series
from benchmarks.web.new_request import submit_again
from benchmarks.web.query import number_in
from benchmarks.web.run_view import RunView


@login_required
def run_page(http: HttpRequest, run_id: int) -> HttpResponse:
    """In a long queue, a run's place and start come with the page's first news."""
    run = visible_run(http, run_id)
    follows = run.state == State.QUEUED and queue_is_long()
    return render(http, "runs/run.html", {"view": RunView(http, run), "forecast_follows": follows})


@never_cache
@login_required
def live(http: HttpRequest, run_id: int) -> HttpResponse:
    if (trial_id := number_in(http, "readings_of")) is not None:
        return _new_readings(http, run_id, trial_id)
    view = RunView(http, visible_run(http, run_id))
    return JsonResponse(view.detail() if "from" in http.GET else view.news())


def _new_readings(http: HttpRequest, run_id: int, trial_id: int) -> HttpResponse:
    """The page asks for these more often than for the rest of its news, which costs more."""
    trial = visible_trial(http, run_id, trial_id)
    return JsonResponse(run_series.readings(trial, lambda stream: number_in(http, stream) or 0))


@login_required
def log(http: HttpRequest, run_id: int) -> HttpResponse:
    run = visible_run(http, run_id)
    return downloads.log(run, run.trial_numbered(number_in(http, "trial")))


@login_required
def install_log(http: HttpRequest, run_id: int) -> HttpResponse:
    return downloads.log(visible_run(http, run_id), None)


@login_required
def profile(http: HttpRequest, run_id: int) -> HttpResponse:
    return downloads.profile(visible_run(http, run_id))


@login_required
def prototxt(http: HttpRequest, run_id: int) -> HttpResponse:
    return downloads.prototxt(visible_run(http, run_id))


@login_required
def packages(http: HttpRequest, run_id: int) -> HttpResponse:
    trial = visible_run(http, run_id).trial_numbered(number_in(http, "trial"))
    listed = get_object_or_404(PackageList, pk=trial and trial.environment.get("stack_digest"))
    return downloads.plain_text("".join(f"{package}\n" for package in listed.packages))


@require_POST
@login_required
def cancel(http: HttpRequest, run_id: int) -> HttpResponse:
    run = visible_run(http, run_id)
    cancel_run(run, canceller(http, run.request, f"Cancel run {run.pk}"))
    return redirect(run)


@require_POST
@login_required
def again(http: HttpRequest, run_id: int) -> HttpResponse:
    return submit_again(
        http, repeatable(visible_run(http, run_id)).fields_to_repeat(signed_in(http))
    )


@require_POST
@login_required
def again_at_half(http: HttpRequest, run_id: int) -> HttpResponse:
    if not (fields := repeatable(visible_run(http, run_id)).fields_at_half_batch(signed_in(http))):
        raise Http404
    return submit_again(http, fields)


@require_POST
@login_required
def curate(http: HttpRequest, run_id: int) -> HttpResponse:
    run, user = visible_run(http, run_id), signed_in(http)
    actions = {
        "pin": pins_and_exclusions.pin,
        "unpin": pins_and_exclusions.unpin,
        "include": pins_and_exclusions.include,
    }
    try:
        if act := actions.get(http.POST.get("action", "")):
            act(run, user)
        else:
            pins_and_exclusions.exclude(run, user, http.POST.get("note", ""))
    except InvalidRequest as error:
        messages.error(http, error.problems[0].message)
    return redirect(run)


@require_POST
@login_required
def sweep_range(http: HttpRequest, run_id: int) -> HttpResponse:
    """The same run on the same cards, over the whole range of a power limit or core clock."""
    run = repeatable(visible_run(http, run_id))
    field = "gpu_clock" if http.POST.get("field") == "gpu_clock" else "power_limit"
    cleared = dict.fromkeys((*CARD_SETTING, "profiling", "name", "deadline", "budget"))
    swept = {"gpu_model": BETWEEN.join(run.cards), "batch_size": run.batch_size, field: "all"}
    return submit_again(http, {**run.fields_to_repeat(signed_in(http)), **cleared, **swept})
