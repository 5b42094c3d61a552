"""Keeping devices for a large run, and letting small ones use them while they cannot delay it.

Without a claim, a stream of small runs would take each card as it came free, and a run that needs
several at once would never start.
"""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from benchmarks.scheduling.demand import Option
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.needs import Needs
from benchmarks.scheduling.occupancy import Hold, Occupancy
from benchmarks.scheduling.resources import HostMemory, Resource, Uses
from benchmarks.scheduling.snapshot import WaitingRun

STOPPING_S = 3.0  # for a trial to start, and to be stopped at its limit

KEPT = "Its host is kept for a run ahead of it, which needs more than is free there."
_CAP_KEPT = "What its owner or its queue may hold at a time is kept for a larger run ahead of it."


@dataclass(frozen=True)
class Claim:
    """A run's place in the future. Later runs may take nothing of it beyond `window_s`."""

    option: Option
    why: str
    lease: frozenset[str]  # empty while only a cap or a share holds it back
    uses: Uses
    has_turn: bool  # then it keeps that turn until it starts
    window_s: float = 0.0  # until the run is expected to start


@dataclass(frozen=True)
class Prospect:
    """When enough devices of one host will be free."""

    device: DeviceView
    lease: tuple[str, ...]
    at_most_s: float
    expected_s: float


def prospect(
    run: WaitingRun, twins: Sequence[DeviceView], needs: Needs, occupancy: Occupancy
) -> Prospect:
    """The run claims the cards whose limits end first, so no wrong estimate can put it off."""
    device = twins[0]
    ids, count = [one.id for one in twins], run.demand.devices_taken(device)
    if needs.takes_host(run, device):
        ids = list(needs.lease(run, device))
        count = len(ids)
    holds = {one: occupancy.hold_on(one) for one in ids}
    ids.sort(key=lambda one: (one in occupancy.leased, holds[one].at_most_s))
    expected_s = sorted(hold.expected_s for hold in holds.values())[count - 1]
    return Prospect(device, tuple(ids[:count]), holds[ids[count - 1]].at_most_s, expected_s)


class Claims:
    def __init__(self, needs: Needs, occupancy: Occupancy) -> None:
        self._needs, self._occupancy = needs, occupancy
        self._by_device: dict[str, Claim] = {}
        self._made: list[Claim] = []
        # For each claim on a resource: what others may hold of it when that run starts.
        self._spare: dict[Resource, list[_Spare]] = {}
        # By model: an idle device that is claimed, and the windows of all such, in order.
        self._gaps: dict[str, tuple[DeviceView, list[float]]] = {}

    def add(self, claim: Claim) -> None:
        self.deduct(claim.uses, math.inf)
        beside: Counter[Resource] = Counter()
        others: Iterable[Hold | Claim] = (*self._occupancy.holds, *self._made)
        for other in others:
            if claim.lease.isdisjoint(other.lease):  # the others will have ended
                beside.update(other.uses)
        for resource, count in claim.uses.items():
            spare = _Spare(resource.capacity - count - beside[resource], claim.window_s)
            self._spare.setdefault(resource, []).append(spare)
        self._made.append(claim)
        self._by_device.update(dict.fromkeys(claim.lease, claim))
        if claim.window_s > STOPPING_S:
            for device in (self._needs.devices[one] for one in claim.lease):
                if device.id not in self._occupancy.leased:
                    insort(self._gaps.setdefault(device.model, (device, []))[1], claim.window_s)

    def deduct(self, uses: Uses, longest_s: float) -> None:
        """Call it for each trial that starts after a claim."""
        for resource, count in uses.items():
            for spare in self._spare.get(resource, ()):
                if not ends_within(longest_s, spare.window_s):
                    spare.amount -= count

    def objection(self, run: WaitingRun, device: DeviceView, for_good: bool = False) -> str | None:
        """Why the run may not have the device until its trial's limit, or `for_good` as a claim
        has it: it could delay a run ahead of it."""
        if not self._made:
            return None
        longest_s = math.inf if for_good else self._needs.trial_limit_s(run, device)
        for held in self._needs.lease(run, device):
            claim = self._by_device.get(held)
            if claim and not ends_within(longest_s, claim.window_s):
                return KEPT
        for resource, count in self._occupancy.uses(run, device).items():
            for spare in self._spare.get(resource, ()):
                if count > spare.amount and not ends_within(longest_s, spare.window_s):
                    return KEPT if isinstance(resource, HostMemory) else _CAP_KEPT
        return None

    def keep_any_of(self, uses: Uses) -> bool:
        return any(resource in self._spare for resource in uses)

    @property
    def leave_gaps(self) -> bool:
        """Whether a device is idle that a run may have only if its history shows it to be short."""
        return bool(self._gaps)

    def gaps_for(self, run: WaitingRun) -> tuple[int, ...]:
        """For each model, how many of the waits that leave a device idle are too short for it."""
        if not self._gaps:
            return ()
        return tuple(
            bisect_left(windows_s, self._needs.trial_limit_s(run, device) + STOPPING_S)
            for device, windows_s in self._gaps.values()
        )


@dataclass
class _Spare:
    amount: int
    window_s: float


def ends_within(longest_s: float, window_s: float) -> bool:
    return longest_s + STOPPING_S <= window_s
