"""Reading many runs together with their metrics, trials and other rows, in few queries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from django.db import models

from benchmarks.models.bulk import PART, in_parts
from benchmarks.models.metrics import RunMetric, TrialMetric
from benchmarks.models.runs import Run, RunQuerySet

_POINTED_TO = {
    "request": ("owner", "queue"),
    "stack": (),
    "device": ("host",),
    "definition": (),
    "cancelled_by": (),
}


def with_metrics(runs: Iterable[Run]) -> list[Run]:
    listed = list(runs)
    found = RunMetric.read(run.pk for run in listed)
    for run in listed:
        run.metrics = found[run.pk]
    return listed


def with_trials(runs: list[Run]) -> list[Run]:
    """Loads the runs' trials, and the trials' metrics, in a few queries."""
    models.prefetch_related_objects(runs, models.Prefetch("trials", to_attr="all_trials"))
    trials = [trial for run in runs for trial in run.all_trials]
    found = TrialMetric.read(trial.pk for trial in trials)
    for trial in trials:
        trial.metrics = found[trial.pk]
    return runs


def whole(runs: RunQuerySet, *, trials: bool = True) -> Iterator[Run]:
    """The runs with their trials and all that they point to. A few hundred are held at a time."""
    known: dict[str, dict[object, models.Model]] = defaultdict(dict)
    for part in in_parts(runs.defer("words").iterator(PART)):
        for name, further in _POINTED_TO.items():
            field = Run._meta.get_field(name)
            assert isinstance(field, models.ForeignKey)
            ids = [getattr(run, field.attname) for run in part]
            new = set(ids) - known[name].keys() - {None}
            rows = field.related_model._default_manager
            known[name] |= (rows.select_related(*further) if further else rows).in_bulk(new)
            for run, pk in zip(part, ids, strict=True):
                field.set_cached_value(run, known[name].get(pk))
        yield from with_metrics(with_trials(part) if trials else part)
