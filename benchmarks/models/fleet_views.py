"""Reading the fleet and its installs as the scheduler sees them."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Case, F, Q, QuerySet, When

from benchmarks.models import clock
from benchmarks.models.acceptances import failed_cards
from benchmarks.models.catalogue import Stack
from benchmarks.models.hosts import Device, Host, is_online
from benchmarks.models.installs import Install
from benchmarks.models.pools import Pool
from benchmarks.models.prepared import Prepared, RawRow, Reused
from benchmarks.scheduling.demand import InstallKey
from benchmarks.scheduling.fleet import DeviceView, Fleet, StackView
from benchmarks.scheduling.snapshot import InstallView
from benchmarks.states import InstallState

# What `Device.view` reads of every device.
_OF_A_DEVICE = (
    *("host", "enabled", "draining", "reserved_for", "kind", "index", "model", "memory_bytes"),
    *("capability", "driver", "problem", "links", "price", "suspect", "quarantine", "blocked"),
    *("used_s", "queue_served_at", "cool_down"),
)
_FOR_COOLING = ("reading", "released_at", "idle_temperature_c")


@Prepared
def _hosts() -> QuerySet[Host]:
    """Each row begins with the id, and ends with `seen_at`, which every heartbeat changes."""
    hosts = Host.objects.filter(is_node=False).defer("gpu_problem", "told_of", "seen_at")
    return hosts.annotate(
        pool_name=F("pool__name"), node_gpus=F("pool__node_gpus"), last_seen_at=F("seen_at")
    )


@Prepared
def _devices() -> QuerySet[Device]:
    """Few devices need their ranges and their reading, which are most of a row.

    Each row ends with whether the device has a cool-down, and its host's id.
    """
    cools = Q(cool_down__isnull=False)
    rare = {f"needed_{name}": Case(When(cools, then=name)) for name in _FOR_COOLING}
    rare["needed_ranges"] = Case(When(host__allows_settings=True, then="ranges"))
    devices = Device.objects.order_by().only(*_OF_A_DEVICE)
    return devices.annotate(**rare, cools=cools, of_host=F("host"))


@Prepared
def _stacks() -> QuerySet[Stack]:
    return Stack.objects.filter(enabled=True)


@Prepared
def _installed_stacks() -> QuerySet[Stack]:
    installed = Stack.objects.filter(pk__in=Install.objects.values("stack"))
    return installed.only("docker_recipe", "local_recipe").order_by()


@Prepared
def _installs() -> QuerySet[Install, tuple[Any, ...]]:
    return Install.objects.order_by("pk").values_list(
        *("stack", "host", "engine", "recipe_key", "pk", "state", "finished_at", "host__engines")
    )


class _HostRows(NamedTuple):
    """All that decides how a host's devices look to the scheduler."""

    host: RawRow  # without `seen_at`
    online: bool
    devices: tuple[RawRow, ...]
    failed_cards: frozenset[str]
    # Only if a card may be cooling down: when the host was last heard of, and the present.
    times: tuple[datetime | None, datetime] | None


def current_fleet() -> Fleet:
    by_host: dict[int, list[RawRow]] = defaultdict(list)
    for row in _devices.raw_rows():
        by_host[row[-1]].append(row)
    failed, now = frozenset(failed_cards()), clock.now()
    hosts = []
    for row in _hosts.raw_rows():
        devices, seen_at = tuple(by_host[row[0]]), _hosts.values(row)[-1]
        times = (seen_at, now) if any(device[-2] for device in devices) else None
        hosts.append(_HostRows(row[:-1], is_online(seen_at, now), devices, failed, times))
    return Fleet(
        devices=tuple(view for views in _device_views.for_each(hosts) for view in views),
        stacks={view.id: view for view in _stack_view.for_each(_stacks.raw_rows())},
    )


@Reused
def _device_views(rows: _HostRows) -> list[DeviceView]:
    """The GPUs come first, by their numbers."""
    host = _hosts.instance((*rows.host, None))
    host.seen_at = rows.times[0] if rows.times else None
    if host.pool_id:
        host.pool = Pool(
            host.pool_id, name=vars(host)["pool_name"], node_gpus=vars(host)["node_gpus"]
        )
    views = []
    for device in map(_devices.instance, rows.devices):
        for name in ("ranges", *_FOR_COOLING):
            setattr(device, name, getattr(device, f"needed_{name}"))
        device.host = host
        view = device.view(host_online=rows.online)
        failed = view.id in rows.failed_cards
        views.append(replace(view, failed_acceptance=True) if failed else view)
    return sorted(views, key=lambda view: (view.kind != "gpu", view.index))


@Reused
def _stack_view(row: RawRow) -> StackView:
    return _stacks.instance(row).view()


def install_views() -> dict[InstallKey, InstallView]:
    """The latest attempt at each stack's present recipe."""
    recipes = {one for own in _recipes.for_each(_installed_stacks.raw_rows()) for one in own}
    rows = (row for row in _installs.raw_rows() if (row[0], row[2], row[3]) in recipes)
    latest = dict(_install_view.for_each(rows))
    return {key: view for key, view in latest.items() if view}


@Reused
def _recipes(row: RawRow) -> list[tuple[int, str, str]]:
    stack = _installed_stacks.instance(row)
    return [(stack.pk, engine, stack.recipe(engine).key()) for engine in stack.engines]


@Reused
def _install_view(row: RawRow) -> tuple[InstallKey, InstallView | None]:
    stack_id, host_id, engine, _, pk, state, finished_at, engines = _installs.values(row)
    key = InstallKey(stack_id, host_id, engine)
    if state in (InstallState.GONE, InstallState.OUTDATED):
        return key, None
    failed_at = finished_at.timestamp() if state == InstallState.FAILED and finished_at else None
    under_way = state == InstallState.BUILDING or (
        state == InstallState.PENDING and engine in engines
    )
    return key, InstallView(state == InstallState.READY, failed_at, under_way, pk)
