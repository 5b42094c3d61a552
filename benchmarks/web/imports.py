"""The page that imports old logs."""

from functools import partial

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.editing import problems_shown_in
from accounts.idempotency import create_from_form
from accounts.views import signed_in
from benchmarks.imports.intake import import_logs
from benchmarks.models import Request
from benchmarks.spec.import_fields import NETWORK_TITLES
from benchmarks.web.form_fields import text_field
from benchmarks.web.new_request import show_request
from benchmarks.workloads.job import NETWORK_PRECISIONS

_LOGGED = [("", "As in the log")]


class _Files(forms.FileInput):
    allow_multiple_selected = True


class ImportForm(forms.Form):
    file = forms.Field(
        label="Log files",
        widget=_Files,
        required=False,
        help_text="Plain text or gzip. A file may hold several runs.",
    )
    name = text_field("Name", "from the files")
    topology = forms.ChoiceField(
        required=False,
        choices=[*_LOGGED, *NETWORK_TITLES.items()],
        help_text="Only if it was the very same network: it is then ranked with the lab’s runs.",
    )
    gpu_model = text_field(
        "GPU model", "as in the log", "Its whole name, such as Tesla K40m; or cpu."
    )
    batch_size = text_field("Batch size", "as in the log")
    precision = forms.ChoiceField(
        required=False, choices=[*_LOGGED, *((name, name) for name in NETWORK_PRECISIONS)]
    )
    date = text_field("Date", "as in the log", "YYYY-MM-DD.")
    private = forms.BooleanField(
        required=False, help_text="Only you and the administrators can see it."
    )


@login_required
def import_page(http: HttpRequest) -> HttpResponse:
    form = ImportForm(http.POST if http.method == "POST" else None, label_suffix="")
    if form.is_valid():
        told: dict[str, object] = {
            name: value for name, value in form.cleaned_data.items() if name != "file"
        }
        store = partial(import_logs, signed_in(http), http.FILES.getlist("file"), told)
        with problems_shown_in(form):
            return show_request(create_from_form(http, Request, store))
    return render(http, "results/import.html", {"form": form})
