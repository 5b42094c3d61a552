from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0041_time_in_the_lab_of_a_device"),
    ]

    operations = [
        migrations.AddField(
            model_name="run",
            name="cohort",
            field=models.PositiveIntegerField(
                help_text="Its request's runs with this number differ to the scheduler only in their history. A run leaves its cohort when its turn comes.",
                null=True,
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["state", "request", "cohort", "id"], name="runs_by_cohort"),
        ),
    ]
