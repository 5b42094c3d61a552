"""What trials hold in the course of a pass: devices, host memory, and parts of caps and shares."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.limits import usable_memory
from benchmarks.scheduling.needs import Needs
from benchmarks.scheduling.resources import HostMemory, QueueShare, Resource, UserCap, Uses
from benchmarks.scheduling.snapshot import Snapshot, WaitingRun


class Hold(NamedTuple):
    """What one trial has, and for how much longer."""

    lease: tuple[str, ...]
    uses: Uses
    expected_s: float
    at_most_s: float  # by its wall time or its deadline


_FREE = Hold((), {}, 0, 0)


class Occupancy:
    def __init__(self, snapshot: Snapshot, needs: Needs) -> None:
        self._needs = needs
        self.holds: list[Hold] = []
        self._by_device: dict[str, Hold] = {}
        self.leased = self._by_device.keys()
        self._in_use: Counter[Resource] = Counter()
        for trial in snapshot.running:
            uses = self._memory(trial.lease, trial.memory_bytes)
            if not trial.ended:
                uses |= needs.caps(trial.request, trial.lease, trial.cards)
            self.add(Hold(trial.lease, uses, trial.left_s, max(trial.limit_s - trial.elapsed_s, 0)))

    def add(self, hold: Hold) -> None:
        self.holds.append(hold)
        for device_id in hold.lease:
            self._by_device[device_id] = hold
        for resource, count in hold.uses.items():
            self._in_use[resource] += count

    @property
    def has_room(self) -> bool:
        return len(self._by_device) < len(self._needs.devices)

    def hold_on(self, device_id: str) -> Hold:
        return self._by_device.get(device_id, _FREE)

    def uses(self, run: WaitingRun, device: DeviceView) -> Uses:
        """What the run's next trial would take, on this device and any further ones beside it."""
        lease, memory_bytes = self._needs.lease(run, device), self._needs.memory_bytes(run, device)
        return self._memory(lease, memory_bytes) | self._needs.caps(
            run.request, lease, run.demand.cards
        )

    def lacks_memory(self, run: WaitingRun, device: DeviceView) -> bool:
        memory = _memory_of(device.host_id, device.host_memory_bytes)
        in_use = self._in_use[memory]
        return bool(in_use) and in_use + self._needs.memory_bytes(run, device) > memory.capacity

    def capped(self, caps: Uses) -> str | None:
        """A run may exceed its queue's share while the queue holds nothing else."""
        for cap, count in caps.items():
            held = self._in_use[cap]
            if isinstance(cap, UserCap) and held + count > cap.capacity:
                own = f", and this run counts as {count}" if count > 1 else ""
                return f"Its owner may have {cap.capacity} running at a time{own}."
            if isinstance(cap, QueueShare) and held and held + count > cap.capacity:
                return f"The {cap.queue} queue is using its whole share of the fleet."
        return None

    def _memory(self, lease: tuple[str, ...], memory_bytes: int) -> Uses:
        """In a pool that is for Slurm to share out."""
        device = self._needs.devices[lease[0]]
        return (
            {}
            if device.pool
            else {_memory_of(device.host_id, device.host_memory_bytes): memory_bytes}
        )


@lru_cache(maxsize=1000)
def _memory_of(host_id: int, memory_bytes: int) -> HostMemory:
    return HostMemory(usable_memory(memory_bytes), host_id)
