"""When each waiting run is likely to start and end, if nothing more is submitted."""

import heapq
import math
from collections import defaultdict
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from benchmarks.scheduling.backfill import ends_within
from benchmarks.scheduling.card_sets import closeness, twins
from benchmarks.scheduling.energy_policy import EnergyPolicy
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.needs import HOUR, Needs
from benchmarks.scheduling.policies import POLICIES, due, lines, promoted
from benchmarks.scheduling.snapshot import Affinity, RequestView, Snapshot, WaitingRun

_MOST_GAPS = 32  # each waiting run is tried in every one


class Moment(NamedTuple):
    at: float
    latest: bool = False  # it counts some run without history at its wall time


class _Place(NamedTuple):
    """A run can start here when `needed` of the devices in `among` are free."""

    device: DeviceView
    among: tuple[str, ...]
    needed: int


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
    order: list[int]  # every waiting run, unless it stopped early
    slots: dict[int, Slot]  # none for a run that is held, or whose devices are all closed to it
    late: set[int]  # those that would miss their deadline
    free_at: dict[str, Moment]  # by device, once all of this is done


def forecast(snapshot: Snapshot, first: float = math.inf, until: Collection[int] = ()) -> Forecast:
    """It may stop once it has the `first` so many runs, or all of the runs in `until`. What comes
    later changes nothing about those."""
    needs = Needs(snapshot)
    return _Calendar(snapshot, needs).fill(endangered(snapshot, needs), first, until)


def guards_deadlines(snapshot: Snapshot) -> bool:
    """Whether waiting for its user's turn could cost some run its deadline."""
    users = {run.request.user_id for run in snapshot.waiting}
    return len(users) > 1 and any(_takes_turns_by_a_deadline(r, snapshot) for r in snapshot.waiting)


def _takes_turns_by_a_deadline(run: WaitingRun, snapshot: Snapshot) -> bool:
    return (
        run.request.deadline is not None
        and POLICIES[snapshot.queues[run.request.queue].policy].rotates == "users"
    )


def endangered(snapshot: Snapshot, needs: Needs) -> set[int]:
    """The runs that would miss their deadline if they waited for their user's turn, and that
    user's runs with even less slack, which they must not push aside."""
    if not guards_deadlines(snapshot):
        return set()
    with_deadline = [
        (run, (run.request.deadline or 0) - needs.least_needed_s(run))
        for run in snapshot.waiting
        if _takes_turns_by_a_deadline(run, snapshot)
    ]
    late = _Calendar(snapshot, needs).fill(()).late
    slackest: dict[tuple[int, str], float] = defaultdict(lambda: -math.inf)
    for run, start_by in with_deadline:
        if run.id in late:
            turn = run.request.user_id, run.request.queue
            slackest[turn] = max(slackest[turn], start_by)
    return {
        run.id
        for run, by in with_deadline
        if by <= slackest[run.request.user_id, run.request.queue]
    }


class _Calendar:
    """Gives each run in turn the devices that are free first. It knows nothing of installs."""

    def __init__(self, snapshot: Snapshot, needs: Needs) -> None:
        self._snapshot, self._needs = snapshot, needs
        self._energy_policy = EnergyPolicy(snapshot, needs)
        self._now = Moment(snapshot.now)
        self._made = Forecast([], {}, set(), {})
        self._affinities: dict[int, Affinity] = {}
        self._cards: dict[Hashable, tuple[str, ...]] = {}  # of the runs that take turns
        self._gaps: dict[str, tuple[Moment, Moment]] = {}  # in which a card waits for a large run
        self._allowed: dict[int, dict[str, DeviceView]] = {}  # by the id of a list of options
        self._open: dict[Hashable, list[list[_Entry]]] = {}
        self._ends: dict[Hashable, list[Moment]] = {}  # heaps, for each capped user and queue
        for trial in snapshot.running:
            end = Moment(snapshot.now + trial.left_s, latest=trial.expected_s is None)
            self._made.free_at.update(dict.fromkeys(trial.lease, end))
            self._count(trial.request, trial.lease, trial.cards, end)

    def fill(
        self, urgent: Collection[int], first: float = math.inf, until: Collection[int] = ()
    ) -> Forecast:
        for run in (*promoted(self._snapshot), *due(self._snapshot)):
            self._add(run)
        queues = lines(self._snapshot, self._needs, urgent)
        devices = self._snapshot.fleet.devices
        queues.sort(
            key=lambda line: max((d.queue_served_at.get(line.queue, 0) for d in devices), default=0)
        )
        awaited = set(until).difference(self._made.order)
        while heads := [(line, head) for line in queues if (head := line.peek())]:
            if len(self._made.order) >= first or (until and not awaited):
                break
            for line, run in heads:
                awaited.discard(run.id)
                if slot := self._add(run):
                    line.take(run, slot.end.at - slot.start.at if slot.from_history else None)
                else:
                    line.skip()
        return self._made

    def _add(self, run: WaitingRun) -> Slot | None:
        self._made.order.append(run.id)
        affinity = self._affinities.get(run.request.id, run.request.affinity)
        if not (heaps := self._heaps(run, affinity)):
            return None
        firsts = sorted(map(self._first_free, heaps), key=lambda entry: entry[2])
        earliest = self._uncapped_at(run, firsts[0][3].device)
        starts = [(max(earliest, free), place) for free, *_, place in firsts]
        starts = self._acceptable(run, starts + self._gap_for(run, affinity, earliest))
        if not starts:  # it will fail without taking a device
            self._made.late.add(run.id)
            return None
        start = min(start for start, _ in starts)
        cards = self._best_cards(run, [place for moment, place in starts if moment == start], start)
        slot = self._made.slots[run.id] = self._slot(run, cards, start)
        self._book(slot)
        self._count(run.request, slot.lease, run.demand.cards, slot.end)
        if run.interleave_group is not None:
            self._cards[run.request.id, run.interleave_group] = slot.lease[: len(cards)]
        self._affinities[run.request.id] = affinity.after(run.demand, cards[0])
        return slot

    def _acceptable(
        self, run: WaitingRun, starts: list[tuple[Moment, _Place]]
    ) -> list[tuple[Moment, _Place]]:
        """Those that meet its deadline, on the model that its policy would wait for."""
        if (deadline := run.request.deadline) is not None:
            models = {place.device.model: place.device for _, place in starts}
            last = {name: deadline - self._needs.needed_s(run, one) for name, one in models.items()}
            starts = [(start, one) for start, one in starts if start.at < last[one.device.model]]
        model = self._energy_policy.best_model(run, ((at.at, one.device) for at, one in starts))
        return [(start, one) for start, one in starts if model in ("", one.device.model)]

    def _best_cards(self, run: WaitingRun, places: list[_Place], start: Moment) -> list[DeviceView]:
        needs, devices = self._needs, [place.device for place in places]
        if run.demand.devices_taken(devices[0]) == 1:
            return [devices[needs.preferred(run, devices)]]
        sets = []
        for place in places:
            free = (needs.devices[one] for one in place.among if self._free_at(one) <= start)
            sets.append(
                needs.best_set(run, [one for one in free if one.model == place.device.model])
            )
        return sets[needs.preferred(run, devices, list(map(closeness, sets)))]

    def _heaps(self, run: WaitingRun, affinity: Affinity) -> list[list[_Entry]]:
        """Heaps of the places open to it that differ only in when they are free."""
        if run.request.held:
            return []
        cards = self._cards.get((run.request.id, run.interleave_group), ())
        user, options = self._needs.as_user(run.request), self._needs.options(run, affinity)
        if (key := (id(options), user, cards)) not in self._open:  # `Needs` keeps that list alive
            self._open[key] = self._sorted_out(run, [option.device for option in options], cards)
        return self._open[key]

    def _sorted_out(
        self, run: WaitingRun, devices: list[DeviceView], cards: tuple[str, ...]
    ) -> list[list[_Entry]]:
        needs, sorts = self._needs, defaultdict(list)
        devices = [one for one in devices if not (one.blocked or needs.closed_to(run, one))]
        devices = [one for one in devices if one.id in cards] or devices
        count = run.demand.devices_taken(devices[0]) if devices else 1
        groups = twins(devices, count) if count > 1 else [[one] for one in devices]
        for at, (one, *others) in enumerate(groups):
            place = _Place(one, (one.id, *(other.id for other in others)), count)
            if needs.takes_host(run, one):
                place = _Place(one, lease := needs.lease(run, one), len(lease))
            sort = (
                one.model,
                needs.price(run, one),
                needs.cards_beside(run, one),
                one.failed_acceptance,
            )
            sorts[sort].append((self._now, one.used_s, at, place))
        return [sorted(entries) for entries in sorts.values()]

    def _first_free(self, heap: list[_Entry]) -> _Entry:
        """An entry's moment may be out of date, but only ever too early."""
        while True:
            noted, used_s, at, place = heap[0]
            free = sorted(map(self._free_at, place.among))[place.needed - 1]
            if free <= noted:
                return heap[0]
            heapq.heapreplace(heap, (free, used_s, at, place))

    def _free_at(self, device_id: str) -> Moment:
        return self._made.free_at.get(device_id, self._now)

    def _gap_for(
        self, run: WaitingRun, affinity: Affinity, earliest: Moment
    ) -> list[tuple[Moment, _Place]]:
        """The first wait of a large run that this one is sure to be out of in time, if any."""
        if not self._gaps or run.demand.cards > 1 or run.interleave_group is not None:
            return []
        needs, options = self._needs, self._needs.options(run, affinity)
        if needs.takes_host(run, options[0].device):
            return []
        if id(options) not in self._allowed:
            allowed = (o.device for o in options if not o.device.blocked)
            self._allowed[id(options)] = {device.id: device for device in allowed}
        longest_s: dict[str, float] = {}
        found = []
        for device_id, (since, until) in self._gaps.items():
            if device := self._allowed[id(options)].get(device_id):
                if device.model not in longest_s:
                    length_s = self._slot(run, [device], self._now).end.at - self._now.at
                    longest_s[device.model] = max(length_s, needs.trial_limit_s(run, device))
                start = max(since, earliest)
                if ends_within(longest_s[device.model], until.at - start.at):
                    found.append((start, _Place(device, (device.id,), 1)))
        is_open = (one for one in found if not needs.closed_to(run, one[1].device))
        return heapq.nsmallest(1, is_open, key=itemgetter(0))

    def _slot(self, run: WaitingRun, cards: list[DeviceView], start: Moment) -> Slot:
        needs, device = self._needs, cards[0]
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
        lease = needs.allocation(run, *cards).lease
        cost = needs.price_of(run, lease) * (end.at - start.at) / HOUR
        energy_j = self._energy_policy.expected_j(run, device, start.at)
        return Slot(lease, start, end, cost, known, energy_j)

    def _book(self, slot: Slot) -> None:
        for device_id in slot.lease:
            free = self._free_at(device_id)
            if slot.start < free:  # it fills a gap
                self._gaps[device_id] = slot.end, self._gaps[device_id][1]
                continue
            self._made.free_at[device_id] = slot.end
            if len(slot.lease) > 1 and free.at < slot.start.at and len(self._gaps) < _MOST_GAPS:
                self._gaps.setdefault(device_id, (free, slot.start))

    def _uncapped_at(self, run: WaitingRun, device: DeviceView) -> Moment:
        at = self._now
        lease = self._needs.lease(run, device)
        for cap, count in self._needs.caps(run.request, lease, run.demand.cards).items():
            ends = self._ends.get(cap, [])
            if (must_end := len(ends) + min(count - cap.capacity, 0)) > 0:
                at = max(at, heapq.nsmallest(must_end, ends)[-1])
        return at

    def _count(self, request: RequestView, lease: tuple[str, ...], cards: int, end: Moment) -> None:
        for cap, count in self._needs.caps(request, lease, cards).items():
            ends = self._ends.setdefault(cap, [])
            for _ in range(count):
                heapq.heappush(ends, end)
                if len(ends) > cap.capacity:
                    heapq.heappop(ends)
