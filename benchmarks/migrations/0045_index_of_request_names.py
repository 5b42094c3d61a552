from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0044_fill_runs_of_the_ledger")]

    operations = [
        migrations.AddIndex(
            model_name="request",
            index=models.Index(fields=["lower_name", "id"], name="names_of_requests"),
        ),
    ]
