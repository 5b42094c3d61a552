"""The forward and training throughputs of runs and of their trials become rows of metrics."""

from functools import partial

from django.apps.registry import Apps
from django.db import migrations

from benchmarks.migrations._batches import in_batches

_PHASES = ("training", "forward")  # the headline first


def _convert(apps: Apps, run_ids: list[int]) -> None:
    runs, trials, run_metric, trial_metric = (
        apps.get_model("benchmarks", name) for name in ("Run", "Trial", "RunMetric", "TrialMetric")
    )
    names = [f"{phase}_throughput" for phase in _PHASES]
    rows = runs.objects.filter(pk__in=run_ids).order_by()
    run_metric.objects.bulk_create(
        run_metric(
            run_id=pk,
            name=name,
            unit=unit,
            better="higher",
            threshold=0.05,
            value=value,
            trials=count,
            deviation=None if (spread := summary[phase]["spread"]) is None else spread * value,
        )
        for pk, unit, count, summary, *values in rows.values_list(
            "pk", "unit", "trials_counted", "summary", *names
        )
        for phase, name, value in zip(_PHASES, names, values, strict=True)
        if value is not None
    )
    measured = trials.objects.filter(run__in=run_ids, measurement__isnull=False).order_by()
    trial_metric.objects.bulk_create(
        trial_metric(trial_id=pk, name=name, value=measurement[name])
        for pk, measurement in measured.values_list("pk", "measurement")
        for name in names
        if measurement[name] is not None
    )


def fill(apps: Apps, schema_editor: object) -> None:
    measured = apps.get_model("benchmarks", "Run").objects.filter(trials_counted__gt=0)
    in_batches("Storing metrics", measured.filter(metric_rows=None), partial(_convert, apps))


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("benchmarks", "0015_metric_tables")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
