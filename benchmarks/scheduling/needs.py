"""What a run needs of a device: time, memory, money, and perhaps the rest of the host."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import replace

from benchmarks.analysis import intervals
from benchmarks.scheduling.demand import Option, options
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.snapshot import (
    Affinity,
    Allocation,
    Limits,
    QueueView,
    Snapshot,
    WaitingRun,
)

MAX_DOUBLINGS = 3
HOUR = 3600.0
CHEAPEST = "cost_aware"  # the policy that also chooses among devices
_USABLE_MEMORY = 0.9  # the rest of a host's is for the system and for Benchyard
# Limits from history are generous: one that is hit costs a whole trial.
_WALL_MARGIN, _LEAST_WALL_S = 4, 300.0
_MEMORY_MARGIN, _LEAST_MEMORY_BYTES = 2, 2**31
_LEAST_PAID_S = 1.0


def usable_memory(host_memory_bytes: int) -> int:
    return int(host_memory_bytes * _USABLE_MEMORY)


def most_memory(queue: QueueView, host_memory_bytes: int) -> int:
    return min(usable_memory(host_memory_bytes), queue.max_memory_bytes or host_memory_bytes)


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
        self.devices = {device.id: device for device in snapshot.fleet.devices}
        self.hosts: dict[int, list[DeviceView]] = defaultdict(list)
        for device in snapshot.fleet.devices:
            self.hosts[device.host_id].append(device)
        self._known_users = {one.reserved_for for one in self.devices.values()} | set(
            snapshot.max_running
        )
        self._cards = Counter((d.host_id, d.model) for d in self.devices.values() if d.enabled)
        self._kinds = Counter(device.kind for device in self.devices.values() if device.enabled)
        self._by_host: dict[int, dict[str, dict[str, list[Option]]]] = {}

    def as_user(self, user_id: int) -> int | None:
        """The user's id, or None for all without a cap or a reservation, who are treated alike."""
        return user_id if user_id in self._known_users else None

    def options(self, run: WaitingRun, affinity: Affinity | None = None) -> list[Option]:
        """Those that the run, its queue and its request's earlier runs allow."""
        affinity, demand = affinity or run.request.affinity, run.demand
        model = affinity.model if demand.shares_model else ""
        hosts = affinity.hosts if demand.shares_host else ()
        key = (
            demand,
            run.request.queue,
            model,
            hosts and (hosts, self.as_user(run.request.user_id)),
        )
        if key not in self._options:
            if hosts:
                self._options[key] = self._on_hosts(
                    run, self.options(run, Affinity(model)), dict(hosts)
                )
            else:
                allowed = self._snapshot.queues[run.request.queue].devices
                demand = replace(demand, models=(model,)) if model else demand
                self._options[key] = [
                    option
                    for option in options(demand, self._snapshot.fleet)
                    if not allowed or self._takes(run, option.device) <= allowed
                ]
        return self._options[key]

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
            is_open = any(not self.closed_to(run, option.device) for option in tied)
            kept += tied if is_open else [one for each in by_host.values() for one in each]
        return kept

    def closed_to(self, run: WaitingRun, device: DeviceView) -> str | None:
        """What keeps the run off the device for an unknown time."""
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
        return None

    def takes_host(self, run: WaitingRun, device: DeviceView) -> bool:
        """Whether the run leases its whole host. In a pool it never does: Slurm sees to that."""
        return not device.pool and (device.kind == "cpu" or run.demand.exclusive)

    def allocation(self, run: WaitingRun, device: DeviceView) -> Allocation:
        others = self.hosts[device.host_id] if self.takes_host(run, device) else []
        return Allocation((device.id,), tuple(one.id for one in others if one.id != device.id))

    def lease(self, run: WaitingRun, device: DeviceView) -> tuple[str, ...]:
        return self.allocation(run, device).lease

    def price(self, run: WaitingRun, device: DeviceView) -> float:
        """A run pays for all that it keeps from others."""
        if device.pool and device.kind == "gpu" and run.demand.exclusive:
            return device.price * device.node_gpus
        leased = (self.devices[held] for held in self.lease(run, device))
        return sum(one.price for one in leased if one.enabled)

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
        wall_s = self._wall(run, device)[0]
        measuring_s = wall_s * run.trials_left
        if run.trials_left and not run.repeats:
            measuring_s = wall_s * (intervals.AUTO_MOST - run.round)
        if run.trials_left and run.repeats == intervals.DEFAULT_REPEATS:
            for_an_interval_s = wall_s * (intervals.FEWEST_FOR_AN_INTERVAL - run.round)
            measuring_s = min(
                measuring_s, max(for_an_interval_s, intervals.DEFAULT_SECONDS + wall_s)
            )
        return measuring_s + wall_s * (len(run.pasts) - run.trials_left)

    def needed_money(self, run: WaitingRun, device: DeviceView) -> float:
        return self.price(run, device) * (self.needed_s(run, device) or _LEAST_PAID_S) / HOUR

    def limits(self, run: WaitingRun, device: DeviceView) -> Limits:
        return Limits(*self._wall(run, device), *self._memory(run, device))

    def preferred(self, run: WaitingRun, devices: list[DeviceView]) -> int:
        """The index of the cheapest where the policy cares, and then of the least used."""
        costs = [0.0] * len(devices)
        if self._snapshot.queues[run.request.queue].policy == CHEAPEST:
            lengths = [self.expected_s(run, device) or 0.0 for device in devices]
            lengths = lengths if all(lengths) else [1.0] * len(devices)
            costs = [
                self.price(run, d) * length for d, length in zip(devices, lengths, strict=True)
            ]
        ranks = [
            (self.too_much_for(run, device), cost, -self.cards_beside(run, device), device.used_s)
            for device, cost in zip(devices, costs, strict=True)
        ]
        return ranks.index(min(ranks))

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
            total_s = sum(self.expected_s(one, device) or 0 for one in runs)
            cards = beside or len(self.options(run, Affinity(device.model)))
            too_dear = self.price(run, device) * total_s / HOUR > budget
            self._overloaded[key] = too_dear or total_s / cards > left_s
        return self._overloaded[key]

    def counted(self, lease: tuple[str, ...]) -> Counter[str]:
        """What a lease counts for in its queue's share, by kind."""
        own, *others = (self.devices[held] for held in lease)
        return Counter([own.kind, *("gpu" for one in others if one.kind == "gpu" and one.enabled)])

    def queue_slots(self, queue: QueueView, kind: str) -> int | None:
        """How many devices of a kind it may hold at once."""
        if queue.share >= 1:
            return None
        return max(math.floor(queue.share * self._kinds[kind] + 1e-9), 1)

    def _takes(self, run: WaitingRun, device: DeviceView) -> set[str]:
        """The devices that its queue must be allowed. To allow a CPU is to allow its host."""
        alone = self.hosts[device.host_id] if run.demand.exclusive and device.kind == "gpu" else []
        return {device.id, *(one.id for one in alone if one.kind == "gpu" and one.enabled)}

    def _wall(self, run: WaitingRun, device: DeviceView) -> tuple[float, str]:
        queue, past = self._snapshot.queues[run.request.queue], run.pasts[0].get(device.model)
        if run.wall_s:
            return run.wall_s, "request"
        if run.next_wall_s:
            wall_s, source = run.next_wall_s, "doubled"
        elif past:
            wall_s, source = math.ceil(max(_WALL_MARGIN * past.longest_s, _LEAST_WALL_S)), "history"
        else:
            wall_s, source = queue.default_wall_s + run.soak_s, "queue"
        return min(wall_s, queue.max_wall_s or math.inf), source

    def _memory(self, run: WaitingRun, device: DeviceView) -> tuple[int, str]:
        queue, past = self._snapshot.queues[run.request.queue], run.pasts[0].get(device.model)
        if run.demand.memory_bytes:
            return run.demand.memory_bytes, "request"
        if run.next_memory_bytes:
            size, source = run.next_memory_bytes, "doubled"
        elif past and past.peak_memory_bytes and not run.searches:  # or it would bound the batch
            size = max(_MEMORY_MARGIN * past.peak_memory_bytes, _LEAST_MEMORY_BYTES)
            share = self._share(run, device)
            # The margin alone must not take a neighbour's memory, and leave its card idle.
            size, source = min(size, max(share, past.peak_memory_bytes * 5 // 4)), "history"
        elif queue.default_memory_bytes:
            size, source = queue.default_memory_bytes, "queue"
        else:
            size, source = self._share(run, device), "host"
        return min(size, most_memory(queue, device.host_memory_bytes)), source

    def _share(self, run: WaitingRun, device: DeviceView) -> int:
        cards = (one.kind == "gpu" and one.enabled for one in self.hosts[device.host_id])
        alone = run.demand.exclusive or device.kind == "cpu"
        sharers = 1 if alone else device.node_gpus or sum(cards)
        return usable_memory(device.host_memory_bytes) // sharers
