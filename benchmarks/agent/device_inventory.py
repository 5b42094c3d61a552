"""Finding this host's devices, and keeping their rows and readings current."""

import platform
from contextlib import ExitStack, suppress
from datetime import datetime
from typing import TYPE_CHECKING, TypedDict

import psutil
from django.conf import settings
from django.db.models import Exists, F, OuterRef, QuerySet
from django_stubs_ext import WithAnnotations

from benchmarks.agent.spools import spool_of
from benchmarks.dispatch.idleness import UNBLOCKED, observed
from benchmarks.dispatch.quarantine import quarantine
from benchmarks.engines.registry import available_engines
from benchmarks.hardware import cpu, disk, nvml
from benchmarks.hardware.readings import CardProcess, DeviceFacts, DeviceLost, Reading
from benchmarks.models import Device, Host, Lease, State, clock
from benchmarks.models.bulk import set_unless_locked
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.transitions import brief_transaction, scheduling_lock
from benchmarks.reasons import Reason

Seen = tuple[Reading, list[CardProcess]]


class _Standing(TypedDict):
    held: bool  # by a trial
    host_draining: bool


if TYPE_CHECKING:
    _Row = WithAnnotations[Device, _Standing]


class Impostor(Exception):
    """Its id or its name belongs to another host. The text says which, and what to do."""


@Prepared
def _watched_rows() -> QuerySet["_Row"]:
    """A host's devices, without the columns that are slow to read and that a heartbeat ignores."""
    rows = Device.objects.filter(host=Given("host")).only(
        *("host", "problem", "quarantine", "released_at", "idle_temperature_c"),
        *("idle_memory_mib", "idle_utilization_pct", *UNBLOCKED),
    )
    leases = Lease.objects.filter(device=OuterRef("pk"), released_at=None)
    return rows.annotate(held=Exists(leases), host_draining=F("host__draining")).order_by()


def _register() -> Host:
    """A host that has lost its home folder is known again by its name, once it is offline."""
    installation, name = settings.BENCHYARD_ENGINES.installation, settings.BENCHYARD_HOST_NAME
    described = {
        **{"installation": installation, "name": name, "machine": platform.machine()},
        **{"memory_bytes": psutil.virtual_memory().total, "engines": available_engines()},
    }
    with scheduling_lock():
        own = Host.objects.filter(installation=installation).first()
        if own and own.online and own.name != name:
            raise Impostor(
                f"{settings.BENCHYARD_HOME} has the id of {own}, which is online. Each host needs "
                "its own BENCHYARD_HOME, on a local disk. In a copy, delete installation-id."
            )
        namesakes = Host.objects.filter(name=name, is_node=False).exclude(installation=installation)
        if any(one.online or one.pool_id for one in namesakes.filter(removed=False)):
            raise Impostor(f"Another host or a pool is named {name}. Set BENCHYARD_HOST_NAME.")
        host = own or namesakes.filter(pool=None).first() or Host()
        for field, value in {**described, "stopping": False, "removed": False}.items():
            setattr(host, field, value)
        host.save()
    return host


def report_engines(host: Host) -> None:
    host.engines = available_engines()
    Host.objects.filter(installation=host.installation).update(engines=host.engines)


class Inventory:
    def __init__(self) -> None:
        self.host = _register()
        known = self.host.devices.filter(kind="cpu").values_list("pk", flat=True).first()
        self.facts = [cpu.facts(known or f"cpu-{self.host.installation}")]
        self._cpu = cpu.CpuSensor()
        self._gpus: dict[str, nvml.GpuSensor] = {}
        self._nvml = ExitStack()
        self._let_go = self.host.draining
        self._retry = False  # NVML would not start, which a driver's reload can mend
        if not self._let_go:
            self._discover()

    def report(self) -> None:
        """A heartbeat, with each device's reading."""
        began, seen, rows = self._observe()
        if self._follow_draining(rows):
            began, seen, rows = self._observe()
        readings = {}
        for facts, sight in seen.items():
            if row := rows.get(facts.id):
                self._note_changes(row, facts, sight, began)
                readings[facts.id] = {} if isinstance(sight, DeviceLost) else vars(sight[0])
        problem = disk.shortage(settings.BENCHYARD_HOME, settings.BENCHYARD_ENGINES.cache)
        with brief_transaction():
            self._update_host(seen_at=began, drained=self._let_go, problem=problem)
            set_unless_locked(Device, "reading", readings)

    def take_no_more(self) -> None:
        with scheduling_lock():
            self._update_host(stopping=True)

    def sign_off(self) -> None:
        self._update_host(seen_at=None)

    def close(self) -> None:
        self._gpus.clear()
        self._nvml.close()

    def _observe(self) -> tuple[datetime, dict[DeviceFacts, Seen | DeviceLost], dict[str, "_Row"]]:
        """The rows are read last, so that a trial which has just begun is known as ours."""
        began = clock.now()
        seen = {facts: self._look(facts) for facts in self.facts}
        return began, seen, {row.pk: row for row in _watched_rows.instances(host=self.host.pk)}

    def _note_changes(
        self, row: "_Row", facts: DeviceFacts, sight: Seen | DeviceLost, at: datetime
    ) -> None:
        if isinstance(sight, DeviceLost):
            if not row.quarantine:
                quarantine(row.pk, f"It stopped answering: {sight}.")
            if row.held:
                self._stop_the_trial_on(facts.id)
            found: dict[str, object] = {"problem": f"{sight}."}
        else:
            is_free_card = facts.kind == "gpu" and not row.held
            found = {
                "problem": facts.problem,
                **(observed(row, *sight, at) if is_free_card else {}),
            }
        if changes := {name: value for name, value in found.items() if getattr(row, name) != value}:
            self.host.devices.filter(pk=facts.id).update(**changes)

    def _follow_draining(self, rows: dict[str, "_Row"]) -> bool:
        """Returns whether that has changed the devices that it watches."""
        draining = any(row.host_draining for row in rows.values())
        if draining and not self._let_go and not any(row.held for row in rows.values()):
            self.close()
            self._let_go, self.facts = True, self.facts[-1:]
            with scheduling_lock():
                self.host.devices.filter(kind="gpu").update(reading={}, **UNBLOCKED)
            return True
        if not draining and (self._let_go or self._retry):
            self._discover()
            self._let_go = False
            return True
        return False

    def _discover(self) -> None:
        self.close()
        gpus: list[DeviceFacts] = []
        problems: list[str] = []
        self._retry = False
        try:
            with suppress(nvml.NoDriver):
                self._nvml.enter_context(nvml.session())
                gpus, problems = nvml.discover()
        except nvml.NvmlUnavailable as error:
            problems, self._retry = [str(error)], True
        self.facts = [*gpus, self.facts[-1]]
        self.host.gpu_problem = " ".join(problems)
        with scheduling_lock():
            self._update_host(gpu_problem=self.host.gpu_problem)
            self.host.devices.update(problem="Not found when its host last looked.", reading={})
            for facts in self.facts:
                columns = {**Device.columns_of(facts), "host": self.host, "removed": False}
                Device.objects.update_or_create(pk=facts.id, defaults=columns)

    def _look(self, facts: DeviceFacts) -> Seen | DeviceLost:
        if facts.kind == "cpu":
            return self._cpu.read(), []
        try:
            if facts.id not in self._gpus:
                self._gpus[facts.id] = nvml.GpuSensor(facts.id)
            return self._gpus[facts.id].read(), self._gpus[facts.id].processes()
        except DeviceLost as error:
            return error

    def _stop_the_trial_on(self, lost: str) -> None:
        """Its own sampler may be stuck in the driver, and its other ranks waiting for this one."""
        running = self._leases().filter(device=lost, trial__state=State.RUNNING)
        for lease in running.select_related("trial"):
            if lost in lease.trial.device_ids:
                with suppress(OSError):  # it has just ended
                    spool_of(lease.trial.job).request_stop(Reason.DEVICE_LOST)

    def _leases(self) -> QuerySet[Lease]:
        return Lease.objects.filter(device__host=self.host, released_at=None)

    def _update_host(self, **changes: object) -> None:
        Host.objects.filter(installation=self.host.installation).update(**changes)
