from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0010_narrow_trial_index")]

    operations = [
        migrations.RenameModel("Experience", "WorkHistory"),
        migrations.AlterModelOptions("WorkHistory", {"verbose_name_plural": "work histories"}),
        migrations.RenameField("Run", "turns", "interleave_group"),
        migrations.RenameField("Device", "turns", "queue_served_at"),
    ]
