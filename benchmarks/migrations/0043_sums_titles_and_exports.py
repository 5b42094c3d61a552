import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models
from django.db.models.functions import Lower

import benchmarks.models.clock
import benchmarks.models.exports
import benchmarks.states


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0042_cohorts_of_waiting_runs"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="request",
            name="lower_name",
            field=models.GeneratedField(
                db_persist=True, expression=Lower("name"), output_field=models.TextField()
            ),
        ),
        migrations.CreateModel(
            name="Export",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        db_index=True, default=benchmarks.states.State["QUEUED"], max_length=16
                    ),
                ),
                ("progress", models.FloatField(default=0)),
                (
                    "heard_at",
                    models.DateTimeField(
                        help_text="From the portal that is running it.", null=True
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=benchmarks.models.clock.now)),
                ("file_name", models.CharField(max_length=100)),
                ("runs", models.PositiveIntegerField()),
                ("order", models.JSONField()),
                (
                    "order_digest",
                    models.CharField(help_text="To know the same order again.", max_length=64),
                ),
                (
                    "stored_name",
                    models.CharField(
                        default=benchmarks.models.exports.new_stored_name, max_length=32
                    ),
                ),
                ("expires_at", models.DateTimeField(help_text="Set when it ends.", null=True)),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="SearchedTitle",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("digest", models.CharField(max_length=64, unique=True)),
                ("text", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Span",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("since", models.DateTimeField()),
                ("until", models.DateTimeField()),
                ("is_month", models.BooleanField()),
                ("version", models.PositiveIntegerField(default=0)),
                ("summed_version", models.PositiveIntegerField(null=True)),
                (
                    "earliest_start",
                    models.DateTimeField(help_text="Of the trials that ended in it.", null=True),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UsageSum",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("ran_here", models.BooleanField()),
                ("has_energy", models.BooleanField()),
                ("trials", models.PositiveIntegerField()),
                ("failed_trials", models.PositiveIntegerField()),
                (
                    "trials_led",
                    models.PositiveIntegerField(help_text="With this as their first device."),
                ),
                ("used_s", models.FloatField()),
                ("held_s", models.FloatField(help_text="Of the trials that started.")),
                ("cost", models.DecimalField(decimal_places=6, max_digits=18)),
                ("energy_j", models.FloatField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="WaitList",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("waits_s", models.BinaryField(help_text="Little-endian doubles.")),
            ],
        ),
        migrations.AddField(
            model_name="usage",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to="benchmarks.run",
            ),
        ),
        migrations.AddIndex(
            model_name="usage",
            index=models.Index(fields=["run", "finished_at", "ran_here"], name="usage_by_run"),
        ),
        migrations.AddIndex(
            model_name="usage",
            index=models.Index(
                condition=models.Q(
                    ("state", benchmarks.states.State["FAILED"]),
                    ("state", benchmarks.states.State["LOST"]),
                    _connector="OR",
                ),
                fields=["finished_at", "reason", "ran_here", "position"],
                name="failed_usage",
            ),
        ),
        migrations.AddField(
            model_name="export",
            name="owner",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="exports",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="run",
            name="searched_title",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="runs",
                to="benchmarks.searchedtitle",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                Lower("topology"),
                models.F("framework"),
                models.F("batch_size"),
                models.F("id"),
                name="sorted_by_run",
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(Lower("state"), models.F("id"), name="sorted_by_state"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(Lower("device_model"), models.F("id"), name="sorted_by_device"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                fields=["request", "state", "standing", "topology"], name="runs_of_a_request"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["words"], name="words_of_runs"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("state", benchmarks.states.State["FAILED"])),
                fields=["finished_at", "reason", "imported", "request"],
                name="failed_runs",
            ),
        ),
        migrations.AddConstraint(
            model_name="span",
            constraint=models.UniqueConstraint(fields=("is_month", "since"), name="summed_once"),
        ),
        migrations.AddField(
            model_name="usagesum",
            name="device",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="benchmarks.device",
            ),
        ),
        migrations.AddField(
            model_name="usagesum",
            name="span",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="usage_sums",
                to="benchmarks.span",
            ),
        ),
        migrations.AddField(
            model_name="usagesum",
            name="team",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="benchmarks.team",
            ),
        ),
        migrations.AddField(
            model_name="usagesum",
            name="user",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.SET_NULL,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="waitlist",
            name="queue",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to="benchmarks.queue",
            ),
        ),
        migrations.AddField(
            model_name="waitlist",
            name="span",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="wait_lists",
                to="benchmarks.span",
            ),
        ),
    ]
