"""Reading the database into the scheduler's snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime

from django.db.models import Q, QuerySet

from accounts.models import User
from benchmarks.models import Experience, Install, Lease, Queue, Request, Run, Trial, clock
from benchmarks.models.operating_points import Points, points_of
from benchmarks.models.overview import current_fleet, current_installs
from benchmarks.models.results import BULKY
from benchmarks.scheduling.demand import Demand, InstallKey
from benchmarks.scheduling.eco import Point
from benchmarks.scheduling.snapshot import (
    InstallView,
    Past,
    RequestView,
    RunningTrial,
    Snapshot,
    WaitingRun,
)
from benchmarks.scheduling.thrift import THRIFTIEST

Pasts = Mapping[tuple[str, str], Mapping[str, Past]]  # by work key and purpose, then by model

_KEYS_PER_QUERY = 900
_NO_POINTS: Mapping[str, list[Point]] = {}


def waiting_runs() -> QuerySet[Run]:
    return Run.objects.filter(state__in=Run.WAITING).defer("asked", "args", "excerpt", *BULKY)


def take_snapshot(
    runs: list[Run] | None = None, installs: Mapping[InstallKey, Install] | None = None
) -> Snapshot:
    """Dispatch passes the rows that it goes on to change."""
    now = clock.now()
    runs = list(waiting_runs()) if runs is None else runs
    leases = list(Lease.objects.filter(released_at=None).select_related("trial__run"))
    # Read after the runs and leases, so that it has the request of each, even without the lock.
    wanted = {run.request_id for run in runs} | {lease.trial.run.request_id for lease in leases}
    requests = (
        Request.objects.select_related("queue").defer("asked", "notes", "left_out").in_bulk(wanted)
    )
    views = {pk: request.view() for pk, request in requests.items()}
    users = User.objects.filter(Q(device_seconds__gt=0) | Q(max_running_runs__isnull=False))
    pasts = pasts_of(run.work_key for run in runs)
    queues = {queue.name: queue.view() for queue in Queue.objects.prefetch_related("devices")}
    thrifty = {pk for pk, view in views.items() if queues[view.queue].policy == THRIFTIEST}
    points = points_of(run.network_key for run in runs if run.eco or run.request_id in thrifty)
    return Snapshot(
        now=now.timestamp(),
        fleet=current_fleet(),
        queues=queues,
        installs={
            key: _install_view(install)
            for key, install in (current_installs() if installs is None else installs).items()
        },
        waiting=[waiting_view(run, run.pk, views[run.request_id], pasts, points) for run in runs],
        running=_running(leases, views, now),
        budgets={
            pk: float(r.budget - r.cost) for pk, r in requests.items() if r.budget is not None
        },
        used_s={user.pk: user.recent_device_seconds(now) for user in users},
        max_running={user.pk: user.max_running_runs for user in users if user.max_running_runs},
    )


def pasts_of(work_keys: Iterable[str]) -> Pasts:
    keys = list(set(work_keys))
    found: dict[tuple[str, str], dict[str, Past]] = defaultdict(dict)
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        for row in Experience.objects.filter(work_key__in=keys[start : start + _KEYS_PER_QUERY]):
            found[row.work_key, row.purpose][row.model] = row.view()
    return found


def waiting_view(
    run: Run, run_id: int, request: RequestView, pasts: Pasts, points: Points
) -> WaitingRun:
    # Once turns have begun, a short budget or deadline must cut all of their runs alike.
    trials = 1 if run.turns is not None and run.open_demand else run.trials_left
    return WaitingRun(
        id=run_id,
        request=request,
        demand=Demand.from_json(run.demand),
        wall_s=run.wall_time.total_seconds() if run.wall_time else None,
        soak_s=run.soak.total_seconds() if run.soak else 0.0,
        iterations=run.iterations,
        choosing=run.eco and run.setting is None,
        points=points.get(run.network_key, _NO_POINTS),
        pasts=[pasts.get((run.work_key, purpose), {}) for purpose in run.purposes_left],
        trials_to_result=1 if run.measured else trials + (not run.batch_size),
        open_ended=run.repeats is None,
        turns=run.turns if run.trials_left else None,
        round=run.trials_counted - run.replacing,
        replacing=run.replacing,
        searches=run.search_from is not None,
        measured=run.measured,
        next_wall_s=run.next_wall_time.total_seconds() if run.next_wall_time else None,
        next_memory_bytes=run.next_memory_bytes,
    )


def _install_view(install: Install) -> InstallView:
    failed_at = install.finished_at if install.state == "failed" else None
    under_way = install.state == "building" or (
        install.state == "pending" and install.engine in install.host.engines
    )
    return InstallView(
        install.state == "ready", failed_at.timestamp() if failed_at else None, under_way
    )


def _running(
    leases: list[Lease], requests: Mapping[int, RequestView], now: datetime
) -> list[RunningTrial]:
    """An ended trial counts too, for as long as it holds its devices."""
    held: dict[Trial, list[str]] = defaultdict(list)
    for lease in sorted(leases, key=lambda lease: lease.device_id != lease.trial.device_id):
        held[lease.trial].append(lease.device_id)
    found = []
    for trial, devices in held.items():
        request, start = requests[trial.run.request_id], (trial.started_at or now).timestamp()
        elapsed_s, limit_s = now.timestamp() - start, trial.wall_time.total_seconds()
        left_s = trial.progress.get("left_s")
        found.append(
            RunningTrial(
                id=trial.pk,
                run_id=trial.run_id,
                request=request,
                lease=tuple(devices),
                memory_bytes=trial.memory_bytes,
                elapsed_s=elapsed_s,
                limit_s=min(limit_s, request.deadline - start) if request.deadline else limit_s,
                expected_s=trial.expected_s if left_s is None else elapsed_s + left_s,
                price=float(trial.price),
                ended=not trial.is_open,
                turns=trial.run.turns,
                reserved=float(trial.reserved)
                if trial.reserved is not None and trial.is_open
                else None,
            )
        )
    return found
