"""The spec gets its name, and the columns that only repeated it go."""

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0019_typed_specs_and_keys")]

    operations = [
        migrations.RenameField("run", "asked", "spec"),
        migrations.AlterField("run", "spec", models.JSONField()),
        migrations.RemoveField("run", "args"),
        migrations.RemoveField("run", "warmup"),
        migrations.RemoveField("run", "weight_update"),
    ]
