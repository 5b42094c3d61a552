"""Gives stored imports their log's digest, and the doubt that a loss of NaN deserves."""

import hashlib
from typing import Any

from django.db import migrations

_OLD_NOTE = "The loss is not a number."
_DOUBT = {
    "reason": "not_finite",
    "text": "The loss was not finite. A device computes faster on NaNs than on real data.",
}


def fill(apps: Any, schema_editor: Any) -> None:
    trials = apps.get_model("benchmarks", "Trial").objects.filter(purpose="imported")
    for pk in list(trials.values_list("pk", flat=True)):
        trial = trials.select_related("run").get(pk=pk)
        chunks = trial.chunks.filter(stream="log").order_by("offset")
        trial.log_digest = hashlib.sha256(b"".join(one.data for one in chunks)).hexdigest()
        if trial.measurement and any(note.startswith(_OLD_NOTE) for note in trial.notes):
            trial.doubts.append({**_DOUBT, "spans": []})
            trial.run.doubts.append({**_DOUBT, "trials": [trial.number]})
            trial.run.verdict = "suspect"
            trial.run.save(update_fields=["doubts", "verdict"])
        trial.save(update_fields=["log_digest", "doubts"])


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0007_imported_logs")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
