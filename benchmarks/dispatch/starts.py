"""Storing the trials that a pass has decided to start."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from django.db.models import Count, OuterRef, QuerySet, Subquery, prefetch_related_objects

from benchmarks.dispatch import worker_messages
from benchmarks.models import Device, Lease, Request, Run, State, Trial, clock
from benchmarks.models.bulk import in_parts
from benchmarks.models.money import SMALLEST, at_most
from benchmarks.models.prepared import IsAmong, Prepared
from benchmarks.scheduling.demand import Demand
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.snapshot import Snapshot, Start


@Prepared
def _runs() -> QuerySet[Run]:
    trials = Trial.objects.filter(run=OuterRef("pk")).order_by().values("run")
    read = (
        *("request", "spec", "demand", "topology", "topology_title", "definition", "batch_size"),
        *("eco", "setting", "device_model", "trials_left", "profiling"),
    )
    counted = Subquery(trials.annotate(count=Count("pk")).values("count"))
    return Run.objects.filter(IsAmong("pk")).only(*read).annotate(trials_so_far=counted)


@Prepared
def _requests() -> QuerySet[Request]:
    return Request.objects.filter(IsAmong("pk")).only(
        "state", "chosen_hosts", "chosen_model", "notes"
    )


def start_trials(starts: Mapping[int, Start], snapshot: Snapshot) -> list[Trial]:
    """`starts` are by run, in the order of their turns. Call it under the scheduling lock."""
    if not starts:
        return []
    now, by_id = clock.now(), {run.pk: run for run in _runs.instances(starts)}
    runs = [(by_id[run_id], start) for run_id, start in starts.items()]
    prefetch_related_objects([run for run, _ in runs if run.definition_id], "definition")
    trials = Trial.objects.bulk_create(
        _begin(run, start, snapshot.installs[start.option.install].id) for run, start in runs
    )
    Lease.objects.bulk_create(
        Lease(trial=trial, device_id=held)
        for trial, start in zip(trials, starts.values(), strict=True)
        for held in start.allocation.lease
    )
    _update_requests(runs, now)
    _note_turns_of_queues(starts, snapshot, now)
    for trial, start in zip(trials, starts.values(), strict=True):
        if not start.option.device.pool:  # a pool's keeper looks for itself
            worker_messages.wake_worker(trial.pk, start.option.device.id)
    return trials


def _begin(run: Run, start: Start, install_id: int) -> Trial:
    """Moves the run, and returns its trial, which is not yet saved."""
    option, device = start.option, start.option.device
    placed = {"stack_id": option.stack_id, "engine": option.engine, "install_id": install_id}
    placed |= {"device_id": device.id, "device_model": device.model, "device_kind": device.kind}
    if start.eco:
        run.setting = start.eco.setting
        placed |= {"setting": run.setting, "work_key": run.key_of_work()}
        placed |= {"eco_note": start.eco.why, "notes": [start.eco.why]}
    key = run.key_on(device.model)
    run.move(State.RUNNING, waiting_for="", cohort=None, configuration_key=key, **placed)
    return Trial(
        run_id=run.pk,
        number=(vars(run)["trials_so_far"] or 0) + 1,
        purpose=run.purposes_left[0],
        batch_size=run.batch_size,
        device_id=device.id,
        further_devices=start.allocation.devices[1:] or None,
        install_id=install_id,
        wall_time=timedelta(seconds=start.limits.wall_s),
        wall_time_from=start.limits.wall_from,
        memory_bytes=start.limits.memory_bytes,
        memory_from=start.limits.memory_from,
        exclusive=run.demand["exclusive"],
        expected_s=start.expected_s,
        price=Decimal(start.price).quantize(SMALLEST),
        reserved=None if start.reserved is None else at_most(start.reserved),
    )


def _update_requests(runs: list[tuple[Run, Start]], now: datetime) -> None:
    placed = defaultdict(list)
    for run, start in runs:
        placed[run.request_id].append((Demand.from_json(run.demand), start.option.device))
    for request in _requests.instances(placed):
        changes = {"last_start": now, **_affinity(request, placed[request.pk])}
        if request.state == State.RUNNING or not request.move(State.RUNNING, **changes):
            Request.objects.filter(pk=request.pk).update(**changes)


def _affinity(request: Request, placed: list[tuple[Demand, DeviceView]]) -> dict[str, object]:
    """The changes that keep the request's other runs to the same model and host."""
    affinity, notes = request.affinity, []
    for demand, device in placed:
        before = dict(affinity.hosts).get(device.gpu_model)
        affinity = affinity.after(demand, device)
        if before and before != dict(affinity.hosts)[device.gpu_model]:
            notes.append(f"{before} could take no more of its runs, so it moved to {device.host}.")
    changes: dict[str, object] = {
        "chosen_model": affinity.model,
        "chosen_hosts": dict(affinity.hosts),
    }
    if notes:
        changes["notes"] = list(dict.fromkeys([*request.notes, *notes]))
    return changes


def _note_turns_of_queues(starts: Mapping[int, Start], snapshot: Snapshot, now: datetime) -> None:
    """Devices that come to have the same `queue_served_at` are updated together."""
    queue_of = {run.id: run.request.queue for run in snapshot.waiting if run.id in starts}
    queue_on = {
        card: queue_of[pk] for pk, start in starts.items() for card in start.allocation.devices
    }
    alike = defaultdict(list)
    for device in snapshot.fleet.devices:
        if device.id in queue_on:
            served_at = {**device.queue_served_at, queue_on[device.id]: now.timestamp()}
            alike[frozenset(served_at.items())].append(device.id)
    for served, ids in alike.items():
        for part in in_parts(ids):
            Device.objects.filter(pk__in=part).update(queue_served_at=dict(served))
