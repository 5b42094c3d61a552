from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0016_throughputs_as_metrics"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="run",
            name="success_has_a_result",
        ),
        migrations.RemoveIndex(
            model_name="run",
            name="runs_as_listed",
        ),
        migrations.RemoveField(
            model_name="run",
            name="forward_throughput",
        ),
        migrations.RemoveField(
            model_name="run",
            name="training_throughput",
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=[
                    "id",
                    "request",
                    "state",
                    "verdict",
                    "standing",
                    "framework",
                    "topology",
                    "batch_size",
                    "device_model",
                    "finished_at",
                ],
                name="runs_as_listed",
            ),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.CheckConstraint(
                condition=models.Q(("state", "succeeded"), ("trials_counted", 0), _negated=True),
                name="success_has_a_result",
            ),
        ),
    ]
