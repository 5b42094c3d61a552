"""What a run needs of a device: time, memory, money, and perhaps the rest of the host."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from benchmarks.scheduling.card_sets import best_joined
from benchmarks.scheduling.demand import Demand, Option, complete, for_its_sweep, options
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.limits import longest_at, memory_limit, wall_limit
from benchmarks.scheduling.resources import QueueShare, UserCap, Uses
from benchmarks.scheduling.snapshot import (
    Affinity,
    Allocation,
    Limits,
    RequestView,
    Snapshot,
    WaitingRun,
)
from benchmarks.scheduling.team_budgets import TeamBudgets

HOUR = 3600.0
CHEAPEST = "cost_aware"  # the policy that also chooses among devices
_LEAST_PAID_S = 1.0


def _all_wall_s(run: WaitingRun) -> float:
    """The user's limit is for each trial. A search is taken to be short beside it.

    A run that is adding trials of its own accord goes by how long its earlier ones took.
    """
    if run.measured and not run.repeats and run.pasts[0]:
        return 0
    return (run.wall_s or 0) * max(run.trials_to_result - run.searches, 1)


class Needs:
    """The needs of the snapshot's runs. They do not change during a pass, so they are cached."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._options: dict[Hashable, list[Option]] = {}
        self._overloaded: dict[Hashable, bool] = {}
        self._twin_prices: dict[Hashable, list[float]] = {}
        self._sets: dict[Hashable, list[DeviceView]] = {}
        self.team_budgets = TeamBudgets(snapshot)  # these alone shrink, as trials start
        self.devices = {device.id: device for device in snapshot.fleet.devices}
        self.hosts: dict[int, list[DeviceView]] = defaultdict(list)
        for device in snapshot.fleet.devices:
            self.hosts[device.host_id].append(device)
        self._known_users = {one.reserved_for for one in self.devices.values()} | set(
            snapshot.max_running
        )
        self._cards = Counter((d.host_id, d.model) for d in self.devices.values() if d.enabled)
        self._kinds = Counter(device.kind for device in self.devices.values() if device.enabled)
        gpus = (one for one in self.devices.values() if one.enabled and one.kind == "gpu")
        self._host_gpus = Counter(one.host_id for one in gpus)
        self._by_host: dict[int, dict[str, dict[str, list[Option]]]] = {}

    def as_user(self, request: RequestView) -> Hashable:
        """None for all without a cap, a reservation or a team's budget, who are treated alike."""
        if request.team_id in self.team_budgets.teams:
            return request.user_id, request.team_id
        return request.user_id if request.user_id in self._known_users else None

    def options(self, run: WaitingRun, affinity: Affinity | None = None) -> list[Option]:
        """Those that the run, its queue and its request's earlier runs allow."""
        affinity, demand = affinity or run.request.affinity, run.demand
        model = affinity.model if demand.shares_model else ""
        hosts = affinity.hosts if demand.shares_host else ()
        key = (demand, run.request.queue, model, hosts and (hosts, self.as_user(run.request)))
        if key not in self._options:
            if hosts:
                self._options[key] = self._on_hosts(
                    run, self.options(run, Affinity(model)), dict(hosts)
                )
            else:
                allowed = self._snapshot.queues[run.request.queue].devices
                found = self._in_the_fleet(replace(demand, models=(model,)) if model else demand)
                if allowed:
                    found = [one for one in found if self._takes(run, one.device) <= allowed]
                self._options[key] = for_its_sweep(demand, complete(demand, found))
        return self._options[key]

    def _in_the_fleet(self, demand: Demand) -> list[Option]:
        """Returns a list of its own, because lists of options are told apart by their ids."""
        alone = replace(demand, shares_model=False, shares_host=False)
        if alone not in self._options:
            self._options[alone] = options(alone, self._snapshot.fleet)
        return list(self._options[alone])

    def _on_hosts(
        self, run: WaitingRun, found: list[Option], hosts: dict[str, str]
    ) -> list[Option]:
        """A request lets go of a host that is closed to it, or it could wait for ever."""
        if id(found) not in self._by_host:  # `_options` keeps each such list alive
            index = self._by_host[id(found)] = defaultdict(lambda: defaultdict(list))
            for option in found:
                index[option.device.gpu_model][option.device.host].append(option)
        kept = []
        for model, by_host in self._by_host[id(found)].items():
            tied = by_host.get(hosts.get(model, ""), [])
            is_open = complete(run.demand, [o for o in tied if not self.closed_to(run, o.device)])
            kept += tied if is_open else [one for each in by_host.values() for one in each]
        return kept

    def closed_to(self, run: WaitingRun, device: DeviceView) -> str | None:
        """What keeps the run off the device for an unknown time."""
        if device.under_acceptance and not run.request.for_acceptance:
            return f"Waiting for the acceptance of {device.host} to end."
        if device.quarantined:
            return f"Waiting for an administrator to release {device.label} from quarantine."
        if device.host_problem:
            return f"Waiting for {device.host} to be mended. {device.host_problem}"
        if not device.usable:
            return "Waiting for its device to come back online."
        if device.drained:
            whole = all(one.drained for one in self.hosts[device.host_id])
            return f"An administrator has drained {device.host if whole else device.label}."
        for held in (self.devices[one] for one in self.lease(run, device)):
            if held.reserved_for not in (None, run.request.user_id):
                return f"Another user has a reservation for {held.label}."
        return self.team_objection(run, device)

    def team_objection(self, run: WaitingRun, device: DeviceView) -> str | None:
        if run.request.team_id not in self.team_budgets.teams:
            return None
        return self.team_budgets.objection(run.request.team_id, device, self.price(run, device))

    def takes_host(self, run: WaitingRun, device: DeviceView) -> bool:
        """Whether the run leases its whole host. In a pool it never does: Slurm sees to that."""
        return not device.pool and (device.kind == "cpu" or run.demand.exclusive)

    def allocation(self, run: WaitingRun, *devices: DeviceView) -> Allocation:
        ids = tuple(device.id for device in devices)
        others = self.hosts[devices[0].host_id] if self.takes_host(run, devices[0]) else []
        return Allocation(ids, tuple(one.id for one in others if one.id not in ids))

    def lease(self, run: WaitingRun, device: DeviceView) -> tuple[str, ...]:
        """What it holds if it has this device, whichever further cards it has."""
        return self.allocation(run, device).lease if self.takes_host(run, device) else (device.id,)

    def best_set(
        self, run: WaitingRun, free: Sequence[DeviceView], cheap: bool = False
    ) -> list[DeviceView]:
        """The run's cards, in the order of its ranks, out of enough free twins."""
        if exact := run.demand.exact_devices:
            return [self.devices[one] for one in exact]
        count = run.demand.gpus
        passed = [card for card in free if not card.failed_acceptance]
        free = passed if len(passed) >= count and not cheap else free
        if cheap or self._snapshot.queues[run.request.queue].policy == CHEAPEST:
            free = sorted(free, key=lambda card: card.price)
            cheapest = [card for card in free if card.price == free[0].price]
            free = cheapest if len(cheapest) >= count else free[:count]
        if (key := (count, *(card.id for card in free))) not in self._sets:
            self._sets[key] = best_joined(free, count)
        return self._sets[key]

    def price_of(self, run: WaitingRun, lease: Iterable[str]) -> float:
        """A run pays for all that it keeps from others."""
        first, *others = (self.devices[held] for held in lease)
        if first.pool and first.kind == "gpu":
            return first.price * (first.node_gpus if run.demand.exclusive else run.demand.gpus)
        return sum(one.price for one in (first, *others) if one.enabled)

    def price(self, run: WaitingRun, device: DeviceView, dearest: bool = False) -> float:
        """With this device and, if it needs further cards, the cheapest or `dearest` of them."""
        own, count = self.price_of(run, self.lease(run, device)), run.demand.devices_taken(device)
        if count == 1 or run.demand.exclusive:
            return own
        if (key := (run.demand, run.request.queue, device.id)) not in self._twin_prices:
            allowed = (option.device for option in self.options(run, Affinity(device.model)))
            self._twin_prices[key] = sorted(
                one.price
                for one in allowed
                if (one.host_id, one.model) == (device.host_id, device.model) and one is not device
            )
        prices = self._twin_prices[key]
        return own + sum(prices[1 - count :] if dearest else prices[: count - 1])

    def expected_s(self, run: WaitingRun, device: DeviceView) -> float | None:
        """The length of its next trial. Where `eco` has yet to choose, at the fastest setting."""
        past = run.pasts[0].get(device.model)
        if run.choosing and not run.searches and (points := run.points.get(device.model)):
            return min(point.trial_s(run.iterations, run.soak_s) for point in points)
        if past is None or run.next_wall_s:  # history has just been proved wrong
            return None
        return min(past.usual_s, run.wall_s or math.inf)

    def needed_s(self, run: WaitingRun, device: DeviceView) -> float:
        """What deadlines and budgets are judged by. 0 where nothing is known."""
        later = (past.get(device.model) for past in run.pasts[1 : run.trials_to_result])
        next_s = self.expected_s(run, device) or 0.0
        later_s = sum(next_s if run.choosing else past.usual_s if past else 0 for past in later)
        return _all_wall_s(run) or next_s + later_s

    def least_needed_s(self, run: WaitingRun) -> float:
        return _all_wall_s(run) or min(
            (self.needed_s(run, o.device) for o in self.options(run)), default=0
        )

    def longest_s(self, run: WaitingRun, device: DeviceView) -> float:
        """The run's length if it takes all the trials that it may, each until its wall time."""
        return longest_at(run, self._wall(run, device)[0])

    def needed_money(self, run: WaitingRun, device: DeviceView) -> float:
        return self.price(run, device) * self.paid_s(run, device) / HOUR

    def paid_s(self, run: WaitingRun, device: DeviceView) -> float:
        """The time that its budget must cover before it may start."""
        return self.needed_s(run, device) or _LEAST_PAID_S

    def trial_limit_s(self, run: WaitingRun, device: DeviceView) -> float:
        """When its next trial would be stopped, were it to start now."""
        left_s = (run.request.deadline or math.inf) - self._snapshot.now
        return min(self._wall(run, device)[0], left_s)

    def memory_bytes(self, run: WaitingRun, device: DeviceView) -> int:
        return self._memory(run, device)[0]

    def limits(self, run: WaitingRun, device: DeviceView) -> Limits:
        return Limits(*self._wall(run, device), *self._memory(run, device))

    def preferred(
        self, run: WaitingRun, devices: list[DeviceView], closeness: Sequence[int] = ()
    ) -> int:
        """The index of one that has not failed its acceptance, of the cheapest where the policy
        cares, and then of the least used.

        For a run on several cards, each device is the first of a set with that `closeness`.
        """
        costs = [0.0] * len(devices)
        if self._snapshot.queues[run.request.queue].policy == CHEAPEST:
            lengths = [self.expected_s(run, device) or 0.0 for device in devices]
            lengths = lengths if all(lengths) else [1.0] * len(devices)
            costs = [
                self.price(run, d) * length for d, length in zip(devices, lengths, strict=True)
            ]
        ranks = [
            (self.too_much_for(run, d), d.failed_acceptance, cost, -joined, *self._merit(run, d))
            for d, cost, joined in zip(devices, costs, closeness or [0] * len(costs), strict=True)
        ]
        return ranks.index(min(ranks))

    def prefers_as_its_kind_does(self, run: WaitingRun) -> bool:
        """Whether `by_preference` holds for it: neither its history nor its request has a say."""
        request = run.request
        return (
            self._snapshot.queues[request.queue].policy != CHEAPEST
            and request.deadline is None
            and request.id not in self._snapshot.budgets
        )

    def by_preference(self, run: WaitingRun, some: list[Option]) -> list[Option]:
        """In the order in which `preferred` would choose single devices."""
        return sorted(some, key=lambda o: (o.device.failed_acceptance, self._merit(run, o.device)))

    def _merit(self, run: WaitingRun, device: DeviceView) -> tuple[int, float]:
        return -self.cards_beside(run, device), device.used_s

    def cards_beside(self, run: WaitingRun, device: DeviceView) -> int:
        """A sweep that keeps to one host is done soonest on the host with the most cards."""
        if not run.demand.shares_host:
            return 0
        return self._cards[device.host_id, device.model]

    def too_much_for(self, run: WaitingRun, device: DeviceView) -> bool:
        """The first run of an "any" request chooses the model for all, so all must fit on it."""
        request, beside = run.request, self.cards_beside(run, device)
        budget = self._snapshot.budgets.get(request.id, math.inf)
        left_s = (request.deadline or math.inf) - self._snapshot.now
        if request.affinity.model or not run.demand.shares_model or min(budget, left_s) == math.inf:
            return False
        if (key := (request.id, device.model, beside)) not in self._overloaded:
            runs = [one for one in self._snapshot.waiting if one.request.id == request.id]
            lengths = [(one, self.expected_s(one, device) or 0) for one in runs]
            cost = sum(self.price(one, device) * seconds for one, seconds in lengths) / HOUR
            total_s = sum(one.demand.devices_taken(device) * seconds for one, seconds in lengths)
            cards = beside or len(self.options(run, Affinity(device.model)))
            self._overloaded[key] = cost > budget or total_s / cards > left_s
        return self._overloaded[key]

    def caps(self, request: RequestView, lease: tuple[str, ...], cards: int) -> Uses:
        """What a trial counts for against its owner's cap and its queue's share, if they exist."""
        uses, queue = Uses(), self._snapshot.queues[request.queue]
        if most := self._snapshot.max_running.get(request.user_id):
            uses[UserCap(most, request.user_id)] = cards
        if queue.share < 1:
            for kind, count in self._counted(lease, cards).items():
                slots = max(math.floor(queue.share * self._kinds[kind] + 1e-9), 1)
                uses[QueueShare(slots, queue.name, kind)] = count
        return uses

    def _counted(self, lease: tuple[str, ...], cards: int) -> Counter[str]:
        """What a trial on so many cards counts for in its queue's share, by kind."""
        own, *others = (self.devices[held] for held in lease)
        held = Counter([own.kind, *("gpu" for one in others if one.kind == "gpu" and one.enabled)])
        return held | Counter({own.kind: cards})

    def _takes(self, run: WaitingRun, device: DeviceView) -> set[str]:
        """The devices that its queue must be allowed. To allow a CPU is to allow its host."""
        alone = self.hosts[device.host_id] if run.demand.exclusive and device.kind == "gpu" else []
        return {device.id, *(one.id for one in alone if one.kind == "gpu" and one.enabled)}

    def _wall(self, run: WaitingRun, device: DeviceView) -> tuple[float, str]:
        return wall_limit(run, device, self._snapshot.queues[run.request.queue])

    def _memory(self, run: WaitingRun, device: DeviceView) -> tuple[int, str]:
        queue = self._snapshot.queues[run.request.queue]
        return memory_limit(run, device, queue, self._host_gpus[device.host_id])
