"""What an ended trial cost, whose turn it used, and what it teaches about like runs."""

from decimal import Decimal
from typing import Any

from django.db.models import F

from accounts.models import User
from benchmarks.models import Device, Experience, Request, Run, Trial, clock
from benchmarks.models.money import SMALLEST
from benchmarks.runner.plan import Outcome


def usage_of(trial: Trial, outcome: Outcome) -> dict[str, Any]:
    """A trial whose worker died counts up to its last word. Stopping one is not charged for."""
    used_s = (
        trial.progress.get("elapsed_s", 0) if outcome.duration_s is None else outcome.duration_s
    )
    cost = (trial.price * Decimal(used_s) / 3600).quantize(SMALLEST)
    return {
        "used_s": used_s,
        "cpu_s": outcome.cpu_s,
        "energy_j": outcome.energy_j,
        "peak_memory_bytes": outcome.peak_memory_bytes,
        "cost": cost if trial.reserved is None else min(cost, trial.reserved),
    }


def book(trial: Trial) -> None:
    """Once, under the scheduling lock."""
    if not (used_s := trial.used_s):
        return
    run, now = trial.run, clock.now()
    Run.objects.filter(pk=run.pk).update(cost=F("cost") + trial.cost)
    Request.objects.filter(pk=run.request_id).update(cost=F("cost") + trial.cost)
    Device.objects.filter(pk=trial.device_id).update(used_s=F("used_s") + used_s)
    owner = User.objects.filter(pk=run.request.owner_id)
    owner.update(device_seconds=owner.get().recent_device_seconds(now) + used_s, counted_at=now)
    if trial.state == "succeeded":
        kind: dict[str, Any] = {
            "work_key": run.work_key,
            "purpose": trial.purpose,
            "model": trial.device.model,
        }
        kind["private_to_id"] = run.request.private_to
        known = Experience.objects.filter(**kind).first() or Experience(**kind)
        known.add(used_s, trial.peak_memory_bytes, trial.energy_j)
