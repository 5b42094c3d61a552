"""The planner's pages."""

from functools import partial

from django import forms
from django.contrib.auth.decorators import login_required
from django.http import FileResponse, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.editing import problems_shown_in
from accounts.idempotency import create_from_form
from accounts.views import signed_in
from benchmarks.models import Simulation
from benchmarks.reports import downloads
from benchmarks.visible_rows import own_simulation
from benchmarks.web.form_fields import text_field

_LISTED = 20
_WATT_MINUTES_A_KWH = 60_000
_ENERGIES = (
    "run_energy",
    "idle_energy",
    "turn_on_energy",
    "total_energy",
    "bound",
    "factory_energy",
)


class PlannerForm(forms.Form):
    source = forms.ChoiceField(
        label="Jobs",
        choices=[
            ("offline", "Generated, all at once (offline)"),
            ("online", "Generated, over a day (online)"),
            ("file", "From a file"),
            ("history", "The lab’s own history"),
        ],
    )
    file = forms.FileField(
        required=False,
        allow_empty_file=True,
        help_text="CSV with job_id, arrival, utilization, D, t0, delta, power_basic, gamma and cg.",
    )
    seed = text_field("Seed", "0")
    load = text_field("Jobs for each GPU", "1 offline, 1.6 online")
    days = text_field("Days", "30")
    allowance = text_field("Extra time (%)", "25", "For a run that had no deadline.")
    gpus = text_field("GPUs", "2048, or the lab’s")
    gpus_per_node = text_field("GPUs in a node", "1, or the lab’s")
    idle_w = text_field("Idle GPU (W)", "85")
    turn_on = text_field("Turning a node on (W·min)", "200")
    sleep_after = text_field("Sleep after (min)", "2")
    theta = text_field("θ", "1", "spt may cut a job’s time to this share.")
    policy = text_field("Policies", "all", "Such as best, edf+spt, lpt+bin.")
    dvfs = forms.BooleanField(
        label="DVFS", required=False, initial=True, help_text="Choose each job’s clocks."
    )
    sleep = forms.BooleanField(
        label="Node sleep", required=False, initial=True, help_text="Turn idle nodes off."
    )


@login_required
def planner(http: HttpRequest) -> HttpResponse:
    form = PlannerForm(http.POST or None, http.FILES or None, label_suffix="")
    if form.is_valid():
        from benchmarks.simulations.intake import SOURCES_OF, start_simulation

        source = form.cleaned_data["source"]  # the fields of the others are hidden
        fields = {
            n: v for n, v in form.cleaned_data.items() if source in SOURCES_OF.get(n, [source])
        }
        file = fields.pop("file")
        start = partial(
            start_simulation, signed_in(http), fields, file if source == "file" else None
        )
        with problems_shown_in(form):
            return redirect(create_from_form(http, Simulation, start))
    earlier = signed_in(http).simulations.defer("results").order_by("-pk")[:_LISTED]
    return render(http, "planner/planner.html", {"form": form, "earlier": earlier})


@login_required
def simulation_page(http: HttpRequest, simulation_id: int) -> HttpResponse:
    simulation = own_simulation(http, simulation_id)
    context = {"simulation": simulation, "results": _in_kwh(simulation.results)}
    if "HX-Request" not in http.headers:
        return render(http, "planner/simulation.html", context)
    if simulation.is_open:
        return render(http, "planner/_progress.html", context)
    return HttpResponse(headers={"HX-Refresh": "true"})


def _in_kwh(results: list[dict[str, float]]) -> list[dict[str, float]]:
    """The best first, and any that misses a deadline after all that do not."""
    ranked = sorted(results, key=lambda one: (one["deadline_misses"], one["total_energy"]))
    return [
        {**one, **{name: one[name] / _WATT_MINUTES_A_KWH for name in _ENERGIES}} for one in ranked
    ]


@login_required
def download(http: HttpRequest, simulation_id: int, name: str) -> FileResponse:
    return downloads.simulation_file(own_simulation(http, simulation_id), name)


@require_POST
@login_required
def delete(http: HttpRequest, simulation_id: int) -> HttpResponse:
    if Simulation.objects.filter(pk=simulation_id).exists():  # or it has been deleted already
        own_simulation(http, simulation_id).delete()
    return redirect("planner")
