from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0030_run_of_a_health_record"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="healthrecord",
            name="further_cards",
        ),
        migrations.AddIndex(
            model_name="healthrecord",
            index=models.Index(
                condition=models.Q(("position__gt", 0)),
                fields=["device", "position", "run_id"],
                name="further_cards",
            ),
        ),
    ]
