"""The fleet as it is now, for the scheduler and for people."""

from dataclasses import dataclass
from typing import Any

from benchmarks.models.catalogue import Stack
from benchmarks.models.hosts import Device
from benchmarks.models.trials import Lease, Trial
from benchmarks.scheduling.fleet import Fleet


def current_fleet() -> Fleet:
    return Fleet(
        devices=tuple(device.view() for device in Device.objects.select_related("host")),
        stacks={stack.pk: stack.view() for stack in Stack.objects.filter(enabled=True)},
    )


@dataclass(frozen=True)
class DeviceStatus:
    device: Device
    trial: Trial | None

    @property
    def state(self) -> str:
        if not self.device.host.online:
            return "offline"
        if self.device.problem:
            return "faulty"
        if self.trial:
            return "busy"
        return "idle" if self.device.enabled else "disabled"

    @property
    def reading(self) -> dict[str, Any]:
        """Empty once it is stale."""
        return dict(self.device.reading) if self.device.host.online else {}


def device_statuses() -> list[DeviceStatus]:
    leases = Lease.objects.filter(released_at=None).select_related("trial__run__request")
    trials = {lease.device_id: lease.trial for lease in leases}
    return [DeviceStatus(d, trials.get(d.pk)) for d in Device.objects.select_related("host")]
