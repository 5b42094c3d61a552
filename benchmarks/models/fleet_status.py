"""The fleet as it is now, for people."""

from dataclasses import dataclass

from django.db.models import QuerySet

from benchmarks.models.fleet_views import install_views
from benchmarks.models.hosts import Device
from benchmarks.models.installs import Install
from benchmarks.models.prepared import Prepared
from benchmarks.models.trials import Lease, Trial
from benchmarks.states import Availability


def current_installs() -> list[Install]:
    """The latest attempt at each stack's present recipe."""
    installs = Install.objects.select_related("host").defer("log", "recipe")
    ids = [view.id for view in install_views().values()]
    found = installs.in_bulk(ids)
    return [found[pk] for pk in ids if pk in found]


@dataclass(frozen=True)
class DeviceStatus:
    device: Device
    trial: Trial | None

    @property
    def state(self) -> Availability:
        if not self.device.host.online:
            return Availability.OFFLINE
        if self.device.quarantine:
            return Availability.QUARANTINED
        if self.device.problem or self.device.host.problem:
            return Availability.FAULTY
        view = self.device.view()
        if self.trial:
            return (
                Availability.DRAINING
                if view.drained or self.device.host.stopping
                else Availability.BUSY
            )
        host = self.device.host
        states = {
            Availability.DISABLED: not view.enabled,
            # People replace the driver once it reads drained, so NVML must be unloaded by then.
            Availability.DRAINING: host.draining and not (host.drained or host.pool_id),
            Availability.DRAINED: view.drained or host.stopping,
            Availability.BLOCKED: view.blocked,
            Availability.COOLING: view.cooling,
        }
        return next((state for state, holds in states.items() if holds), Availability.IDLE)

    @property
    def note(self) -> str:
        """Why it takes no work, where its state alone does not say."""
        device = self.device
        cause = device.hindrance or device.cooling
        return (
            device.quarantine
            or device.problem
            or device.host.problem
            or (cause and f"{cause[0].upper()}{cause[1:]}.")
        )

    @property
    def reading(self) -> dict[str, float | None]:
        """Empty once it is stale."""
        return dict(self.device.reading) if self.device.host.online else {}


def device_statuses() -> list[DeviceStatus]:
    trials = {lease.device_id: lease.trial for lease in _open_leases.instances()}
    return [
        DeviceStatus(device, trials.get(device.pk))
        for device in _scheduled_devices.instances()
        if not device.removed or device.pk in trials
    ]


@Prepared
def _open_leases() -> QuerySet[Lease]:
    return Lease.objects.filter(released_at=None).select_related("trial__run__request")


@Prepared
def _scheduled_devices() -> QuerySet[Device]:
    scheduled = Device.objects.filter(host__is_node=False)
    return scheduled.select_related("host__reserved_for", "host__pool", "reserved_for")


def status_of(device: Device) -> DeviceStatus:
    lease = device.leases.filter(released_at=None).select_related("trial").first()
    return DeviceStatus(device, lease.trial if lease else None)
