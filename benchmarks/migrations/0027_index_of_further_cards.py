from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0026_cpus_for_each_gpu"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="healthrecord",
            index=models.Index(
                condition=models.Q(("position__gt", 0)),
                fields=["device", "trial"],
                name="further_cards",
            ),
        ),
    ]
