from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("benchmarks", "0020_spec_of_a_run"),
    ]

    operations = [
        migrations.AddField(
            model_name="trial",
            name="further_devices",
            field=models.JSONField(
                help_text="The ids of any other cards that it runs on.", null=True
            ),
        ),
        migrations.AddField(
            model_name="usage",
            name="position",
            field=models.PositiveSmallIntegerField(
                default=0,
                help_text="Among the devices that the trial ran on. Count trials by the first.",
            ),
        ),
    ]
