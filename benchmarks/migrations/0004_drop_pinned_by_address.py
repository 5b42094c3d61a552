"""Apart from the step before, since PostgreSQL cannot alter a table that has deferred checks."""

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0003_fill_people_and_private_history")]

    operations = [migrations.RemoveField("run", "pinned_by_address")]
