"""Taking a device, host, pool or stack out of the lab. Its row stays, for its results."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from benchmarks.dispatch.passes import fail_runs
from benchmarks.dispatch.waiting_rows import waiting_runs
from benchmarks.models import Device, Host, Pool, Request, Run, Stack, State, clock
from benchmarks.models.bulk import in_parts
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.results.conclusions import settle
from benchmarks.scheduling.demand import Demand
from benchmarks.scheduling.fleet import Fleet
from benchmarks.slurm.slots import host_of

_Need = tuple[Demand, str]  # with the model that its request has chosen
_GONE = {"enabled": False, "removed": True}


def remove(row: Device | Host | Pool | Stack) -> None:
    with (
        scheduling_lock(),
        _failing_the_stranded(f"An administrator has removed {row}, and nothing else can run it."),
    ):
        if isinstance(pool := row, Pool):
            row = host_of(pool)
            Pool.objects.filter(pk=pool.pk).update(name=f"removed {pool.pk}")  # frees its name
        if isinstance(row, Host | Device):
            cards = row.devices.all() if isinstance(row, Host) else Device.objects.filter(pk=row.pk)
            cards.filter(removed=False).update(removed_at=clock.now(), **_GONE)
        type(row).objects.filter(pk=row.pk).update(**_GONE)


@contextmanager
def _failing_the_stranded(detail: str) -> Iterator[None]:
    rows = waiting_runs().values_list("pk", "demand", "request__chosen_model")
    runs: dict[_Need, list[int]] = defaultdict(list)
    for pk, demand, model in rows.iterator():
        runs[Demand.from_json(demand), model].append(pk)
    before = _with_a_place(runs)
    yield
    _fail([pk for need in before - _with_a_place(runs) for pk in runs[need]], detail)


def _fail(run_ids: list[int], detail: str) -> None:
    """Fails the runs in bulk, since the lock is held. Those with a measurement go one by one."""
    ending = {"reason": Reason.PLATFORM_ERROR, "detail": detail, "waiting_for": ""}
    request_ids: set[int] = set()
    for part in in_parts(run_ids):
        runs = Run.objects.filter(pk__in=part)
        request_ids.update(runs.values_list("request", flat=True))
        unmeasured = runs.filter(trials_counted=0)
        Run.move_all(unmeasured, State.FAILED, finished_at=clock.now(), **ending)
        fail_runs(list(runs.exclude(state=State.FAILED)), Reason.PLATFORM_ERROR, detail)
    for request in Request.objects.in_bulk(request_ids).values():
        settle(request)


def _with_a_place(needs: Iterable[_Need]) -> set[_Need]:
    """The needs that the lab can meet. What is only disabled may come back, so it counts."""
    devices = Device.objects.filter(removed=False, host__is_node=False).select_related("host__pool")
    fleet = Fleet(tuple(replace(device.view(), enabled=True) for device in devices), {})
    stacks = set(Stack.objects.filter(removed=False).values_list("pk", flat=True))

    def has_place(demand: Demand, model: str) -> bool:
        tied = replace(demand, models=(model,)) if model and demand.shares_model else demand
        return bool(stacks.intersection(demand.stacks) and tied.devices(fleet))

    return {need for need in needs if has_place(*need)}
