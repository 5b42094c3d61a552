"""Telling the administrators of trouble in the fleet, once for each spell."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse

from accounts import outbox
from accounts.models import User
from benchmarks.models import Device, Host, clock
from benchmarks.wording import duration

BLOCKED_FOR = timedelta(minutes=30)


def tell_of_cards() -> None:
    cards = Device.objects.filter(enabled=True).select_related("host")
    overdue = cards.filter(blocked_at__lt=clock.now() - BLOCKED_FOR, administrators_told=False)
    for device in overdue:
        body = (
            f"{device} has taken no work for over {duration(BLOCKED_FOR.total_seconds())}: "
            f"{device.blocked}.\n\nEnd what is using it. If it drives a display, raise its idle "
            "thresholds under Admin > Devices."
        )
        _tell(overdue.filter(pk=device.pk), f"{device} is blocked", body, administrators_told=True)
    for device in (untold := cards.exclude(quarantine="").filter(quarantine_told=False)):
        body = f"{device.quarantine}\n\nIt takes no work until you re-enable it on the Fleet page."
        _tell(untold.filter(pk=device.pk), f"{device} is quarantined", body, quarantine_told=True)


def tell_of_hosts() -> None:
    """Not of one that was stopped on purpose, drained or disabled."""
    for host in Host.objects.filter(enabled=True, draining=False, is_node=False):
        silent = host.seen_at is not None and not host.online
        trouble = "offline" if silent and not host.pool_id else "faulty" * bool(host.problem)
        if trouble != host.told_of:
            row = Host.objects.filter(pk=host.pk, told_of=host.told_of)
            if trouble:
                lost = "It has fallen silent. Any runs that it had go back to the queue."
                body = lost if trouble == "offline" else host.problem
                _tell(row, f"{host} is {trouble}", body, told_of=trouble)
            else:
                row.update(told_of="")


def _tell(row: QuerySet[Any], subject: str, body: str, **mark: object) -> None:
    link = f"{settings.BENCHYARD_URL}{reverse('fleet')}"
    with transaction.atomic():
        if row.update(**mark):
            for user in User.objects.administrators():
                outbox.enqueue(user.email, f"[Benchyard] {subject}", f"{body}\n\n{link}\n")
