"""The values of metrics: a row for each of a trial's, and one for each mean of a run's."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from django.db import models

from benchmarks.analysis.intervals import Estimate, MetricResult, Results
from benchmarks.metrics import LONGEST_NAME, LONGEST_UNIT, Better, Metric
from benchmarks.models.prepared import IsAmong, Prepared

_DECLARATION = ("name", "unit", "better", "threshold")
_ESTIMATE = ("value", "trials", "deviation", "touches_zero")


class TrialMetric(models.Model):
    trial = models.ForeignKey("Trial", models.CASCADE, related_name="metric_rows", db_index=False)
    name = models.CharField(max_length=LONGEST_NAME)
    value = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["trial", "name"], name="one_value_a_trial")]

    def __str__(self) -> str:
        return f"{self.name} of trial {self.trial_id}"

    @classmethod
    def read(cls, trial_ids: Iterable[int]) -> dict[int, dict[str, float]]:
        """By trial, then by name."""
        found: dict[int, dict[str, float]] = defaultdict(dict)
        for trial_id, name, value in _of_trials.raw_rows(trial_ids):
            found[trial_id][name] = value
        return found


class RunMetric(models.Model):
    """It keeps the metric's declaration, so it reads the same after its workload has changed."""

    run = models.ForeignKey("Run", models.CASCADE, related_name="metric_rows", db_index=False)
    name = models.CharField(max_length=LONGEST_NAME)
    unit = models.CharField(max_length=LONGEST_UNIT, blank=True)
    better = models.CharField(max_length=6)
    threshold = models.FloatField()
    value = models.FloatField()
    trials = models.PositiveSmallIntegerField()
    deviation = models.FloatField(null=True)
    touches_zero = models.BooleanField(default=False)

    class Meta:
        indexes = [models.Index(fields=["name", "value", "run"], name="runs_by_metric")]
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="one_value_a_run")]

    def __str__(self) -> str:
        return f"{self.name} of run {self.run_id}"

    @classmethod
    def read(cls, run_ids: Iterable[int]) -> dict[int, dict[str, MetricResult]]:
        """By run, then by name in the workload's order."""
        found: dict[int, dict[str, MetricResult]] = defaultdict(dict)
        for row in map(_of_runs.values, _of_runs.raw_rows(run_ids)):
            found[row[0]][row[1]] = MetricResult(_metric(*row[1:5]), Estimate(*row[5:]))
        return found

    @classmethod
    def declared_among(cls, runs: models.QuerySet[models.Model]) -> list[Metric]:
        """In the order in which they first came. One name may have several units."""
        rows = cls.objects.filter(run__in=runs.order_by().values("pk")).values_list(*_DECLARATION)
        return [
            _metric(*row[:4]) for row in rows.annotate(first=models.Min("pk")).order_by("first")
        ]

    @classmethod
    def replace(cls, run_id: int, results: Results) -> None:
        cls.objects.filter(run=run_id).delete()
        RunMetric.objects.bulk_create(
            RunMetric(
                run_id=run_id,
                **{name: getattr(one.metric, name) for name in _DECLARATION},
                value=one.value,
                trials=one.estimate.trials,
                deviation=one.estimate.deviation,
                touches_zero=one.estimate.touches_zero,
            )
            for one in results.values()
        )


@Prepared
def _of_trials() -> models.QuerySet[TrialMetric, tuple[int, str, float]]:
    rows = TrialMetric.objects.filter(IsAmong("trial")).order_by("pk")
    return rows.values_list("trial", "name", "value")


@Prepared
def _of_runs() -> models.QuerySet[RunMetric, tuple[Any, ...]]:
    rows = RunMetric.objects.filter(IsAmong("run")).order_by("pk")
    return rows.values_list("run", *_DECLARATION, *_ESTIMATE)


@lru_cache(maxsize=1000)
def _metric(name: str, unit: str, better: str, threshold: float) -> Metric:
    return Metric(name, unit, Better(better), threshold)
