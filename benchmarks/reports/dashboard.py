"""The lab over a period: what waited, what was used and by whom, and what failed."""

from collections import Counter
from datetime import datetime

from django.conf import settings
from django.db.models import Count, Min, Q

from accounts.models import Mail, User
from benchmarks.answers.dashboard import Applicant, Dashboard, QueueDepth, QueueLoad, Step, Trouble
from benchmarks.models import Queue, Request, Run, clock
from benchmarks.models.fleet_status import DeviceStatus, device_statuses
from benchmarks.reports.usage.coverage import Coverage
from benchmarks.reports.usage.failures import failed_runs, failures_by_reason
from benchmarks.reports.usage.ledger import Ledger
from benchmarks.reports.usage.periods import Period
from benchmarks.reports.usage.scopes import Counted, Scope
from benchmarks.reports.usage.utilisation import percent_of_all, utilisation
from benchmarks.reports.usage.waits import NO_WAIT, Waits
from benchmarks.states import Availability

_TROUBLE = (
    Availability.OFFLINE,
    Availability.FAULTY,
    Availability.QUARANTINED,
    Availability.BLOCKED,
)


def dashboard(period: Period) -> Dashboard:
    """Call it within `one_moment`, or a trial that ends meanwhile may be in only some figures."""
    statuses, coverage = device_statuses(), Coverage.of(period)
    ledger, waits = Ledger(Scope(Counted.USE, period), coverage), Waits(coverage)
    total, held, failed = ledger.total(), utilisation(period), failed_runs(period)
    failures = failures_by_reason(period, failed.by_reason)
    return Dashboard(
        days=period.days,
        month=period.month or None,
        since=period.since,
        until=period.until,
        currency=settings.BENCHYARD_CURRENCY,
        devices=Counter(status.state for status in statuses),
        trouble=_trouble(statuses),
        queues=_queue_loads(waits),
        wait=waits.of_all(),
        steps=_steps(period, waits, failed.by_step),
        utilisation=held,
        utilisation_percent=percent_of_all(held),
        trials=total.trials,
        failed_runs=sum(one.runs for one in failures),
        failed_trials=sum(one.trials for one in failures),
        failures=failures,
        total=total,
        teams=ledger.teams(),
        users=ledger.users(),
        cards=ledger.cards(),
        users_by_card=ledger.users_by_card(),
        awaiting_approval=list(map(Applicant.read, User.objects.filter(awaiting_approval=True))),
        unsent_mail=unsent_mail(),
    )


def unsent_mail() -> int:
    return Mail.objects.filter(sent_at=None).exclude(error="").count()


def queue_depths(now: datetime) -> dict[int, QueueDepth]:
    """By the queue's id."""
    is_waiting = Q(state__in=Run.WAITING)
    open_runs = Run.objects.filter(state__in=Run.OPEN).order_by()
    open_runs = open_runs.exclude(request__in=Request.objects.filter(deleted=True))
    counted = open_runs.values_list("request__queue").annotate(
        waiting=Count("pk", is_waiting),
        running=Count("pk", ~is_waiting),
        oldest=Min("request__created_at", filter=is_waiting),
    )
    found, depths = {queue_id: depth for queue_id, *depth in counted}, {}
    for queue in Queue.objects.all():
        waiting, running, oldest = found.get(queue.pk, (0, 0, None))
        oldest_s = (now - oldest).total_seconds() if oldest else None
        depths[queue.pk] = QueueDepth(
            queue=queue.name, waiting=waiting, running=running, oldest_s=oldest_s
        )
    return depths


def _queue_loads(waits: Waits) -> list[QueueLoad]:
    waited = waits.by_queue()
    return [
        QueueLoad.read(depth, **waited.get(queue_id, NO_WAIT).model_dump())
        for queue_id, depth in queue_depths(clock.now()).items()
    ]


def _steps(period: Period, waits: Waits, failed: Counter[int]) -> list[Step]:
    waited = waits.by_step()
    return [
        Step.read(step, failed_runs=failed[index], **waited.get(index, NO_WAIT).model_dump())
        for index, step in enumerate(period.steps)
    ]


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
