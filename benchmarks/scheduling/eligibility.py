"""Where a run could go if every device were free, and whether it can ever run at all."""

from collections.abc import Iterable

from benchmarks.reasons import Reason
from benchmarks.scheduling.budget import Budgets
from benchmarks.scheduling.demand import CheckoutKey, CopyKey, Option
from benchmarks.scheduling.energy_policy import ENERGY_AWARE
from benchmarks.scheduling.needs import Needs
from benchmarks.scheduling.snapshot import Fail, GiveUp, InstallView, Prepare, Snapshot, WaitingRun
from benchmarks.wording import duration, money, money_at_least

_NO_INSTALL = "Its stack could not be installed on {host}."
_NO_ASSET = "Its model or data set could not be fetched on {host}."
_NO_CHECKOUT = "Its commit could not be set up on {host}."
_ABSENT, _NOT_NEEDED = InstallView(), InstallView(ready=True)


class Eligibility:
    def __init__(self, snapshot: Snapshot, needs: Needs, budgets: Budgets) -> None:
        self._snapshot, self._needs, self._budgets = snapshot, needs, budgets
        attempts = (snapshot.installs, snapshot.copies, snapshot.checkouts)
        self._last_failure_at = max(
            (one.failed_at or 0 for each in attempts for one in each.values()), default=0
        )
        alike = {(run.request.id, run.demand): run for run in snapshot.waiting}.values()
        self._own_installs = {
            (run.request.id, host) for run in alike for host in self._installs_for(run)
        }
        self._installing = {key.host_id for key, one in snapshot.installs.items() if one.under_way}
        self._installing |= {key.host_id for key, one in snapshot.copies.items() if one.under_way}
        self._installing |= {
            key.install.host_id for key, one in snapshot.checkouts.items() if one.under_way
        }
        self.apart = self._requests_apart(alike)

    def hopeless(self, run: WaitingRun, possible: list[Option]) -> Fail | None:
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
            if not self._budgets.could_ever_pay(run, least):
                currency = self._snapshot.currency
                left = money(max(self._snapshot.budgets[run.request.id], 0), currency)
                return Fail(
                    Reason.BUDGET,
                    f"It needs at least {money_at_least(least, currency)}, and {left} was left.",
                )
        return None

    def bar(self, run: WaitingRun, option: Option) -> str | None:
        """Why it would not go there even if the device were free."""
        device, deadline = option.device, run.request.deadline
        if why := self._needs.closed_to(run, device):
            return why
        if failure := self.failure(option, run):
            why = _NO_ASSET if failure.asset else _NO_CHECKOUT if failure.commit else _NO_INSTALL
            return why.format(host=device.host)
        if (
            deadline is not None
            and self._snapshot.now + self._needs.needed_s(run, device) > deadline
        ):
            return f"The {device.model} is too slow for its deadline."
        if run.request.id in self._snapshot.budgets:
            needed = self._needs.needed_money(run, device)
            if not self._budgets.could_ever_pay(run, needed):
                return f"The {device.model} is too dear for its budget."
            if not self._budgets.can_pay(run, needed):
                return "The rest of its budget is set aside for its request's running trials."
        return self._disturbed_by_install(run, option) if self.ready(option, run) else None

    def _disturbed_by_install(self, run: WaitingRun, option: Option) -> str | None:
        """Why the run should wait for an install, which can cost a CPU run most of its speed. Only
        runs that want quiet wait for the installs of other requests."""
        device = option.device
        if device.pool:
            return None
        own_install = (run.request.id, device.host_id) in self._own_installs
        if own_install and (device.kind == "cpu" or wants_quiet(run)):
            others = "stacks and models" if run.demand.assets else "stacks"
            if run.demand.commit:
                return "Waiting for its request's other commits: their set-up would slow this run."
            return f"Waiting for its request's other {others}: installing them would slow this run."
        if wants_quiet(run) and device.host_id in self._installing:
            return f"Waiting for {device.host} to finish an install, which would disturb this run."
        return None

    def _requests_apart(self, runs: Iterable[WaitingRun]) -> set[int]:
        """Those with terms or troubles of their own."""
        snapshot = self._snapshot
        return {request_id for request_id, _ in self._own_installs} | {
            request.id
            for request in (run.request for run in runs)
            if request.held
            or request.for_acceptance
            or request.deadline is not None
            or request.id in snapshot.budgets
            or request.team_id in self._needs.team_budgets.teams
            or snapshot.queues[request.queue].policy == ENERGY_AWARE
            or self._last_failure_at >= request.submitted_at
        }

    def _installs_for(self, run: WaitingRun) -> set[int]:
        """The hosts that may have to be prepared for it, if none is ready."""
        possible = self._needs.options(run)
        if any(self.ready(option, run) and option.device.usable for option in possible):
            return set()
        return {
            option.device.host_id
            for option in possible
            if not (self._needs.closed_to(run, option.device) or self.failure(option, run))
        }

    def ready(self, option: Option, run: WaitingRun) -> bool:
        install = self._snapshot.installs.get(option.install, _ABSENT)
        if not (install.ready and (run.demand.assets or run.demand.commit)):
            return install.ready
        return self.preparation(option, run) == Prepare(option.install)

    def those_ready(self, some: list[Option], run: WaitingRun) -> list[Option]:
        one_of_each = {option.install: option for option in some}
        ready = {key for key, option in one_of_each.items() if self.ready(option, run)}
        return [option for option in some if option.install in ready]

    def preparation(self, option: Option, run: WaitingRun) -> Prepare:
        lacking = (key for key, copy in self._copies(option, run) if not copy.ready)
        commit = 0 if self._checkout(option, run).ready else run.demand.commit
        return Prepare(option.install, tuple(lacking), commit)

    def failure(self, option: Option, run: WaitingRun) -> GiveUp | None:
        """Of its install, a fetch or its set-up. One from before the run was submitted is worth
        another try."""
        if self._last_failure_at < run.request.submitted_at:
            return None
        install = self._snapshot.installs.get(option.install, _ABSENT)
        for asset, attempt in (("", install), *self._copies(option, run)):
            if attempt.failed_at and attempt.failed_at >= run.request.submitted_at:
                return GiveUp(option.install, asset)
        failed_at = self._checkout(option, run).failed_at
        if failed_at and failed_at >= run.request.submitted_at:
            return GiveUp(option.install, commit=run.demand.commit)
        return None

    def _checkout(self, option: Option, run: WaitingRun) -> InstallView:
        """In a pool, each job sets the commit up on its own node."""
        if option.device.pool or not run.demand.commit:
            return _NOT_NEEDED
        return self._snapshot.checkouts.get(CheckoutKey(run.demand.commit, option.install), _ABSENT)

    def _copies(self, option: Option, run: WaitingRun) -> list[tuple[str, InstallView]]:
        """A pool needs none: each job fetches what its node lacks."""
        keys, copies = () if option.device.pool else run.demand.assets, self._snapshot.copies
        return [(key, copies.get(CopyKey(key, option.device.host_id), _ABSENT)) for key in keys]


def wants_quiet(run: WaitingRun) -> bool:
    return run.demand.exclusive or run.replacing or run.interleave_group is not None


def nowhere(run: WaitingRun) -> str:
    if run.demand.shares_model and (model := run.request.affinity.model):
        return f"Its request began on the {model} and keeps to it, but none can take it now."
    if run.demand.setting or run.demand.eco:
        return "Waiting for a card that can run it, on a host that may change its settings."
    if run.demand.cards > 1:
        return (
            f"Waiting for a host with {run.demand.gpus} GPUs that can run it; its queue has none."
        )
    docker = " and whose Docker answers" if run.demand.engine == "docker" else ""
    return f"Waiting for a device that can run it{docker}; its queue has none now."
