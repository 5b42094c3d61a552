"""Telling hosts to fetch and to remove models and data sets."""

from datetime import timedelta

from django.db.models import QuerySet
from django.db.models.functions import Coalesce

from accounts import audit
from accounts.models import User
from benchmarks.dispatch import worker_messages
from benchmarks.models import AssetCopy, InstallState, Run, Trial, clock
from benchmarks.models.transitions import scheduling_lock


def order_copy(key: str, host_id: int) -> AssetCopy:
    """Returns the one that is there or under way, if any. Call it under the scheduling lock."""
    same = {"pinned_id": key, "host_id": host_id}
    if live := AssetCopy.objects.filter(**same, state__in=AssetCopy.LIVE).first():
        return live
    copy = AssetCopy.objects.create(**same)
    worker_messages.announce_copy(copy)
    return copy


def order_removal(copy: AssetCopy, by: User) -> str:
    """Tells the host to remove the copy. Returns why it cannot go, or an empty text."""
    with scheduling_lock():
        trials = Trial.objects.filter(device__host=copy.host_id, state__in=Trial.OPEN)
        if copy.pinned_id in _assets_of(Run.objects.filter(trials__in=trials)):
            return "A trial is using it."
        if not copy.move(InstallState.REMOVING, error=""):
            return "The host does not hold it."
        worker_messages.announce_copy(copy)
        audit.record(by, copy, "Remove.")
    return ""


def prune(days: int, by: User) -> list[AssetCopy]:
    """Removes those that no open run may need, and none has used for so long. Returns them."""
    ready = AssetCopy.objects.filter(state=InstallState.READY).exclude(pinned__in=wanted_assets())
    idle = ready.annotate(since=Coalesce("used_at", "finished_at")).filter(
        since__lte=clock.now() - timedelta(days=days)
    )
    return [copy for copy in idle.select_related("pinned", "host") if not order_removal(copy, by)]


def wanted_assets() -> set[str]:
    return _assets_of(Run.objects.filter(state__in=Run.OPEN))


def _assets_of(runs: QuerySet[Run]) -> set[str]:
    listed = runs.order_by().values_list("demand__assets", flat=True).distinct()
    return {key for keys in listed for key in keys or ()}
