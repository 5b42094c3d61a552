from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0045_index_of_request_names"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="usage",
            index=models.Index(
                condition=models.Q(
                    ("position", 0),
                    ("ran_here", True),
                    models.Q(("state", "succeeded"), _negated=True),
                ),
                fields=["state", "reason"],
                name="usage_by_ending",
            ),
        ),
    ]
