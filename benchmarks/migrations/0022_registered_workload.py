from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0021_allocations")]
    operations = [
        migrations.RenameModel("Workload", "RegisteredWorkload"),
        migrations.AlterModelOptions(
            "RegisteredWorkload", {"ordering": ["name"], "verbose_name": "workload"}
        ),
    ]
