"""Reading many runs together with their metrics, trials and other rows, in few queries."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from django.db import models

from benchmarks.models.bulk import in_parts
from benchmarks.models.metrics import RunMetric, TrialMetric
from benchmarks.models.runs import Run
from benchmarks.models.trials import Trial

_POINTED_TO = {
    "request": ("owner", "queue", "team"),
    "stack": (),
    "device": ("host",),
    "definition": (),
    "cancelled_by": (),
}


def with_metrics(runs: Iterable[Run]) -> list[Run]:
    """Reads the metrics of those runs that have not read them yet."""
    listed = list(runs)
    lacking = [run for run in listed if "metrics" not in vars(run)]
    found = RunMetric.read(run.pk for run in lacking)
    for run in lacking:
        run.metrics = found[run.pk]
    return listed


def trials_with_metrics(trials: Iterable[Trial]) -> list[Trial]:
    listed = list(trials)
    found = TrialMetric.read(trial.pk for trial in listed)
    for trial in listed:
        trial.metrics = found[trial.pk]
    return listed


def with_trials(runs: list[Run]) -> list[Run]:
    """Reads the runs' trials, and the metrics of those.

    A prefetch would point each trial back at its run, and such circles are freed only much later.
    """
    by_run = defaultdict(list)
    for part in in_parts(runs):
        for trial in trials_with_metrics(Trial.objects.filter(run__in=part)):
            by_run[trial.run_id].append(trial)
    for run in runs:
        run.all_trials = by_run[run.pk]
    return runs


def whole_in_order(ids: Iterable[int], *, trials: bool = True) -> Iterator[Run]:
    """Those runs of these ids that still exist, with their trials and all that they point to. A few
    hundred are held at a time."""
    known: dict[str, dict[object, models.Model]] = defaultdict(dict)
    for wanted in in_parts(ids):
        found = Run.objects.defer("words").in_bulk(wanted)
        part = [found[pk] for pk in wanted if pk in found]
        for name, further in _POINTED_TO.items():
            field = Run._meta.get_field(name)
            assert isinstance(field, models.ForeignKey)
            keys = [getattr(run, field.attname) for run in part]
            new = set(keys) - known[name].keys() - {None}
            rows = field.related_model._default_manager
            known[name] |= (rows.select_related(*further) if further else rows).in_bulk(new)
            for run, pk in zip(part, keys, strict=True):
                field.set_cached_value(run, known[name].get(pk))
        yield from with_metrics(with_trials(part) if trials else part)
