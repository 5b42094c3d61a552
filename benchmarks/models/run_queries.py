"""How runs are looked up, and the indexes that keep that quick."""

import gc
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.models.functions import Concat, Lower

from accounts.models import User
from benchmarks.models.bulk import PART, in_parts
from benchmarks.models.metrics import RunMetric, TrialMetric
from benchmarks.models.requests import Request
from benchmarks.states import State

if TYPE_CHECKING:
    from benchmarks.models.runs import Run

_SEARCHED = (
    "label",
    "framework",
    "topology",
    "topology_title",
    "precision",
    "device_model",
    "reason",
)
_COMPARABLE = models.Q(state=State.SUCCEEDED, excluded="")
_LISTED = [
    *("id", "request", "state", "verdict", "standing", "framework", "topology", "batch_size"),
    *("device_model", "finished_at"),
]

_POINTED_TO = {
    "request": ("owner", "queue"),
    "stack": (None,),
    "device": ("host",),
    "definition": (None,),
    "cancelled_by": (None,),
}
WORDS = Lower(Concat(*(one for name in _SEARCHED for one in (name, models.Value("\n")))))
# A row is wide. With these, a list is counted, filtered and sorted without reading any.
INDEXES = [
    models.Index(fields=["state"], name="runs_by_state"),
    models.Index(
        fields=["configuration_key", "finished_at"],
        condition=_COMPARABLE,
        name="runs_by_configuration",
    ),
    models.Index(fields=["network_key"], condition=_COMPARABLE, name="runs_by_network"),
    models.Index(fields=_LISTED, name="runs_as_listed"),
    models.Index(fields=["id", "request", "stack", "device", "words"], name="runs_by_words"),
    models.Index(fields=["finished_at", "state", "imported", "reason"], name="runs_by_end"),
    models.Index(fields=["started_at", "imported", "request"], name="runs_by_start"),
    models.Index(
        fields=[
            "topology",
            "configuration_key",
            "stack",
            "verdict",
            "finished_at",
            "id",
            "request",
            "topology_title",
        ],
        condition=_COMPARABLE,
        name="comparable_runs",
    ),
    models.Index(fields=["request"], condition=models.Q(imported=True), name="imported_runs"),
    models.Index(fields=["id"], condition=~models.Q(excluded=""), name="excluded_runs"),
    models.Index(
        fields=["request"],
        condition=models.Q(state=State.SUCCEEDED, judged_at=None),
        name="unjudged_runs",
    ),
]


def with_metrics(runs: Iterable["Run"]) -> list["Run"]:
    listed = list(runs)
    found = RunMetric.read(run.pk for run in listed)
    for run in listed:
        run.metrics = found[run.pk]
    return listed


def with_trials(runs: list["Run"]) -> list["Run"]:
    """And with the trials' own metrics."""
    models.prefetch_related_objects(runs, models.Prefetch("trials", to_attr="all_trials"))
    trials = [trial for run in runs for trial in run.all_trials]
    found = TrialMetric.read(trial.pk for trial in trials)
    for trial in trials:
        trial.metrics = found[trial.pk]
    return runs


class RunQuerySet(models.QuerySet["Run"]):
    def visible_to(self, user: User) -> "RunQuerySet":
        return self.exclude(request__in=Request.objects.hidden_from(user))

    def informing(self, private_to: int | None) -> "RunQuerySet":
        """Those that a request with this `private_to` may draw on."""
        return self.exclude(request__in=Request.objects.hidden_from_work_of(private_to))

    def comparable(self) -> "RunQuerySet":
        return self.filter(_COMPARABLE)

    def whole(self, *, trials: bool = True) -> Iterator["Run"]:
        """With their trials and all that they point to, in the memory of a few hundred."""
        known: dict[str, dict[Any, Any]] = defaultdict(dict)
        for part in in_parts(self.defer("words").iterator(PART)):
            for name, further in _POINTED_TO.items():
                field: Any = self.model._meta.get_field(name)
                ids = [getattr(run, field.attname) for run in part]
                new = set(ids) - known[name].keys() - {None}
                known[name] |= field.related_model.objects.select_related(*further).in_bulk(new)
                for run, pk in zip(part, ids, strict=True):
                    field.set_cached_value(run, known[name].get(pk))
            yield from with_metrics(with_trials(part) if trials else part)
            if len(part) == PART:
                gc.collect()  # a run and its trials point to each other

    def for_display(self) -> "RunQuerySet":
        return (
            self.select_related("request__owner", "request__queue", "stack", "device__host")
            .prefetch_related("definition")
            .defer(
                "words",
                "request__asked",
                "request__left_out",
                "stack__script",
                "stack__docker_recipe",
                "stack__local_recipe",
                "device__ranges",
            )
        )
