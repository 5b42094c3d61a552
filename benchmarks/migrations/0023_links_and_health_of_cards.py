import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0022_registered_workload"),
    ]

    operations = [
        migrations.AddField(
            model_name="device",
            name="health",
            field=models.JSONField(help_text="As it was last read.", null=True),
        ),
        migrations.AddField(
            model_name="device",
            name="links",
            field=models.JSONField(default=dict),
        ),
        migrations.CreateModel(
            name="HealthRecord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "position",
                    models.PositiveSmallIntegerField(
                        help_text="Among the trial's cards: its rank."
                    ),
                ),
                ("host_name", models.CharField(max_length=255)),
                ("index", models.PositiveIntegerField(help_text="The card's number on that host.")),
                ("read_at", models.DateTimeField()),
                ("eventful", models.BooleanField(help_text="Its health has an incident.")),
                ("health", models.JSONField()),
                (
                    "device",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="health_records",
                        to="benchmarks.device",
                    ),
                ),
                (
                    "trial",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="health_records",
                        to="benchmarks.trial",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["device", "id"], name="health_by_card"),
                    models.Index(
                        condition=models.Q(("eventful", True)),
                        fields=["device", "id"],
                        name="incidents_by_card",
                    ),
                ],
            },
        ),
    ]
