"""Whether one run can start now, where, and if not, why."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, islice
from operator import attrgetter
from typing import NamedTuple

from benchmarks.scheduling.backfill import Claim, Claims, prospect
from benchmarks.scheduling.budget import Budgets, enough_for
from benchmarks.scheduling.card_sets import closeness, twins
from benchmarks.scheduling.demand import Option, complete
from benchmarks.scheduling.eligibility import Eligibility, nowhere, wants_quiet
from benchmarks.scheduling.energy_policy import ENERGY_AWARE, EnergyPolicy
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.interleaving import waiting_for_partners
from benchmarks.scheduling.needs import HOUR, Needs
from benchmarks.scheduling.occupancy import Hold, Occupancy
from benchmarks.scheduling.resources import UserCap
from benchmarks.scheduling.snapshot import (
    Affinity,
    Decision,
    Prepare,
    Snapshot,
    Start,
    Wait,
    WaitingRun,
)

_BUSY = "Waiting for a GPU to come free."
_WHOLE_HOST = "Waiting for its host to come free: it needs the host to itself."
_HOST_MEMORY = "Waiting for other runs to leave enough of the host's memory."
_TURNS = "It takes turns on one card with other runs of its request, and one of those is next."
_REASONS_SHOWN = 3

_Hindered = list[tuple[Option, str | None]]  # each with why the run cannot have it now


class _Choices(NamedTuple):
    """What is open to one kind of run."""

    eligible: list[Option]  # where it could go if every device were free
    barred: list[str]  # why it could not go elsewhere
    ready: list[Option]  # those that are prepared for it
    best_first: deque[Option]  # of those, the ones that may still be free


class Board:
    """The fleet in the course of a pass. What is free only ever shrinks."""

    def __init__(self, snapshot: Snapshot, needs: Needs) -> None:
        self._snapshot, self._needs = snapshot, needs
        self.budgets = Budgets(snapshot, needs)
        self.occupancy = Occupancy(snapshot, needs)
        self._claims = Claims(needs, self.occupancy)
        self._eligibility = Eligibility(snapshot, needs, self.budgets)
        self._energy_policy = EnergyPolicy(snapshot, needs)
        self._affinities: dict[int, Affinity] = {}
        self._behind = waiting_for_partners(snapshot)
        self._awaited: dict[str, set[str]] = defaultdict(set)  # busy devices, by queue
        self._refusals: dict[Hashable, Decision] = {}
        self._kept_waiting_as: dict[int, Hashable] = {}  # by run, its kind at that time
        self._bars: dict[Hashable, _Choices] = {}

    def judge(self, run: WaitingRun) -> Decision | Claim:
        """Decides about one run. A refusal is remembered for the next run of the same kind."""
        kind = self._kind(run)
        verdict = self._refusals.get(kind) or self._judge(run, kind)
        if isinstance(verdict, Start | Claim):
            return Wait(_TURNS) if run.id in self._behind else verdict
        self._refusals[kind] = verdict
        if isinstance(verdict, Wait | Prepare):
            self._kept_waiting_as[run.id] = kind
        return Wait(_TURNS) if run.id in self._behind and isinstance(verdict, Wait) else verdict

    def would_keep_waiting_all_like(self, run: WaitingRun) -> bool:
        """Whether the run has been told to wait, and any later run that differs only in its history
        would have been told the same."""
        return not self._claims.leave_gaps and self._kept_waiting_as.get(run.id) == self._kind(run)

    def commit(self, run: WaitingRun, decision: Start | Claim) -> None:
        if isinstance(decision, Claim):
            self._claims.add(decision)
            return
        device = decision.option.device
        uses, limit_s = self.occupancy.uses(run, device), self._needs.trial_limit_s(run, device)
        expected_s = min(decision.expected_s or limit_s, limit_s)
        self.occupancy.add(Hold(decision.allocation.lease, uses, expected_s, limit_s))
        self._claims.deduct(uses, limit_s)
        self.budgets.start(run, decision)
        gpus = run.demand.cards if device.kind == "gpu" else 0
        self._needs.team_budgets.charge(
            run.request.team_id, decision.expected_s or 0, decision.price, gpus
        )
        self._affinities[run.request.id] = self._affinity(run).after(run.demand, device)

    def _kind(self, run: WaitingRun) -> Hashable:
        """Equal for runs that the same devices are open to, and that wait for the same."""
        request, claims = run.request, (run.turn_came_at, self._claims.gaps_for(run))
        kind = (
            run.demand,
            request.queue,
            self._affinity(run),
            run.measured,
            wants_quiet(run),
            claims,
        )
        if request.id not in self._eligibility.apart:
            return kind, self._needs.as_user(request)
        own: Hashable = (request.id, None)
        if self._snapshot.queues[request.queue].policy == ENERGY_AWARE:
            own = (own, run.iterations, id(run.points), *run.pasts[0].items())
        if request.deadline is not None or request.id in self._snapshot.budgets:
            own = (own, run.wall_s, run.next_wall_s, run.trials_to_result, *run.pasts[0].items())
        return kind, own

    def _affinity(self, run: WaitingRun) -> Affinity:
        return self._affinities.get(run.request.id, run.request.affinity)

    def _judge(self, run: WaitingRun, kind: Hashable) -> Decision | Claim:
        eligibility, possible = self._eligibility, self._needs.options(run, self._affinity(run))
        if failure := eligibility.hopeless(run, possible):
            return failure
        if run.request.held:
            return Wait("An administrator has put its request on hold.")
        if not possible:
            return Wait(nowhere(run))
        if kind not in self._bars or run.request.id in eligibility.apart:  # a budget shrinks
            self._bars[kind] = self._sort_out(run, possible)
        found = self._bars[kind]
        if found.eligible:
            return self._place_for_least_energy(run, found)
        usable = [option for option in possible if option.device.usable]
        all_failed = usable and all(eligibility.failure(option, run) for option in usable)
        return (all_failed and eligibility.failure(usable[0], run)) or _wait(found.barred)

    def _sort_out(self, run: WaitingRun, possible: list[Option]) -> _Choices:
        """What holds for one device holds for its twins, but a reason names each by itself."""
        bar, unbarred, reasons = self._eligibility.bar, list[Option](), list[str | None]()
        for _, alike in groupby(possible, attrgetter("device.terms", "install")):
            same = list(alike)
            if bar(run, same[0]):
                reasons += (bar(run, option) for option in same)
            else:
                unbarred += same
        barred = list(dict.fromkeys(filter(None, reasons)))
        return self._choices(run, complete(run.demand, unbarred), barred)

    def _choices(self, run: WaitingRun, eligible: list[Option], barred: list[str]) -> _Choices:
        ready = self._eligibility.those_ready(eligible, run)
        unleased = [one for one in ready if one.device.id not in self.occupancy.leased]
        return _Choices(eligible, barred, ready, deque(self._needs.by_preference(run, unleased)))

    def _place_for_least_energy(self, run: WaitingRun, found: _Choices) -> Decision | Claim:
        if model := self._energy_policy.best_model(run, self._free_at(run, found.eligible)):
            eligible = [option for option in found.eligible if option.device.model == model]
            barred = [f"It waits for the {model}, which is expected to use the least energy."]
            found = self._choices(run, eligible, barred)
        return self._place(run, found)

    def _free_at(
        self, run: WaitingRun, eligible: list[Option]
    ) -> Iterator[tuple[float, DeviceView]]:
        """When each host should have enough cards of each model for the run."""
        count = run.demand.devices_taken(eligible[0].device)
        for cards in twins((one.device for one in eligible if not one.device.blocked), count):
            waits_s = sorted(self.occupancy.hold_on(card.id).expected_s for card in cards)
            yield self._snapshot.now + waits_s[count - 1], cards[0]

    def _place(self, run: WaitingRun, found: _Choices) -> Decision | Claim:
        is_ready, prepare = self._eligibility.ready, self._eligibility.preparation
        eligible, barred = found.eligible, found.barred
        if not found.ready:
            return prepare((self._free(run, eligible) or eligible)[0], run)
        if capped := self._capped(run, found.ready):
            return capped
        if startable := self._startable(run, found):
            return self._start(run, startable)
        unready = (one for one in eligible if not is_ready(one, run))
        if len(found.ready) < len(eligible) and (elsewhere := self._free(run, list(unready))):
            return prepare(elsewhere[0], run)
        if self._is_all_taken(run, found):
            self._awaited[run.request.queue].update([one.device.id for one in found.ready])
            return _wait([_BUSY, *barred, *self._tied(run, eligible)])
        ready = [(one, self._occupied(run, one.device)) for one in found.ready]
        if claim := self._claim(run, ready):
            return claim
        self._awaited[run.request.queue].update(o.device.id for o, why in ready if why == _BUSY)
        each_once = {why: option for option, why in ready if why}.items()
        hindrances = (_for_several(run, option.device, why) for why, option in each_once)
        return _wait([*hindrances, *barred, *self._tied(run, eligible)])

    def _is_all_taken(self, run: WaitingRun, found: _Choices) -> bool:
        """Whether it wants one card of the lab's own, and all are busy. That is how most wait."""
        is_plain = run.demand.pool == "" and run.demand.gpus == 1
        takes_host = self._needs.takes_host(run, found.ready[0].device)
        return is_plain and not (takes_host or found.best_first)

    def _startable(self, run: WaitingRun, found: _Choices) -> list[Option]:
        """The free options that it chooses from. Of single devices in a known order only the first
        is needed, so that a start does not cost more on a larger fleet."""
        is_single = run.demand.devices_taken(found.ready[0].device) == 1
        if not (is_single and self._needs.prefers_as_its_kind_does(run)):
            return self._free(run, found.ready)
        best_first = found.best_first
        while best_first and best_first[0].device.id in self.occupancy.leased:
            best_first.popleft()
        return list(islice((one for one in best_first if not self._occupied(run, one.device)), 1))

    def _free(self, run: WaitingRun, options: list[Option]) -> list[Option]:
        return complete(run.demand, [one for one in options if not self._occupied(run, one.device)])

    def _occupied(self, run: WaitingRun, device: DeviceView) -> str | None:
        needs, leased = self._needs, self.occupancy.leased
        if device.id in leased:
            if device.pool:
                return f"The pool {device.pool} has as many jobs as it may."
            if not needs.takes_host(run, device):
                return _BUSY
        if why := self._claims.objection(run, device):
            return why
        if device.pool:
            return None
        for one in self._must_be_idle(run, device):
            if hindrance := one.blocked or (one.cooling if one is device else ""):
                return f"Waiting for {one.label} to be idle: {hindrance}."
        if any(one in leased for one in needs.lease(run, device)):
            return _WHOLE_HOST
        return _HOST_MEMORY if self.occupancy.lacks_memory(run, device) else None

    def _must_be_idle(self, run: WaitingRun, device: DeviceView) -> list[DeviceView]:
        return [device, *self._needs.hosts[device.host_id]] if run.demand.exclusive else [device]

    def _capped(self, run: WaitingRun, ready: list[Option]) -> Wait | Claim | None:
        """A run that counts as several claims its part, or single ones would always take it."""
        option = ready[0]
        lease = self._needs.lease(run, option.device)
        caps = self._needs.caps(run.request, lease, run.demand.cards)
        if not (why := self.occupancy.capped(caps)):
            return None
        never = any(isinstance(cap, UserCap) and caps[cap] > cap.capacity for cap in caps)
        if never or max(caps.values()) == 1 or self._claims.keep_any_of(caps):
            return Wait(why)
        has_turn = not self.occupancy.capped(dict.fromkeys(caps, 1)) and any(
            one.device.id not in self.occupancy.leased for one in ready
        )
        return Claim(option, why, frozenset(), caps, has_turn)

    def _claim(self, run: WaitingRun, ready: _Hindered) -> Claim | None:
        """For a run that needs more than one free device: more cards, the host, or its memory.

        While every card is busy there is nothing to keep. Its turn has come once a card is idle,
        and no run ahead of it in its queue waits for the others.
        """
        needs, occupancy, first = self._needs, self.occupancy, ready[0][0].device
        count = run.demand.devices_taken(first)
        is_large = count > 1 or needs.takes_host(run, first)
        open_to_it = {
            option.device.id: (option, why)
            for option, why in ready
            if (is_large or why == _HOST_MEMORY)
            and not any(one.blocked for one in self._must_be_idle(run, option.device))
            and not self._claims.objection(run, option.device, for_good=True)
        }
        groups = twins((option.device for option, _ in open_to_it.values()), count)
        prospects = [prospect(run, one, needs, occupancy) for one in groups]
        idle = (one for each in prospects for one in each.lease if self._is_idle_gpu(one))
        if not (prospects and (run.turn_came_at or any(idle))):
            return None
        best = min(prospects, key=lambda one: (one.at_most_s, one.expected_s))
        reasons = (open_to_it[one][1] for one in best.lease if one in open_to_it)
        why = _wait([_for_several(run, best.device, why) for why in reasons if why]).why
        option, uses = open_to_it[best.device.id][0], occupancy.uses(run, best.device)
        has_turn = self._awaited[run.request.queue].isdisjoint(best.lease)
        return Claim(option, why, frozenset(best.lease), uses, has_turn, best.expected_s)

    def _is_idle_gpu(self, device_id: str) -> bool:
        device = self._needs.devices[device_id]
        works = device.kind == "gpu" and device.enabled and device.usable and not device.drained
        return works and device_id not in self.occupancy.leased

    def _tied(self, run: WaitingRun, eligible: list[Option]) -> Iterator[str]:
        affinity, device = self._affinity(run), eligible[0].device
        if run.demand.shares_model and len(run.demand.models) > 1 and affinity.model:
            yield f"Its request keeps to one GPU model, the {device.model}."
        if len(self._needs.options(run, affinity)) < len(
            self._needs.options(run, Affinity(affinity.model))
        ):
            yield f"Its request keeps to one host, {device.host}."

    def _start(self, run: WaitingRun, startable: list[Option]) -> Start:
        needs, cards = self._needs, self._best_cards(run, [one.device for one in startable])
        device, allocation = cards[0], needs.allocation(run, *cards)
        option = next(one for one in startable if one.device is device)
        price = needs.price_of(run, allocation.lease)
        least = price * needs.paid_s(run, device) / HOUR
        most = enough_for(needs.trial_limit_s(run, device), price)
        reserved = self.budgets.reservation(run, allocation.devices, least, most)
        chosen = self._energy_policy.choice(run, device, self._snapshot.now)
        expected_s = (chosen and chosen.trial_s) or needs.expected_s(run, device)
        limits = needs.limits(run, device)
        return Start(option, allocation, limits, expected_s, price, reserved, chosen)

    def _best_cards(self, run: WaitingRun, free: list[DeviceView]) -> Sequence[DeviceView]:
        needs, count = self._needs, run.demand.devices_taken(free[0])
        if count == 1:
            return [free[needs.preferred(run, free)]]
        sets = [self._affordable_set(run, cards) for cards in twins(free, count)]
        firsts = [cards[0] for cards in sets]
        return sets[needs.preferred(run, firsts, list(map(closeness, sets)))]

    def _affordable_set(self, run: WaitingRun, free: list[DeviceView]) -> Sequence[DeviceView]:
        """Twins may differ in price, and the best joined may be more than the budget has."""
        needs = self._needs
        cards = needs.best_set(run, free)
        money = needs.price_of(run, [one.id for one in cards]) * needs.paid_s(run, cards[0]) / HOUR
        return cards if self.budgets.can_pay(run, money) else needs.best_set(run, free, cheap=True)


def _for_several(run: WaitingRun, device: DeviceView, why: str) -> str:
    count = run.demand.devices_taken(device)
    return f"Waiting for {count} GPUs to be free at once." if why == _BUSY and count > 1 else why


def _wait(reasons: list[str]) -> Wait:
    """Gives the reasons for the idle cards first, since a busy card needs no explanation."""
    distinct = sorted(dict.fromkeys(reasons), key=lambda why: why == _BUSY)
    return Wait(" ".join(distinct[:_REASONS_SHOWN]))
