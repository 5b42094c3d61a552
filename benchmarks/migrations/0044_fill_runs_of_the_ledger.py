"""Points each entry of the ledger to its trial's run, unless that has been deleted."""

from typing import Any

from django.db import migrations
from django.db.models import Exists, OuterRef, Subquery

from benchmarks.migrations._batches import in_batches


def fill(apps: Any, schema_editor: Any) -> None:
    trial, usage = (apps.get_model("benchmarks", name) for name in ("Trial", "Usage"))
    its_run = trial.objects.filter(pk=OuterRef("trial_id")).order_by().values("run")

    def convert(ids: list[int]) -> None:
        usage.objects.filter(pk__in=ids).update(run=Subquery(its_run))

    in_batches("Ledger entries", usage.objects.filter(Exists(its_run), run=None), convert)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("benchmarks", "0043_sums_titles_and_exports")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
