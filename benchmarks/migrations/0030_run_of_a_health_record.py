from django.db import migrations, models
from django.db.migrations.state import StateApps


def fill(apps: StateApps, _: object) -> None:
    trial = apps.get_model("benchmarks", "Trial").objects.filter(pk=models.OuterRef("trial"))
    records = apps.get_model("benchmarks", "HealthRecord").objects
    records.update(run_id=models.Subquery(trial.order_by().values("run")))


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0029_acceptances"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="healthrecord",
            name="further_cards",
        ),
        migrations.AddField(
            model_name="healthrecord",
            name="run_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddIndex(
            model_name="healthrecord",
            index=models.Index(
                condition=models.Q(("position__gt", 0)),
                fields=["device", "run_id"],
                name="further_cards",
            ),
        ),
        migrations.RunPython(fill, migrations.RunPython.noop),
    ]
