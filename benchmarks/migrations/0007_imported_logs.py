"""An imported log's digest, and an index for finding the latest result by its date."""

from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0006_fill_usage_ledger"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="run",
            name="comparable_runs",
        ),
        migrations.AddField(
            model_name="trial",
            name="log_digest",
            field=models.CharField(blank=True, help_text="Of an imported log.", max_length=64),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("excluded", ""), ("state", "succeeded")),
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
                name="comparable_runs",
            ),
        ),
    ]
