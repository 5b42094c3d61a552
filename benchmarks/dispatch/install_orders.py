"""Telling hosts to install and to remove stacks."""

from datetime import timedelta

from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from accounts import audit
from accounts.models import User
from benchmarks.dispatch import worker_messages
from benchmarks.models import Install, InstallState, Run, Stack, Trial, clock
from benchmarks.models.fleet_views import current_fleet
from benchmarks.models.transitions import scheduling_lock
from benchmarks.scheduling.fleet import engine_for, misfit

UNUSED_AFTER_DAYS = 30
LONGEST_DAYS = 9999


def order_install(stack: Stack, host_id: int, engine: str) -> Install:
    """Returns the one that is there or under way, if any. Call it under the scheduling lock."""
    install = Install.of(stack, host_id, engine)
    if live := install.live_equal():
        return live
    if install.host.pool_id:
        install.state, install.log = (
            InstallState.READY,
            "Each node installs it when a job needs it there.\n",
        )
    install.save()
    if install.state == InstallState.PENDING:
        worker_messages.announce_install(install)
    return install


def places_for(stack: Stack, engine: str = "") -> list[tuple[int, str]]:
    """Each host that can use it, by default with the engine that a run would get there."""
    view = stack.view()
    places = {
        (device.host_id, chosen)
        for device in current_fleet().enabled_devices
        if not misfit(view, device, engine) and (chosen := engine_for(view, device, engine))
    }
    return sorted(places)


def install_ahead(stack: Stack, engine: str, by: User) -> list[Install]:
    with scheduling_lock():
        audit.record(by, stack, "Install on every host that can use it.")
        return [order_install(stack, *place) for place in places_for(stack, engine)]


def order_removal(install: Install, by: User) -> str:
    """Tells the host to remove the install. Returns why it cannot go, or an empty text."""
    if not install.built:
        return "Benchyard did not put it there, so it leaves it alone."
    with scheduling_lock():
        if Trial.objects.filter(install__in=install.twins(), state__in=Trial.OPEN).exists():
            return "A trial is using it."
        if not install.move(InstallState.REMOVING, error=""):
            return "It is not installed."
        worker_messages.announce_install(install)
        audit.record(by, install, "Remove.")
    return ""


def prune(days: int, by: User) -> list[Install]:
    """Returns those that are now being removed."""
    return [install for install in unused_installs(days) if not order_removal(install, by)]


def with_last_use(installs: QuerySet[Install]) -> QuerySet[Install]:
    latest = Trial.objects.filter(install=OuterRef("pk")).order_by("-pk")
    used = installs.annotate(used_at=Subquery(latest.values("assigned_at")[:1]))
    return used.select_related("stack", "host").defer("log").order_by("pk")


def unused_installs(days: int) -> list[Install]:
    """Those that Benchyard built, that no open run may need, and that are idle or out of date."""
    demands = Run.objects.filter(state__in=Run.OPEN).values_list("demand", flat=True)
    wanted = {stack_id for demand in demands for stack_id in demand["stacks"]}
    ready = with_last_use(Install.objects.filter(state__in=Install.REMOVABLE))
    lately = clock.now() - timedelta(days=days)
    recent = ready.annotate(since=Coalesce("used_at", "finished_at")).filter(since__gt=lately)
    recent_ids = {install.pk for install in recent if install.stack.enabled}
    kept = {
        (install.host_id, install.name)
        for install in ready
        if not install.superseded and (install.stack_id in wanted or install.pk in recent_ids)
    }
    return [one for one in ready if one.built and (one.host_id, one.name) not in kept]
