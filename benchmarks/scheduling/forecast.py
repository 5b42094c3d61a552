"""When each waiting run is likely to start and end, if nothing more is submitted."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.scheduling.energy_policy import EnergyPolicy
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.needs import HOUR, Needs
from benchmarks.scheduling.policies import POLICIES, lines, promoted
from benchmarks.scheduling.snapshot import Affinity, Snapshot, WaitingRun


class Moment(NamedTuple):
    at: float
    latest: bool = False  # it counts some run without history at its wall time


_Place = tuple[DeviceView, tuple[str, ...]]  # with the lease that a run would take there
_Entry = tuple[Moment, float, int, _Place]


@dataclass(frozen=True)
class Slot:
    lease: tuple[str, ...]
    start: Moment
    end: Moment
    cost: float
    from_history: bool
    energy_j: float | None = None


@dataclass(frozen=True)
class Forecast:
    order: list[int]  # every waiting run
    slots: dict[int, Slot]  # none for a run that is held, or whose devices are all closed to it
    late: set[int]  # those that would miss their deadline
    free_at: dict[str, Moment]  # by device, once all of this is done


def forecast(snapshot: Snapshot) -> Forecast:
    needs = Needs(snapshot)
    return _Calendar(snapshot, needs).fill(endangered(snapshot, needs))


def endangered(snapshot: Snapshot, needs: Needs) -> set[int]:
    """The runs that would miss their deadline if they waited for their user's turn, and that
    user's runs with even less slack, which they must not push aside."""
    due = [
        (run, run.request.deadline - needs.least_needed_s(run))
        for run in snapshot.waiting
        if run.request.deadline is not None
        and POLICIES[snapshot.queues[run.request.queue].policy].rotates == "users"
    ]
    if not due or len({run.request.user_id for run in snapshot.waiting}) < 2:
        return set()
    late = _Calendar(snapshot, needs).fill(()).late
    slackest: dict[tuple[int, str], float] = defaultdict(lambda: -math.inf)
    for run, start_by in due:
        if run.id in late:
            turn = run.request.user_id, run.request.queue
            slackest[turn] = max(slackest[turn], start_by)
    return {run.id for run, by in due if by <= slackest[run.request.user_id, run.request.queue]}


class _Calendar:
    """Gives each run in turn the device that is free first. It knows nothing of installs."""

    def __init__(self, snapshot: Snapshot, needs: Needs) -> None:
        self._snapshot, self._needs = snapshot, needs
        self._energy_policy = EnergyPolicy(snapshot, needs)
        self._now = Moment(snapshot.now)
        self._made = Forecast([], {}, set(), {})
        self._affinities: dict[int, Affinity] = {}
        self._cards: dict[Hashable, str] = {}  # of the runs that take turns
        self._open: dict[Hashable, list[list[_Entry]]] = {}
        self._ends: dict[Hashable, list[Moment]] = {}  # heaps, for each capped user and queue
        for trial in snapshot.running:
            end = Moment(snapshot.now + trial.left_s, latest=trial.expected_s is None)
            self._book(trial.request.user_id, trial.request.queue, trial.lease, end)

    def fill(self, urgent: Collection[int]) -> Forecast:
        for run in promoted(self._snapshot):
            self._add(run)
        queues = lines(self._snapshot, self._needs, urgent)
        devices = self._snapshot.fleet.devices
        queues.sort(
            key=lambda line: max((d.queue_served_at.get(line.queue, 0) for d in devices), default=0)
        )
        while heads := [(line, head) for line in queues if (head := line.peek())]:
            for line, run in heads:
                if slot := self._add(run):
                    line.take(run, slot.end.at - slot.start.at if slot.from_history else None)
                else:
                    line.skip()
        return self._made

    def _add(self, run: WaitingRun) -> Slot | None:
        self._made.order.append(run.id)
        affinity = self._affinities.get(run.request.id, run.request.affinity)
        if not (places := self._places(run, affinity)):
            return None
        free_at, earliest = self._made.free_at, self._uncapped_at(run, places[0][0].kind)
        starts = [
            (max(earliest, *(free_at.get(one, earliest) for one in lease)), d)
            for d, lease in places
        ]
        if (deadline := run.request.deadline) is not None:
            models = {device.model: device for device, _ in places}
            last = {name: deadline - self._needs.needed_s(run, one) for name, one in models.items()}
            starts = [(start, device) for start, device in starts if start.at < last[device.model]]
        if not starts:  # it will fail without taking a device
            self._made.late.add(run.id)
            return None
        if model := self._energy_policy.best_model(
            run, ((start.at, device) for start, device in starts)
        ):
            starts = [(start, device) for start, device in starts if device.model == model]
        start = min(start for start, _ in starts)
        first = [device for moment, device in starts if moment == start]
        device = first[self._needs.preferred(run, first)]
        slot = self._made.slots[run.id] = self._slot(run, device, start)
        self._book(run.request.user_id, run.request.queue, slot.lease, slot.end)
        if run.interleave_group is not None:
            self._cards[run.request.id, run.interleave_group] = device.id
        self._affinities[run.request.id] = affinity.after(run.demand, device)
        return slot

    def _places(self, run: WaitingRun, affinity: Affinity) -> list[_Place]:
        """Of each sort of device that is open to it, the one that is free first."""
        if run.request.held:
            return []
        card = self._cards.get((run.request.id, run.interleave_group))
        user, options = self._needs.as_user(run.request.user_id), self._needs.options(run, affinity)
        if (key := (id(options), user, card)) not in self._open:  # `Needs` keeps that list alive
            self._open[key] = self._sorted_out(run, [option.device for option in options], card)
        firsts = sorted(map(self._first_free, self._open[key]), key=lambda entry: entry[2])
        return [place for *_, place in firsts]

    def _sorted_out(
        self, run: WaitingRun, devices: list[DeviceView], card: str | None
    ) -> list[list[_Entry]]:
        """Heaps of the devices that differ to a run only in when they are free."""
        needs, sorts = self._needs, defaultdict(list)
        devices = [one for one in devices if not (one.blocked or needs.closed_to(run, one))]
        for at, one in enumerate([one for one in devices if one.id == card] or devices):
            sort = (one.model, needs.price(run, one), needs.cards_beside(run, one))
            sorts[sort].append((self._now, one.used_s, at, (one, needs.lease(run, one))))
        return [sorted(entries) for entries in sorts.values()]

    def _first_free(self, heap: list[_Entry]) -> _Entry:
        """An entry's moment may be out of date, but only ever too early."""
        while True:
            noted, used_s, at, place = heap[0]
            free = max(self._made.free_at.get(one, noted) for one in place[1])
            if free <= noted:
                return heap[0]
            heapq.heapreplace(heap, (free, used_s, at, place))

    def _slot(self, run: WaitingRun, device: DeviceView, start: Moment) -> Slot:
        needs = self._needs
        later = [past.get(device.model) for past in run.pasts[1:]]
        lengths = [needs.expected_s(run, device), *(past and past.usual_s for past in later)]
        if (chosen := self._energy_policy.choice(run, device, start.at)) and chosen.trial_s:
            lengths = [chosen.trial_s] * len(lengths)
        if known := all(lengths):
            length_s = sum(min(length or 0, run.wall_s or math.inf) for length in lengths)
        else:
            length_s = needs.longest_s(run, device)
        end = Moment(
            min(start.at + length_s, run.request.deadline or math.inf), start.latest or not known
        )
        cost = needs.price(run, device) * (end.at - start.at) / HOUR
        energy_j = self._energy_policy.expected_j(run, device, start.at)
        return Slot(needs.lease(run, device), start, end, cost, known, energy_j)

    def _uncapped_at(self, run: WaitingRun, kind: str) -> Moment:
        caps = self._caps(run.request.user_id, run.request.queue, kind)
        full = [ends[0] for key, most in caps if len(ends := self._ends.get(key, [])) >= most]
        return max([self._now, *full])

    def _book(self, user: int, queue: str, lease: tuple[str, ...], end: Moment) -> None:
        self._made.free_at.update(dict.fromkeys(lease, end))
        for key, most in self._caps(user, queue, self._needs.devices[lease[0]].kind):
            ends = self._ends.setdefault(key, [])
            heapq.heappush(ends, end)
            if len(ends) > most:
                heapq.heappop(ends)

    def _caps(self, user: int, queue: str, kind: str) -> list[tuple[Hashable, int]]:
        slots = self._needs.queue_slots(self._snapshot.queues[queue], kind)
        caps = ((user, self._snapshot.max_running.get(user)), ((queue, kind), slots))
        return [(key, most) for key, most in caps if most]
