"""History: every run that the user may see, with search, filters and paging."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time, timedelta

import django_filters
from django import forms
from django.contrib.auth.decorators import login_required
from django.core.exceptions import BadRequest
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from accounts.models import User
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.exports.orders import history_order
from benchmarks.lookup.search import search_runs
from benchmarks.metrics import title_of
from benchmarks.models import (
    Device,
    Project,
    RegisteredWorkload,
    Request,
    Run,
    RunMetric,
    RunQuerySet,
    State,
    Team,
    clock,
)
from benchmarks.models.requests import FINAL
from benchmarks.models.skip_scans import distinct_texts
from benchmarks.reasons import Reason
from benchmarks.reports.usage.periods import DAYS_OFFERED
from benchmarks.reports.usage.scopes import Scope
from benchmarks.web import counted_runs
from benchmarks.web.exports import file_or_progress
from benchmarks.web.query import errors_in, with_one_topology
from benchmarks.web.run_table import paged, sort_in, sorted_ids
from benchmarks.workloads.frameworks import STACK_FRAMEWORKS
from benchmarks.workloads.registry import ANY_UPLOAD, BUILT_IN

_Choices = Sequence[tuple[str, str]]

_LONGEST_SEARCH, _LARGEST_BATCH = 300, 2**31 - 1
# What the form of filters has no field for, and must not lose.
_KEPT = ("sort", *counted_runs.PARAMETERS)
_RESULTS = {
    "clean": Q(state=State.SUCCEEDED, verdict="clean"),
    "suspect": Q(state=State.SUCCEEDED, verdict="suspect"),
    "regression": Q(standing="regression"),
    "imported": Q(imported=True),
    "not imported": Q(imported=False),
    "excluded": ~Q(excluded=""),
}


def _device_models() -> list[tuple[str, str]]:
    own = Device.objects.order_by().values_list("model", flat=True)
    models = {*own, *_imported().values_list("device_model", flat=True).distinct()}
    return [(model, model) for model in sorted(models)]


def _imported() -> QuerySet[Run]:
    """A private import's names would show in everyone's menus. The search finds those."""
    return Run.objects.filter(imported=True, request__private=False).order_by()


def _topologies() -> list[tuple[str, str]]:
    built_in = [(workload.name, workload.title) for workload in BUILT_IN.values()]
    return [
        *built_in,
        *RegisteredWorkload.objects.values_list("name", "title"),
        (ANY_UPLOAD.name, ANY_UPLOAD.title),
        *dict(
            _imported()
            .exclude(topology__in=BUILT_IN)
            .values_list("topology", "topology_title")
            .distinct()
        ).items(),
    ]


def _metrics(user: User) -> list[tuple[str, str]]:
    """A project's own are for its members alone."""
    names = distinct_texts(RunMetric.objects.all(), "name")
    if hidden := list(Project.objects.exclude(access_policy.projects_visible_to(user)).only("pk")):
        shown = RunMetric.objects.exclude(run__request__project__in=hidden)
        names = [name for name in names if shown.filter(name=name).exists()]
    return [(name, title_of(name)) for name in names]


def _choice(
    label: str, choices: _Choices | Callable[[], _Choices], field: str
) -> django_filters.ChoiceFilter:
    return django_filters.ChoiceFilter(field, label=label, choices=choices, empty_label="Any")


def _day(label: str, method: str) -> django_filters.DateFilter:
    return django_filters.DateFilter(
        label=label,
        method=method,
        widget=forms.DateInput({"type": "date"}),
        validators=[MinValueValidator(date(1970, 1, 2)), MaxValueValidator(date(2999, 12, 31))],
    )


def _midnight(day: date) -> datetime:
    """In the reader's time zone, which the table shows its times in."""
    return timezone.make_aware(datetime.combine(day, time.min))


class _WholeNumberFilter(django_filters.Filter):
    field_class = forms.IntegerField


class RunFilter(django_filters.FilterSet):
    q = django_filters.CharFilter(
        label="Search",
        method="search",
        max_length=_LONGEST_SEARCH,
        widget=forms.SearchInput({"placeholder": "Title, name, owner or number"}),
    )
    state = _choice("State", [(s, s.capitalize()) for s in (*Run.OPEN, *FINAL)], "state")
    framework = _choice("Framework", list(STACK_FRAMEWORKS.items()), "framework")
    topology = _choice("Topology", _topologies, "topology")
    batch = _WholeNumberFilter(
        "batch_size", label="Batch size", min_value=1, max_value=_LARGEST_BATCH
    )
    device = _choice("Device", _device_models, "device_model")
    result = django_filters.ChoiceFilter(
        label="Result",
        method="judged",
        choices=[(name, name.capitalize()) for name in _RESULTS],
        empty_label="Any",
    )
    metric = django_filters.ChoiceFilter(label="Metric", method="measuring", empty_label="Any")
    reason = _choice("Reason", [(reason.value, reason.value) for reason in Reason], "reason")
    owner = django_filters.ChoiceFilter(
        label="Owner", method="owned", choices=[("me", "Me")], empty_label="Anyone"
    )
    team = django_filters.ModelChoiceFilter(
        "request__team",
        label="Team",
        queryset=lambda http: Team.objects.visible_to(signed_in(http)),
        empty_label="Any",
    )
    days = django_filters.ChoiceFilter(
        label="Ended within",
        method="ended",
        choices=list(DAYS_OFFERED.items()),
        empty_label="Any time",
    )
    submitted_from = _day("Submitted from", "from_day")
    submitted_to = _day("Submitted to", "to_day")

    def __init__(
        self, data: Mapping[str, object], runs: QuerySet[Run], request: HttpRequest
    ) -> None:
        super().__init__(data, runs, request=request)
        self.filters["metric"].extra["choices"] = _metrics(signed_in(request))

    def search(self, runs: RunQuerySet, name: str, text: str) -> RunQuerySet:
        return search_runs(runs, text)

    def from_day(self, runs: QuerySet[Run], name: str, day: date) -> QuerySet[Run]:
        return runs.filter(request__in=Request.objects.filter(created_at__gte=_midnight(day)))

    def to_day(self, runs: QuerySet[Run], name: str, day: date) -> QuerySet[Run]:
        end = _midnight(day + timedelta(days=1))
        return runs.filter(request__in=Request.objects.filter(created_at__lt=end))

    def measuring(self, runs: QuerySet[Run], name: str, metric: str) -> QuerySet[Run]:
        return runs.filter(Exists(RunMetric.objects.filter(run=OuterRef("pk"), name=metric)))

    def judged(self, runs: QuerySet[Run], name: str, value: str) -> QuerySet[Run]:
        return runs.filter(_RESULTS[value])

    def ended(self, runs: QuerySet[Run], name: str, days: str) -> QuerySet[Run]:
        return runs.filter(finished_at__gte=clock.now() - timedelta(days=int(days)))

    def owned(self, runs: QuerySet[Run], name: str, value: str) -> QuerySet[Run]:
        return runs.filter(request__owner=self.request.user)


def _filters(http: HttpRequest, scope: Scope | None) -> RunFilter:
    runs = Run.objects.visible_to(signed_in(http)).order_by("-pk")
    counted = runs.filter(scope.of_runs()) if scope else runs
    return RunFilter(with_one_topology(http.GET), counted, request=http)


@login_required
def history(http: HttpRequest) -> HttpResponse:
    scope = counted_runs.scope_in(http)
    filters = _filters(http, scope)
    runs = filters.qs if filters.is_valid() else Run.objects.none()
    context = {
        "form": filters.form,
        "table": paged(runs, http, http.GET.get("metric", "")),
        "with_owner": True,
        "choosing": True,
        "filtered": scope or any(filters.data.get(name) for name in filters.filters),
        "counted": scope and counted_runs.explained(scope),
        "kept": {name: http.GET[name] for name in _KEPT if name in http.GET},
    }
    return render(http, "history.html", context)


@login_required
def export(http: HttpRequest, extension: str) -> HttpResponseBase:
    filters = _filters(http, counted_runs.scope_in(http))
    if not filters.is_valid():
        raise BadRequest(errors_in(filters.form))
    ids = sorted_ids(filters.qs, sort_in(http))
    return file_or_progress(http, history_order(ids, http.GET, extension))
