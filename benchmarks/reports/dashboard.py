"""The lab over a period: what waited, what was used and by whom, and what failed."""

import statistics
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Count, F, Min, Q, QuerySet, Sum

from accounts.models import Mail, User
from benchmarks.models import Device, Lease, Queue, Request, Run, Usage, clock
from benchmarks.models.overview import DeviceStatus, device_statuses
from benchmarks.reasons import Reason

Row = dict[str, Any]
_DELETED = "Deleted users"
_TROUBLE = ("offline", "faulty", "quarantined", "blocked")


def dashboard(days: int) -> Row:
    now = clock.now()
    since, statuses = now - timedelta(days=days), device_statuses()
    usage = Usage.objects.filter(finished_at__gte=since)
    trials = usage.filter(ran_here=True)
    return {
        "days": days,
        "devices": dict(Counter(status.state for status in statuses)),
        "trouble": _trouble(statuses),
        "queues": queue_rows(now, since),
        "utilisation": _utilisation(usage, since, now),
        "trials": trials.count(),
        "failures": _failures(trials, since),
        "users": _users(trials),
        "awaiting_approval": list(
            User.objects.filter(awaiting_approval=True).values("id", "email")
        ),
        "unsent_mail": unsent_mail(),
    }


def unsent_mail() -> int:
    return Mail.objects.filter(sent_at=None).exclude(error="").count()


def queue_rows(now: datetime, since: datetime) -> list[Row]:
    """A wait is from submission to the run's first start."""
    waiting = Q(state__in=Run.WAITING)
    open_runs = Run.objects.filter(state__in=Run.OPEN).order_by().values("request__queue")
    depths = {
        row["request__queue"]: row
        for row in open_runs.annotate(
            waiting=Count("pk", waiting),
            running=Count("pk", ~waiting),
            oldest=Min("request__created_at", filter=waiting),
        )
    }
    waits: dict[int, list[float]] = defaultdict(list)
    started = Run.objects.filter(started_at__gte=since, imported=False).order_by()
    waited = F("started_at") - F("request__created_at")
    for queue_id, wait in started.values_list("request__queue", waited):
        waits[queue_id].append(max(wait.total_seconds(), 0))
    return [
        _queue_row(queue, depths.get(queue.pk, {}), sorted(waits[queue.pk]), now)
        for queue in Queue.objects.all()
    ]


def _queue_row(queue: Queue, depth: Any, waits: list[float], now: datetime) -> Row:
    return {
        "queue": queue.name,
        "waiting": depth.get("waiting", 0),
        "running": depth.get("running", 0),
        "oldest_s": (now - depth["oldest"]).total_seconds() if depth.get("oldest") else None,
        "started": len(waits),
        "median_wait_s": statistics.median(waits) if waits else None,
        "p95_wait_s": waits[-(-95 * len(waits) // 100) - 1] if waits else None,
    }


def _trouble(statuses: list[DeviceStatus]) -> list[Row]:
    """A whole host that is offline or faulty is one entry."""
    found = {}
    for status in statuses:
        device, host = status.device, status.device.host
        if status.state in _TROUBLE and device.enabled and host.enabled:
            place = host if host.problem or not host.online else device
            found[place] = {
                "place": str(place),
                "state": status.state,
                "why": status.note * host.online,
            }
    return list(found.values())


def _utilisation(usage: QuerySet[Usage], since: datetime, now: datetime) -> list[Row]:
    """The share of the period in which a trial ran on each of the portal's own GPUs, or held it."""
    # Most trials lie wholly within the period, and are added up by the database.
    sums = usage.filter(started_at__gte=since).values_list("device").annotate(Sum("used_s"))
    held_s: dict[str, float] = defaultdict(float, sums)
    begun_before = usage.filter(started_at__lt=since)
    for held, end in begun_before.values_list("device", "finished_at"):
        held_s[held] += (end - since).total_seconds()
    running = Lease.objects.filter(released_at=None, trial__state="running")
    for held, start in running.values_list("device", "trial__started_at"):
        held_s[held] += max((now - max(start or now, since)).total_seconds(), 0)
    cards = Device.objects.filter(kind="gpu", host__pool=None).select_related("host")
    return [
        {
            "device": f"{card}, removed" if card.removed else str(card),
            "hours": held_s[card.pk] / 3600,
            "percent": 100 * held_s[card.pk] / (now - since).total_seconds(),
        }
        for card in cards
        if held_s[card.pk] or not card.removed
    ]


def _failures(trials: QuerySet[Usage], since: datetime) -> list[Row]:
    """A trial that failed may have been followed by a good one, and a run can fail without any."""
    runs = Run.objects.filter(finished_at__gte=since, imported=False)
    runs = runs.exclude(request__in=Request.objects.filter(deleted=True))
    of_trials, of_runs = (
        Counter(
            dict(
                rows.filter(state__in=("failed", "lost"))
                .order_by()
                .values_list("reason")
                .annotate(Count("pk"))
            )
        )
        for rows in (trials, runs)
    )
    return [
        {
            "reason": name,
            "summary": Reason(name).summary,
            "runs": of_runs[name],
            "trials": of_trials[name],
        }
        for name, _ in (of_runs + of_trials).most_common()
    ]


def _users(trials: QuerySet[Usage]) -> list[Row]:
    """Energy is that of whole trials, on the devices that report it."""
    kinds = {kind: Device.objects.filter(kind=kind) for kind in ("gpu", "cpu")}
    totals = list(
        trials.order_by()
        .values(owner=F("user"))
        .annotate(
            trials=Count("pk"),
            **{
                f"{kind}_hours": Sum("used_s", filter=Q(device__in=devices), default=0) / 3600
                for kind, devices in kinds.items()
            },
            paid=Sum("cost", default=0),
            trials_with_energy=Count("energy_j"),
            energy_wh=Sum("energy_j") / 3600,
        )
    )
    emails = dict(User.objects.values_list("pk", "email"))
    rows = [
        {"user": emails.get(row.pop("owner"), _DELETED), "cost": float(row.pop("paid")), **row}
        for row in map(dict[str, Any], totals)
    ]
    return sorted(rows, key=lambda row: -row["gpu_hours"])
