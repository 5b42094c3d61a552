import django.db.models.deletion
from django.db import migrations, models


def _id() -> models.BigAutoField[int, int]:
    return models.BigAutoField(
        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
    )


def _part_of(model: str) -> models.ForeignKey[models.Model, models.Model]:
    return models.ForeignKey(
        db_index=False,
        on_delete=django.db.models.deletion.CASCADE,
        related_name="metric_rows",
        to=f"benchmarks.{model}",
    )


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0014_scripts_in_fingerprints")]

    operations = [
        migrations.CreateModel(
            name="RunMetric",
            fields=[
                ("id", _id()),
                ("name", models.CharField(max_length=60)),
                ("unit", models.CharField(blank=True, max_length=20)),
                ("better", models.CharField(max_length=6)),
                ("threshold", models.FloatField()),
                ("value", models.FloatField()),
                ("trials", models.PositiveSmallIntegerField()),
                ("deviation", models.FloatField(null=True)),
                ("touches_zero", models.BooleanField(default=False)),
                ("run", _part_of("run")),
            ],
            options={
                "indexes": [models.Index(fields=["name", "value", "run"], name="runs_by_metric")],
                "constraints": [
                    models.UniqueConstraint(fields=("run", "name"), name="one_value_a_run")
                ],
            },
        ),
        migrations.CreateModel(
            name="TrialMetric",
            fields=[
                ("id", _id()),
                ("name", models.CharField(max_length=60)),
                ("value", models.FloatField()),
                ("trial", _part_of("trial")),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("trial", "name"), name="one_value_a_trial")
                ],
            },
        ),
    ]
