"""Turns stored names into references, and takes private trials out of the public history."""

from collections import defaultdict
from typing import Any

from django.db import migrations


def move_import_digests(apps: Any, schema_editor: Any) -> None:
    requests = apps.get_model("benchmarks", "Request").objects
    for pk, key in list(requests.filter(imported=True).values_list("pk", "idempotency_key")):
        requests.filter(pk=pk).update(idempotency_key="", import_digest=key.partition("\n")[2])


def _audited(apps: Any, model: str, pk: int, action: str) -> int | None:
    """Who did it, by the audit trail."""
    entries = apps.get_model("admin", "LogEntry").objects.filter(
        content_type__model=model, object_id=str(pk), change_message__startswith=action
    )
    user_id: int | None = entries.order_by("pk").values_list("user", flat=True).last()
    return user_id


def refer_to_people(apps: Any, schema_editor: Any) -> None:
    runs, users = (
        apps.get_model("benchmarks", "Run").objects,
        apps.get_model("accounts", "User").objects,
    )
    by_address = dict(users.values_list("email", "pk"))
    by_name = dict(users.filter(is_superuser=True).values_list("name", "pk"))
    for pk, address in list(
        runs.exclude(pinned_by_address="").values_list("pk", "pinned_by_address")
    ):
        user_id = _audited(apps, "run", pk, "Make it the baseline") or by_address.get(address)
        runs.filter(pk=pk).update(pinned_by=user_id)
    named = {"reason": "cancelled", "detail__startswith": "Cancelled by "}
    cancelled = runs.filter(**named).order_by()
    columns = (
        "request",
        "detail",
        "request__owner",
        "request__owner__name",
        "request__owner__email",
    )
    for request_id, detail, owner_id, *names in list(cancelled.values_list(*columns).distinct()):
        # The trail has every cancellation but an owner's own.
        by_owner = detail in (f"Cancelled by {name}." for name in names)
        user_id = owner_id if by_owner else _audited(apps, "request", request_id, "Cancel")
        written = detail.removeprefix("Cancelled by ").removesuffix(".")
        cancelled.filter(request=request_id, detail=detail).update(
            detail="", cancelled_by=user_id or by_address.get(written) or by_name.get(written)
        )
    apps.get_model("benchmarks", "Trial").objects.filter(**named).update(detail="")


def separate_private_history(apps: Any, schema_editor: Any) -> None:
    experience = apps.get_model("benchmarks", "Experience")
    trials = apps.get_model("benchmarks", "Trial").objects.filter(
        state="succeeded", used_s__gt=0, run__imported=False
    )
    mixed = trials.filter(run__request__private=True).values("run__work_key")
    rows = trials.filter(run__work_key__in=mixed).order_by("finished_at", "pk")
    latest = defaultdict(list)
    for key, purpose, model, private, owner_id, seconds, peak, joules in rows.values_list(
        *(
            "run__work_key",
            "purpose",
            "device__model",
            "run__request__private",
            "run__request__owner",
        ),
        *("used_s", "peak_memory_bytes", "energy_j"),
    ):
        latest[key, purpose, model, owner_id if private else None].append(
            [max(round(seconds, 3), 0.001), peak, joules]
        )
    experience.objects.filter(work_key__in=mixed).delete()
    experience.objects.bulk_create(
        experience(
            work_key=key, purpose=purpose, model=model, private_to_id=user_id, trials=each[-5:]
        )
        for (key, purpose, model, user_id), each in latest.items()
    )


class Migration(migrations.Migration):
    dependencies = [
        ("admin", "0003_logentry_add_action_flag_choices"),
        ("benchmarks", "0002_keys_people_and_private_history"),
    ]

    operations = [
        migrations.RunPython(move_import_digests, migrations.RunPython.noop),
        migrations.RunPython(refer_to_people, migrations.RunPython.noop),
        migrations.RunPython(separate_private_history, migrations.RunPython.noop),
    ]
