"""The lab over a period: what waited, what was used and by whom, and what failed."""

import math
import statistics
from collections import Counter, defaultdict
from datetime import datetime, timedelta

from django.db.models import Count, F, Min, Q, QuerySet, Sum

from accounts.models import Mail, User
from benchmarks.answers.dashboard import (
    Applicant,
    Dashboard,
    Failures,
    QueueLoad,
    Trouble,
    UserUsage,
    Utilisation,
)
from benchmarks.models import Device, Lease, Queue, Request, Run, State, Usage, clock
from benchmarks.models.fleet_status import DeviceStatus, device_statuses
from benchmarks.reasons import Reason
from benchmarks.states import Availability

_DELETED = "Deleted users"
_TROUBLE = (
    Availability.OFFLINE,
    Availability.FAULTY,
    Availability.QUARANTINED,
    Availability.BLOCKED,
)


def dashboard(days: int) -> Dashboard:
    now = clock.now()
    since, statuses = now - timedelta(days=days), device_statuses()
    usage = Usage.objects.filter(finished_at__gte=since)
    used, trials = usage.filter(ran_here=True), usage.filter(ran_here=True, position=0)
    return Dashboard(
        days=days,
        devices=Counter(status.state for status in statuses),
        trouble=_trouble(statuses),
        queues=queue_loads(now, since),
        utilisation=_utilisation(usage, since, now),
        trials=trials.count(),
        failures=_failures(trials, since),
        users=_users(used),
        awaiting_approval=list(map(Applicant.read, User.objects.filter(awaiting_approval=True))),
        unsent_mail=unsent_mail(),
    )


def unsent_mail() -> int:
    return Mail.objects.filter(sent_at=None).exclude(error="").count()


def queue_loads(now: datetime, since: datetime) -> list[QueueLoad]:
    waiting = Q(state__in=Run.WAITING)
    open_runs = Run.objects.filter(state__in=Run.OPEN).order_by().values_list("request__queue")
    counted = open_runs.annotate(
        waiting=Count("pk", waiting),
        running=Count("pk", ~waiting),
        oldest=Min("request__created_at", filter=waiting),
    )
    depths = {queue_id: depth for queue_id, *depth in counted}
    waits: dict[int, list[float]] = defaultdict(list)
    started = Run.objects.filter(started_at__gte=since, imported=False).order_by()
    waited = F("started_at") - F("request__created_at")
    for queue_id, wait in started.values_list("request__queue", waited):
        waits[queue_id].append(max(wait.total_seconds(), 0))
    return [
        _queue_load(queue, sorted(waits[queue.pk]), now, *depths.get(queue.pk, (0, 0, None)))
        for queue in Queue.objects.all()
    ]


def _queue_load(
    queue: Queue,
    waits: list[float],
    now: datetime,
    waiting: int,
    running: int,
    oldest: datetime | None,
) -> QueueLoad:
    return QueueLoad(
        queue=queue.name,
        waiting=waiting,
        running=running,
        oldest_s=(now - oldest).total_seconds() if oldest else None,
        started=len(waits),
        median_wait_s=statistics.median(waits) if waits else None,
        p95_wait_s=waits[math.ceil(95 * len(waits) / 100) - 1] if waits else None,
    )


def _trouble(statuses: list[DeviceStatus]) -> list[Trouble]:
    """A whole host that is offline or faulty is one entry."""
    found = {}
    for status in statuses:
        device, host = status.device, status.device.host
        if status.state in _TROUBLE and device.enabled and host.enabled:
            place = host if host.problem or not host.online else device
            found[place] = Trouble(
                place=str(place), state=status.state, why=status.note if host.online else ""
            )
    return list(found.values())


def _utilisation(usage: QuerySet[Usage], since: datetime, now: datetime) -> list[Utilisation]:
    """Of the portal's own GPUs, and not of a pool's."""
    # Most trials lie wholly within the period, and are added up by the database.
    sums = usage.filter(started_at__gte=since).values_list("device").annotate(Sum("used_s"))
    held_s: dict[str, float] = defaultdict(float, sums)
    begun_before = usage.filter(started_at__lt=since)
    for held, end in begun_before.values_list("device", "finished_at"):
        held_s[held] += (end - since).total_seconds()
    running = Lease.objects.filter(released_at=None, trial__state=State.RUNNING)
    for held, start in running.values_list("device", "trial__started_at"):
        held_s[held] += max((now - max(start or now, since)).total_seconds(), 0)
    cards = Device.objects.filter(kind="gpu", host__pool=None).select_related("host")
    return [
        Utilisation(
            device=f"{card}, removed" if card.removed else str(card),
            hours=held_s[card.pk] / 3600,
            percent=100 * held_s[card.pk] / (now - since).total_seconds(),
        )
        for card in cards
        if held_s[card.pk] or not card.removed
    ]


def _failures(trials: QuerySet[Usage], since: datetime) -> list[Failures]:
    runs = Run.objects.filter(finished_at__gte=since, imported=False)
    runs = runs.exclude(request__in=Request.objects.filter(deleted=True))
    of_trials, of_runs = (
        Counter(
            dict(
                rows.filter(state__in=(State.FAILED, State.LOST))
                .order_by()
                .values_list("reason")
                .annotate(Count("pk"))
            )
        )
        for rows in (trials, runs)
    )
    return [
        Failures(
            reason=name, summary=Reason(name).summary, runs=of_runs[name], trials=of_trials[name]
        )
        for name, _ in (of_runs + of_trials).most_common()
    ]


def _users(used: QuerySet[Usage]) -> list[UserUsage]:
    hours = {
        f"{kind}_hours": Sum(
            "used_s", filter=Q(device__in=Device.objects.filter(kind=kind)), default=0
        )
        / 3600
        for kind in ("gpu", "cpu")
    }
    totals = (
        used.order_by()
        .values("user")
        .annotate(
            trials=Count("pk", Q(position=0)),
            paid=Sum("cost", default=0),
            trials_with_energy=Count("energy_j", Q(position=0)),
            energy_wh=Sum("energy_j") / 3600,
            **hours,
        )
    )
    emails = dict(User.objects.values_list("pk", "email"))
    return [
        UserUsage.model_validate(
            {**row, "user": emails.get(row["user"], _DELETED), "cost": row["paid"]}
        )
        for row in totals.order_by(F("gpu_hours").desc())
    ]
