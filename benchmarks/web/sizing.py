"""The form that asks which set-up serves a model most cheaply, and the ranking that answers it."""

from collections.abc import Mapping
from functools import partial
from urllib.parse import urlencode

from django import forms
from django.conf import settings
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.idempotency import create_from_form
from accounts.models import User
from accounts.views import signed_in
from benchmarks.answers.sizing import Goal
from benchmarks.models import Request
from benchmarks.models.fleet_views import current_fleet
from benchmarks.reports.sizing import rankings
from benchmarks.scheduling.fleet import Fleet, misfit
from benchmarks.spec.problems import InvalidRequest
from benchmarks.spec.schema import FIELDS
from benchmarks.submission.intake import submit
from benchmarks.submission.retries import runs_to_rank
from benchmarks.visible_rows import visible_request
from benchmarks.web.form_fields import NumbersField, offer_teams, text_field
from benchmarks.web.new_request import filled_in
from benchmarks.workloads.frameworks import SERVERS
from benchmarks.workloads.serving.declaration import DEFAULT_MODEL, HIGHEST_RATE, PERCENTILES
from benchmarks.workloads.serving.workload import LLM_SERVING, USUAL_LOAD

_TRIALS = 3
_ARGUMENTS = (
    *("model", "prompt_tokens", "output_tokens", "shared_prefix_tokens", "slots"),
    *("ttft_target_ms", "tpot_target_ms", "e2e_target_ms", "percentile"),
)
_FIELDS = ("gpu_model", "framework", "gpus", "power_limit", "budget", "team", "private")
# A CPU would take hours over long answers, or the requests that a 99th percentile needs.
_USUAL_TARGETS = {
    "gpu": {"ttft_target_ms": 500, "percentile": 99},
    "cpu": {"ttft_target_ms": 2000, "percentile": 90, "output_tokens": 8},
}


def _numbers(label: str, help_text: str = "") -> forms.CharField:
    """The request's own reader checks them, with the same words as anywhere else."""
    return text_field(label, "", help_text, NumbersField)


def _several(label: str) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(
        label=label,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one."},
    )


class RankingForm(forms.Form):
    by = forms.ChoiceField(
        label="Rank by",
        required=False,
        choices=[
            ("", "Cost, if priced"),
            (Goal.COST, "Cost per million tokens"),
            (Goal.ENERGY, "Joules per token"),
            (Goal.RATE, "Rate"),
        ],
    )
    traffic = forms.FloatField(
        label="Your traffic (requests/s)",
        required=False,
        min_value=0.001,
        max_value=1e9,
        help_text="For the number of cards that it needs.",
    )


class SizingForm(RankingForm):
    model = forms.CharField(help_text="On Hugging Face, or in the lab's folder.")
    prompt_tokens = _numbers("Prompt (tokens)")
    output_tokens = _numbers("Answer (tokens)")
    shared_prefix_tokens = _numbers("Shared prefix (tokens)", "Such as a system prompt.")
    percentile = forms.ChoiceField(choices=[(one, f"p{one}") for one in PERCENTILES])
    ttft_target_ms = _numbers("First token within (ms)")
    tpot_target_ms = _numbers("Each further one (ms)")
    e2e_target_ms = _numbers("Whole answer (ms)")
    gpu_model = _several("Devices")
    framework = _several("Servers")
    gpus = _numbers("GPUs for one server", "Several: 1, 2, 4.")
    power_limit = _numbers("Power limit (W)", "Several: default, 300.")
    slots = _numbers("Requests served at once", "Several: 16, 64.")
    budget = text_field(
        f"Budget ({settings.BENCHYARD_CURRENCY})", "none", "Money for the whole search."
    )
    team = forms.CharField(required=False, widget=forms.Select, help_text="It pays.")
    private = forms.BooleanField(required=False, help_text=FIELDS["private"].help)

    def __init__(self, user: User, fleet: Fleet, data: Mapping[str, object] | None = None) -> None:
        kind, stacks = fleet.default_kind, fleet.stacks.values()
        devices = [one for one in fleet.enabled_devices if one.kind == kind]
        fitting = {s.framework for s in stacks if any(not misfit(s, one, "") for one in devices)}
        choices = {
            "gpu_model": {one.gpu_model: one.model for one in devices},
            "framework": {name: title for name, title in SERVERS.items() if name in fitting},
        }
        initial = {"model": DEFAULT_MODEL, **USUAL_LOAD[kind], **_USUAL_TARGETS[kind]}
        all_chosen = {name: list(each) for name, each in choices.items()}
        super().__init__(data, initial=initial | all_chosen, label_suffix="")
        for name, each in choices.items():
            field = self.fields[name]
            assert isinstance(field, forms.ChoiceField)
            field.choices = list(each.items())
        offer_teams(self, user)

    def request_fields(self) -> dict[str, object]:
        given = {name: value for name, value in self.cleaned_data.items() if value}
        return {
            "name": f"Serving {given['model'].rpartition('/')[2]} within its targets"[:200],
            **{"workload": LLM_SERVING.name, "repeats": _TRIALS, "pool": "none"},
            **{name: given[name] for name in _FIELDS if name in given},
            "args": {"rate": HIGHEST_RATE, **{n: given[n] for n in _ARGUMENTS if n in given}},
        }

    def show(self, error: InvalidRequest) -> None:
        for problem in error.problems:
            name = problem.field.removeprefix("args.")
            if name == "rate":
                self.add_error("ttft_target_ms", "Give at least one target.")
            else:
                self.add_error(name if name in self.fields else None, problem.message)


@login_required
def new_sizing(http: HttpRequest) -> HttpResponse:
    form = SizingForm(
        signed_in(http), current_fleet().part(""), http.POST if http.method == "POST" else None
    )
    if form.is_valid():
        if "edit" in http.POST:
            return filled_in(http, form.request_fields())
        try:
            create = partial(submit, signed_in(http), form.request_fields())
            request = create_from_form(http, Request, create)
        except InvalidRequest as error:
            form.show(error)
        else:
            shown = {n: form.data[n] for n in RankingForm.base_fields if form.cleaned_data[n]}
            return redirect(f"{request.get_absolute_url()}?{urlencode(shown)}".rstrip("?"))
    return render(http, "requests/sizing.html", {"form": form})


@login_required
def ranking(http: HttpRequest, request_id: int) -> HttpResponse:
    """A part of the request's page."""
    request, form = visible_request(http, request_id), RankingForm(http.GET)
    form.is_valid()
    by, traffic = (form.cleaned_data.get(name) for name in ("by", "traffic"))
    found = rankings(runs_to_rank(request), Goal(by) if by else None, traffic)
    return render(http, "requests/_ranking.html", {"rankings": found, "errors": form.errors})
