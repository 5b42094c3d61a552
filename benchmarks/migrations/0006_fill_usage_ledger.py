"""Enters the trials that have already ended in the ledger, at the cost that they were billed."""

from itertools import islice
from typing import Any

from django.db import migrations

_ROWS_AT_ONCE = 500
_COPIED = ("state", "reason", "started_at", "finished_at")


def fill(apps: Any, schema_editor: Any) -> None:
    lease, usage = (apps.get_model("benchmarks", name) for name in ("Lease", "Usage"))
    of_trial = ("device", "run__request__owner", "used_s", "cost", "energy_j", *_COPIED)
    ended = lease.objects.filter(trial__finished_at__isnull=False).order_by("pk")
    rows = ended.values("trial", "device", *(f"trial__{name}" for name in of_trial)).iterator()
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        usage.objects.bulk_create(usage(**_entry(row)) for row in some)


def _entry(lease: dict[str, Any]) -> dict[str, Any]:
    ran_here = lease["device"] == lease["trial__device"]
    return {
        "trial_id": lease["trial"],
        "user_id": lease["trial__run__request__owner"],
        "device_id": lease["device"],
        "ran_here": ran_here,
        "used_s": lease["trial__used_s"] or 0,
        "cost": (lease["trial__cost"] or 0) if ran_here else 0,
        "energy_j": lease["trial__energy_j"] if ran_here else None,
        **{name: lease[f"trial__{name}"] for name in _COPIED},
    }


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0005_usage_ledger")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
