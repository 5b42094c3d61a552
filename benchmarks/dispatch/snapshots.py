"""Reading the database into the scheduler's snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import F, QuerySet

from accounts.models import User
from benchmarks.access_policy import Audience
from benchmarks.dispatch.waiting_rows import WaitingRow, waiting_rows, waiting_views
from benchmarks.models import (
    AssetCopy,
    Checkout,
    InstallState,
    Lease,
    Queue,
    Request,
    Team,
    Trial,
    clock,
)
from benchmarks.models.assets import current_copies
from benchmarks.models.checkouts import current_checkouts
from benchmarks.models.fleet_views import current_fleet, install_views
from benchmarks.models.prepared import IsAmong, Prepared, RawRow, Reused
from benchmarks.models.team_usage import team_views
from benchmarks.scheduling.snapshot import InstallView, RequestView, RunningTrial, Snapshot

_OF_A_TRIAL = (
    *("run", "run__request", "run__interleave_group", "device", "state", "started_at", "wall_time"),
    *("memory_bytes", "expected_s", "progress__left_s", "price", "reserved"),
    *("run__demand__gpus", "run__device_kind"),
)
_OF_A_LEASE = ("device", "trial", *(f"trial__{name}" for name in _OF_A_TRIAL))
_OF_A_REQUEST = (
    *("owner", "team", "private", "chosen_hosts", "chosen_model", "deadline", "budget", "cost"),
    *("for_acceptance", "held", "promoted_at", "last_start", "created_at"),
)


class _LeaseRow(NamedTuple):
    """The columns of `_OF_A_LEASE`. All but the first are the trial's."""

    leased_device: str
    trial_id: int
    run_id: int
    request_id: int
    interleave_group: int | None
    first_device: str
    state: str
    started_at: datetime | None
    wall_time: timedelta
    memory_bytes: int
    expected_s: float | None
    left_s: float | None
    price: Decimal
    reserved: Decimal | None
    gpus: int | None  # a demand need not name it
    device_kind: str


class _RequestRow(NamedTuple):
    view: RequestView
    private_to: Audience | None
    budget_left: float | None


@Prepared
def all_queues() -> QuerySet[Queue]:
    return Queue.objects.all()


@Prepared
def _devices_of_queues() -> QuerySet[Any, tuple[int, str]]:
    return Queue.devices.through.objects.values_list("queue", "device")


@Prepared
def _leases() -> QuerySet[Lease, tuple[Any, ...]]:
    return Lease.objects.filter(released_at=None).values_list(*_OF_A_LEASE)


@Prepared
def _requests() -> QuerySet[Request]:
    wanted = Request.objects.filter(IsAmong("pk")).only(*_OF_A_REQUEST)
    return wanted.annotate(queue_name=F("queue__name"))


@Prepared
def _users() -> QuerySet[User]:
    wanted = User.objects.filter(IsAmong("pk")).order_by()
    return wanted.only("device_seconds", "counted_at", "max_running_runs")


@Prepared
def _teams() -> QuerySet[Team]:
    return Team.objects.filter(IsAmong("pk"))


@Reused
def _lease(row: RawRow) -> _LeaseRow:
    return _LeaseRow._make(_leases.values(row))


@Reused
def _request(row: RawRow) -> _RequestRow:
    request = _requests.instance(row)
    request.queue = Queue(name=vars(request)["queue_name"])
    left = None if request.budget is None else float(request.budget - request.cost)
    return _RequestRow(request.view(), request.private_to, left)


def bare_snapshot() -> Snapshot:
    """The fleet and the queues without any work, which is all that admission goes by."""
    allowed: dict[int, set[str]] = defaultdict(set)
    for queue_id, device_id in _devices_of_queues.raw_rows():
        allowed[queue_id].add(device_id)
    queues = {queue.name: queue.view(allowed[queue.pk]) for queue in all_queues.instances()}
    return Snapshot(
        clock.now().timestamp(), current_fleet(), queues, currency=settings.BENCHYARD_CURRENCY
    )


def take_snapshot() -> Snapshot:
    """With every waiting run."""
    return snapshot_with(waiting_rows())


def snapshot_with(rows: list[WaitingRow]) -> Snapshot:
    """With these waiting runs."""
    leases = _lease.for_each(_leases.raw_rows())
    # Read after the runs and leases, so that it has the request of each, even without the lock.
    wanted = {row.request_id for row in rows} | {lease.request_id for lease in leases}
    requests = {one.view.id: one for one in _request.for_each(_requests.raw_rows(wanted))}
    views = {pk: one.view for pk, one in requests.items()}
    team_ids = {view.team_id for view in views.values() if view.team_id}
    users = _users.instances({view.user_id for view in views.values()})
    bare, now = bare_snapshot(), clock.now()
    audiences = {pk: one.private_to for pk, one in requests.items()}
    waiting = waiting_views(rows, views, audiences, bare.queues)
    assets = {key for run in waiting for key in run.demand.assets}
    commits = {run.demand.commit for run in waiting if run.demand.commit}
    copies = current_copies(assets) if assets else {}
    checkouts = current_checkouts(commits) if commits else {}
    return replace(
        bare,
        installs=install_views(),
        copies={key: _copy_view(copy) for key, copy in copies.items()},
        checkouts={key: _copy_view(one) for key, one in checkouts.items()},
        waiting=waiting,
        running=_running(leases, views, now.timestamp()),
        budgets={pk: r.budget_left for pk, r in requests.items() if r.budget_left is not None},
        teams=team_views(_teams.instances(team_ids)) if team_ids else {},
        used_s={user.pk: user.recent_device_seconds(now) for user in users},
        max_running={user.pk: user.max_running_runs for user in users if user.max_running_runs},
    )


def _copy_view(copy: AssetCopy | Checkout) -> InstallView:
    failed_at = copy.finished_at if copy.state == InstallState.FAILED else None
    under_way = copy.state in (InstallState.PENDING, InstallState.BUILDING)
    return InstallView(
        copy.state == InstallState.READY, failed_at.timestamp() if failed_at else None, under_way
    )


def _running(
    leases: Iterable[_LeaseRow], requests: Mapping[int, RequestView], now: float
) -> list[RunningTrial]:
    """An ended trial counts too, for as long as it holds its devices."""
    held: dict[int, list[_LeaseRow]] = defaultdict(list)
    for lease in leases:
        own = held[lease.trial_id]
        own.insert(0 if lease.leased_device == lease.first_device else len(own), lease)
    return [_trial(own, requests, now) for own in held.values()]


def _trial(
    leases: list[_LeaseRow], requests: Mapping[int, RequestView], now: float
) -> RunningTrial:
    row = leases[0]
    request, ended = requests[row.request_id], row.state not in Trial.OPEN
    start = row.started_at.timestamp() if row.started_at else now
    limit_s = row.wall_time.total_seconds()
    cards = (row.gpus or 1) if row.device_kind == "gpu" else 1
    only_a_lost_card = ended and len(leases) < cards  # whose settings cannot be restored yet
    return RunningTrial(
        id=row.trial_id,
        run_id=row.run_id,
        request=request,
        lease=tuple(lease.leased_device for lease in leases),
        memory_bytes=0 if only_a_lost_card else row.memory_bytes,
        elapsed_s=now - start,
        limit_s=min(limit_s, request.deadline - start) if request.deadline else limit_s,
        expected_s=row.expected_s if row.left_s is None else now - start + row.left_s,
        price=float(row.price),
        ended=ended,
        interleave_group=row.interleave_group,
        cards=cards,
        reserved=None if row.reserved is None or ended else float(row.reserved),
    )
