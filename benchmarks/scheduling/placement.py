"""Whether one run can start now, where, and if not, why."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from benchmarks.reasons import Reason
from benchmarks.scheduling.budget import Budgets, enough_for
from benchmarks.scheduling.demand import Option
from benchmarks.scheduling.energy_policy import ENERGY_AWARE, EnergyPolicy
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.scheduling.interleaving import waiting_for_partners
from benchmarks.scheduling.needs import Needs, usable_memory
from benchmarks.scheduling.snapshot import (
    Affinity,
    Decision,
    Fail,
    GiveUp,
    Prepare,
    RequestView,
    Snapshot,
    Start,
    Wait,
    WaitingRun,
)
from benchmarks.wording import duration, money, money_at_least

_BUSY = "Waiting for a GPU to come free."
_WHOLE_HOST = "Waiting for its host to come free: it needs the host to itself."
_HOST_MEMORY = "Waiting for other runs to leave enough of the host's memory."
_KEPT = "Its host is kept for a run ahead of it, which needs more than is free there."
_NO_INSTALL = "Its stack could not be installed on {host}."
_TURNS = "It takes turns on one card with other runs of its request, and one of those is next."
_REASONS_SHOWN = 3


@dataclass(frozen=True)
class Claim:
    """Keeps later runs off a host, or a stream of small ones would keep this one out for ever."""

    option: Option
    why: str


class Board:
    """The fleet in the course of a pass. What is free only ever shrinks."""

    def __init__(self, snapshot: Snapshot, needs: Needs) -> None:
        self._snapshot, self._needs = snapshot, needs
        self.budgets = Budgets(snapshot, needs)
        self._energy_policy = EnergyPolicy(snapshot, needs)
        self._leased: set[str] = set()
        self._free_at: dict[str, float] = {}
        self._kept_hosts: set[int] = set()
        self._memory_bytes: Counter[int] = Counter()
        self._of_user: Counter[int] = Counter()
        self._of_queue: Counter[tuple[str, str]] = Counter()
        self._affinities: dict[int, Affinity] = {}
        self._busy_for_s: dict[int, float] = defaultdict(float)  # by host
        for trial in snapshot.running:
            host = needs.devices[trial.lease[0]].host_id
            self._busy_for_s[host] = max(self._busy_for_s[host], trial.left_s)
            self._free_at.update(dict.fromkeys(trial.lease, snapshot.now + trial.left_s))
            self._occupy(None if trial.ended else trial.request, trial.lease, trial.memory_bytes)
        alike = {(run.request.id, run.demand): run for run in snapshot.waiting}.values()
        self._own_installs = {
            (run.request.id, host) for run in alike for host in self._installs_for(run)
        }
        self._installing = {key.host_id for key, one in snapshot.installs.items() if one.under_way}
        self._behind = waiting_for_partners(snapshot)
        self._refusals: dict[Hashable, Decision] = {}
        self._bars: dict[Hashable, tuple[list[Option], list[str]]] = {}
        self._apart = self._requests_apart(alike)

    @property
    def has_room(self) -> bool:
        return not self._leased.issuperset(self._needs.devices)

    def judge(self, run: WaitingRun) -> Decision | Claim:
        """Decides about one run. A refusal is remembered for the next run of the same kind."""
        kind = self._kind(run)
        verdict = self._refusals.get(kind) or self._judge(run, kind)
        if isinstance(verdict, Start | Claim):
            return Wait(_TURNS) if run.id in self._behind else verdict
        self._refusals[kind] = verdict
        return Wait(_TURNS) if run.id in self._behind and isinstance(verdict, Wait) else verdict

    def _kind(self, run: WaitingRun) -> Hashable:
        """Equal for runs that the same devices are open to, and that wait for the same."""
        request = run.request
        whose = request.id if request.id in self._apart else self._needs.as_user(request.user_id)
        kind = (run.demand, request.queue, self._affinity(run), run.measured, _wants_quiet(run))
        if request.id not in self._apart:
            return kind, whose
        own: Hashable = (whose, None)
        if self._snapshot.queues[request.queue].policy == ENERGY_AWARE:
            own = (own, run.iterations, id(run.points), *run.pasts[0].items())
        if request.deadline is not None or request.id in self._snapshot.budgets:
            own = (own, run.wall_s, run.next_wall_s, run.trials_to_result, *run.pasts[0].items())
        return kind, own

    def _requests_apart(self, runs: Iterable[WaitingRun]) -> set[int]:
        """Those with terms or troubles of their own."""
        snapshot = self._snapshot
        failed_at = max((one.failed_at or 0 for one in snapshot.installs.values()), default=0)
        return {request_id for request_id, _ in self._own_installs} | {
            request.id
            for request in (run.request for run in runs)
            if request.held
            or request.deadline is not None
            or request.id in snapshot.budgets
            or snapshot.queues[request.queue].policy == ENERGY_AWARE
            or failed_at >= request.submitted_at
        }

    def _judge(self, run: WaitingRun, kind: Hashable) -> Decision | Claim:
        possible = self._needs.options(run, self._affinity(run))
        if failure := self._hopeless(run, possible):
            return failure
        if run.request.held:
            return Wait("An administrator has put its request on hold.")
        if not possible:
            return Wait(_nowhere(run))
        if kind not in self._bars or run.request.id in self._apart:  # a budget shrinks
            bars = [(option, self._bar(run, option)) for option in possible]
            reasons = dict.fromkeys(why for _, why in bars if why)
            self._bars[kind] = [option for option, why in bars if not why], list(reasons)
        eligible, barred = self._bars[kind]
        if eligible:
            return self._place_for_least_energy(run, eligible, barred)
        usable = [option for option in possible if option.device.usable]
        if usable and all(self._install_failed(option, run) for option in usable):
            return GiveUp(usable[0].install)
        return _wait(barred)

    def commit(self, run: WaitingRun, decision: Start | Claim) -> None:
        if isinstance(decision, Claim):
            self._kept_hosts.add(decision.option.device.host_id)
            return
        request = run.request
        self._occupy(request, decision.allocation.lease, decision.limits.memory_bytes)
        length_s = decision.expected_s or decision.limits.wall_s
        self._free_at.update(
            dict.fromkeys(decision.allocation.lease, self._snapshot.now + length_s)
        )
        self.budgets.start(run, decision)
        self._affinities[request.id] = self._affinity(run).after(run.demand, decision.option.device)

    def _affinity(self, run: WaitingRun) -> Affinity:
        return self._affinities.get(run.request.id, run.request.affinity)

    def _hopeless(self, run: WaitingRun, possible: list[Option]) -> Fail | None:
        if run.request.deadline is not None:
            left_s, needed_s = (
                run.request.deadline - self._snapshot.now,
                self._needs.least_needed_s(run),
            )
            if left_s <= 0:
                return Fail(Reason.DEADLINE, "It was still waiting when the deadline passed.")
            if left_s < needed_s:
                detail = f"It needs {duration(needed_s)}, and only {duration(left_s)} were left."
                return Fail(Reason.DEADLINE, detail)
        fleet = self._snapshot.fleet
        if run.measured and not (
            run.demand.stacks[0] in fleet.stacks and run.demand.devices(fleet)
        ):
            return Fail(Reason.PLATFORM_ERROR, "Its stack or its device has been disabled.")
        if run.request.id in self._snapshot.budgets and possible:
            least = min(self._needs.needed_money(run, option.device) for option in possible)
            if not self.budgets.could_ever_pay(run, least):
                left = money(max(self._snapshot.budgets[run.request.id], 0))
                return Fail(
                    Reason.BUDGET,
                    f"It needs at least {money_at_least(least)}, and {left} was left.",
                )
        return None

    def _bar(self, run: WaitingRun, option: Option) -> str | None:
        """Why it would not go there even if the device were free."""
        device, deadline = option.device, run.request.deadline
        if why := self._needs.closed_to(run, device):
            return why
        if self._install_failed(option, run):
            return _NO_INSTALL.format(host=device.host)
        if (
            deadline is not None
            and self._snapshot.now + self._needs.needed_s(run, device) > deadline
        ):
            return f"The {device.model} is too slow for its deadline."
        if run.request.id in self._snapshot.budgets:
            needed = self._needs.needed_money(run, device)
            if not self.budgets.could_ever_pay(run, needed):
                return f"The {device.model} is too dear for its budget."
            if not self.budgets.can_pay(run, needed):
                return "The rest of its budget is set aside for its request's running trials."
        return self._disturbed_by_install(run, option) if self._ready(option) else None

    def _disturbed_by_install(self, run: WaitingRun, option: Option) -> str | None:
        """Why the run should wait for an install, which can cost a CPU run most of its speed. Only
        runs that want quiet wait for the installs of other requests."""
        device = option.device
        if device.pool:
            return None
        own_install = (run.request.id, device.host_id) in self._own_installs
        if own_install and (device.kind == "cpu" or _wants_quiet(run)):
            return "Waiting for its request's other stacks: installing them would slow this run."
        if _wants_quiet(run) and device.host_id in self._installing:
            return f"Waiting for {device.host} to finish an install, which would disturb this run."
        return None

    def _place_for_least_energy(
        self, run: WaitingRun, eligible: list[Option], barred: list[str]
    ) -> Decision | Claim:
        idle = (option.device for option in eligible if not option.device.blocked)
        free_at = ((self._free_at.get(device.id, self._snapshot.now), device) for device in idle)
        if model := self._energy_policy.best_model(run, free_at):
            eligible = [option for option in eligible if option.device.model == model]
            barred = [f"It waits for the {model}, which is expected to use the least energy."]
        return self._place(run, eligible, barred)

    def _place(
        self, run: WaitingRun, eligible: list[Option], barred: list[str]
    ) -> Decision | Claim:
        ready = [(o, self._occupied(run, o.device)) for o in eligible if self._ready(o)]
        if not ready:
            free = (option for option in eligible if not self._occupied(run, option.device))
            return Prepare(next(free, eligible[0]).install)
        if why := self._capped(run, eligible[0].device):
            return Wait(why)
        if startable := [option for option, why in ready if not why]:
            best = self._needs.preferred(run, [option.device for option in startable])
            return self._start(run, startable[best])
        for option in eligible:
            if not self._ready(option) and not self._occupied(run, option.device):
                return Prepare(option.install)
        if claims := [
            Claim(o, why) for o, why in ready if why and why in (_WHOLE_HOST, _HOST_MEMORY)
        ]:
            return min(claims, key=lambda claim: self._busy_for_s[claim.option.device.host_id])
        return _wait([*(why for _, why in ready if why), *barred, *self._tied(run, eligible)])

    def _tied(self, run: WaitingRun, eligible: list[Option]) -> Iterator[str]:
        affinity, device = self._affinity(run), eligible[0].device
        if run.demand.shares_model and len(run.demand.models) > 1 and affinity.model:
            yield f"Its request keeps to one GPU model, the {device.model}."
        if len(self._needs.options(run, affinity)) < len(
            self._needs.options(run, Affinity(affinity.model))
        ):
            yield f"Its request keeps to one host, {device.host}."

    def _occupied(self, run: WaitingRun, device: DeviceView) -> str | None:
        if device.pool:
            return (
                f"The pool {device.pool} has as many jobs as it may."
                if device.id in self._leased
                else None
            )
        whole_host = self._needs.takes_host(run, device)
        if device.id in self._leased and not whole_host:
            return _BUSY
        if device.host_id in self._kept_hosts:
            return _KEPT
        others = self._needs.hosts[device.host_id] if run.demand.exclusive else ()
        for one in (device, *others):
            if hindrance := one.blocked or (one.cooling if one is device else ""):
                return f"Waiting for {one.label} to be idle: {hindrance}."
        if not self._leased.isdisjoint(self._needs.lease(run, device)):
            return _WHOLE_HOST
        in_use, room = self._memory_bytes[device.host_id], usable_memory(device.host_memory_bytes)
        if in_use and in_use + self._needs.limits(run, device).memory_bytes > room:
            return _HOST_MEMORY
        return None

    def _capped(self, run: WaitingRun, device: DeviceView) -> str | None:
        user, queue = run.request.user_id, self._snapshot.queues[run.request.queue]
        if self._of_user[user] >= (most := self._snapshot.max_running.get(user, math.inf)):
            return f"Its owner may have {most} running at a time."
        for kind, count in self._needs.counted(self._needs.lease(run, device)).items():
            held, slots = self._of_queue[queue.name, kind], self._needs.queue_slots(queue, kind)
            if slots and held and held + count > slots:
                return f"The {queue.name} queue is using its whole share of the fleet."
        return None

    def _start(self, run: WaitingRun, option: Option) -> Start:
        needs, device = self._needs, option.device
        limits, price = needs.limits(run, device), needs.price(run, device)
        longest_s = min(limits.wall_s, (run.request.deadline or math.inf) - self._snapshot.now)
        least, most = needs.needed_money(run, device), enough_for(longest_s, price)
        reserved = self.budgets.reservation(run, device.id, least, most)
        chosen = self._energy_policy.choice(run, device, self._snapshot.now)
        expected_s = (chosen and chosen.trial_s) or needs.expected_s(run, device)
        return Start(
            option, needs.allocation(run, device), limits, expected_s, price, reserved, chosen
        )

    def _occupy(
        self, request: RequestView | None, lease: tuple[str, ...], memory_bytes: int
    ) -> None:
        device = self._needs.devices[lease[0]]
        self._leased.update(lease)
        self._memory_bytes[device.host_id] += memory_bytes
        if request:
            self._of_user[request.user_id] += 1
            counted = self._needs.counted(lease).items()
            self._of_queue.update({(request.queue, kind): count for kind, count in counted})

    def _installs_for(self, run: WaitingRun) -> set[int]:
        """The hosts that may have to install its stack, if it is ready on none."""
        possible = self._needs.options(run)
        if any(self._ready(option) and option.device.usable for option in possible):
            return set()
        return {
            option.device.host_id
            for option in possible
            if not (self._needs.closed_to(run, option.device) or self._install_failed(option, run))
        }

    def _ready(self, option: Option) -> bool:
        install = self._snapshot.installs.get(option.install)
        return install is not None and install.ready

    def _install_failed(self, option: Option, run: WaitingRun) -> bool:
        """A failure from before the run was submitted is worth another try."""
        install = self._snapshot.installs.get(option.install)
        return bool(install and install.failed_at and install.failed_at >= run.request.submitted_at)


def _wants_quiet(run: WaitingRun) -> bool:
    return run.demand.exclusive or run.replacing or run.interleave_group is not None


def _nowhere(run: WaitingRun) -> str:
    if run.demand.shares_model and (model := run.request.affinity.model):
        return f"Its request began on the {model} and keeps to it, but none can take it now."
    if run.demand.setting or run.demand.eco:
        return "Waiting for a card that can run it, on a host that may change its settings."
    docker = " and whose Docker answers" if run.demand.engine == "docker" else ""
    return f"Waiting for a device that can run it{docker}; its queue has none now."


def _wait(reasons: list[str]) -> Wait:
    """Gives the reasons for the idle cards first, since a busy card needs no explanation."""
    distinct = sorted(dict.fromkeys(reasons), key=lambda why: why == _BUSY)
    return Wait(" ".join(distinct[:_REASONS_SHOWN]))
