"""The page on which an import's date, card and network are corrected."""

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.editing import problems_shown_in
from accounts.views import signed_in
from benchmarks.imports.corrections import correct, require_correctable
from benchmarks.models import Request, Run
from benchmarks.spec.import_fields import AS_LOGGED, NETWORK_TITLES
from benchmarks.visible_rows import visible_request, visible_run
from benchmarks.web.form_fields import text_field

_RUNS_LISTED = 20


class CorrectionForm(forms.Form):
    date = text_field("Date", "unchanged", "YYYY-MM-DD.")
    gpu_model = text_field("GPU model", "unchanged", "Its whole name, such as Tesla K40m; or cpu.")
    topology = forms.ChoiceField(
        required=False,
        choices=[
            ("", "Unchanged"),
            (AS_LOGGED, "As in the log"),
            *NETWORK_TITLES.items(),
        ],
        help_text="Only if it was the very same network.",
    )


@login_required
def correct_request(http: HttpRequest, request_id: int) -> HttpResponse:
    request = visible_request(http, request_id)
    return _page(http, request, request)


@login_required
def correct_run(http: HttpRequest, run_id: int) -> HttpResponse:
    run = visible_run(http, run_id)
    return _page(http, run.request, run)


def _page(http: HttpRequest, request: Request, corrected: Request | Run) -> HttpResponse:
    require_correctable(request, signed_in(http))
    if not request.imported:
        messages.error(http, "Only an import can be corrected.")
        return redirect(corrected)
    runs = [corrected] if isinstance(corrected, Run) else list(request.runs.all())
    form = CorrectionForm(http.POST if http.method == "POST" else None, label_suffix="")
    if form.is_valid():
        with problems_shown_in(form):
            correct(request, runs, signed_in(http), form.cleaned_data)
            messages.success(http, "Corrected.")
            return redirect(corrected)
    context = {
        "corrected": corrected,
        "form": form,
        "runs": runs[:_RUNS_LISTED],
        "count": len(runs),
    }
    return render(http, "results/correct.html", context)
