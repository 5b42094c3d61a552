"""The list of a user's projects, and a project's page, from which a commit is run."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import F, QuerySet, Window
from django.db.models.functions import RowNumber
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.idempotency import create_from_form
from accounts.views import signed_in
from benchmarks.models import Project, Request, Run, RunQuerySet
from benchmarks.models.fleet_views import current_fleet
from benchmarks.projects import history
from benchmarks.projects.overview import Overview, overview_of
from benchmarks.repositories.git import GitError
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.intake import submit
from benchmarks.visible_rows import visible_project
from benchmarks.web.form_fields import SuggestingInput
from benchmarks.web.new_request import filled_in, show_request
from benchmarks.web.request_choices import model_choices
from benchmarks.web.run_table import listed, paged

_TRENDS_LISTED = 30


class CommitForm(forms.Form):
    """The request's own reader checks the values, with the same words as anywhere else."""

    commit = forms.CharField(
        required=False, help_text="A branch, a tag or a hash. Several take turns on one card."
    )
    topology = forms.CharField(label="Workload", required=False)
    gpu_model = forms.CharField(label="Device", required=False, widget=forms.Select)

    def __init__(
        self, project: Project, overview: Overview, data: Mapping[str, object] | None = None
    ) -> None:
        super().__init__(data, label_suffix="", auto_id="run_%s")
        self._project = project
        names = [entry.name for entry in overview.workloads]
        self.fields["commit"].widget = SuggestingInput(
            project.default_branch, lambda: overview.branches
        )
        self.fields["topology"].widget = SuggestingInput("all", lambda: names)
        self.fields["gpu_model"].widget.choices = model_choices(current_fleet())

    def request_fields(self) -> dict[str, object]:
        given = {name: value for name, value in self.cleaned_data.items() if value}
        return {"project": self._project.name, **given}

    def show(self, error: InvalidRequest) -> None:
        for problem in error.problems:
            if problem.field in self.fields:
                self.add_error(problem.field, problem.message)
            else:
                self.add_error(None, f"{problem.field}: {problem.message}")


@login_required
def projects(http: HttpRequest) -> HttpResponse:
    visible = Project.objects.visible_to(signed_in(http)).prefetch_related("members", "teams")
    return render(http, "projects/projects.html", {"projects": visible.defer("credential")})


@login_required
def project_page(http: HttpRequest, project: str) -> HttpResponse:
    found = visible_project(http, project)
    overview = overview_of(found)
    form = CommitForm(found, overview, http.POST if http.method == "POST" else None)
    if form.is_valid():
        if "edit" in http.POST:
            return filled_in(http, form.request_fields())
        try:
            create = partial(submit, signed_in(http), form.request_fields())
            return show_request(create_from_form(http, Request, create))
        except InvalidRequest as error:
            form.show(error)
    runs = Run.objects.visible_to(signed_in(http)).filter(request__project=found)
    by_commit = _runs_by_commit(runs, [commit.hash for commit in overview.commits])
    context = {
        "project": found,
        "overview": overview,
        "form": form,
        "commits": [(commit, by_commit[commit.hash]) for commit in overview.commits],
        "newest_results": _newest_results(runs),
        "table": paged(runs.order_by("-pk"), http),
        "with_owner": True,
    }
    return render(http, "projects/project.html", context)


@require_POST
@login_required
def fetch(http: HttpRequest, project: str) -> HttpResponse:
    found = visible_project(http, project)
    try:
        history.fetched(found)
    except GitError as error:
        messages.error(http, str(error))
    else:
        messages.success(http, "The repository has been fetched.")
    return redirect(found)


def _runs_by_commit(runs: QuerySet[Run], hashes: list[str]) -> Mapping[str, list[int]]:
    """Their ids, oldest first."""
    found = defaultdict(list)
    rows = runs.filter(definition__commit__hash__in=hashes)
    for full_hash, pk in rows.values_list("definition__commit__hash", "pk"):
        found[full_hash].append(pk)
    return found


def _newest_results(runs: RunQuerySet) -> list[Run]:
    """For each configuration, the result of the main line's newest commit that has one."""
    place = Window(
        RowNumber(),
        partition_by="configuration_key",
        order_by=(F("definition__commit__position").desc(), F("pk").desc()),
    )
    results = runs.comparable().filter(definition__commit__on_main_line=True)
    newest = results.annotate(place=place).filter(place=1).order_by("-pk")
    return sorted(listed(newest.values_list("pk", flat=True)[:_TRENDS_LISTED]), key=str)
