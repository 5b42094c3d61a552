"""First come, first served: a pure function from a snapshot to decisions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from benchmarks.scheduling.demand import Demand, InstallKey, Option, options
from benchmarks.scheduling.fleet import DeviceView, Fleet


@dataclass(frozen=True)
class WaitingRun:
    id: int
    request_id: int
    submitted_at: datetime
    demand: Demand
    chosen_model: str = ""


@dataclass(frozen=True)
class InstallView:
    ready: bool = False
    failed_at: datetime | None = None  # with neither, it is being built


@dataclass(frozen=True)
class Snapshot:
    fleet: Fleet
    leased: frozenset[str]
    installs: Mapping[InstallKey, InstallView]
    waiting: Sequence[WaitingRun]  # oldest first


@dataclass(frozen=True)
class Start:
    option: Option
    lease: tuple[str, ...]


@dataclass(frozen=True)
class Prepare:
    install: InstallKey


@dataclass(frozen=True)
class Wait:
    why: str


@dataclass(frozen=True)
class GiveUp:
    """Every host that could run it has failed to install its stack."""

    install: InstallKey


Decision = Start | Prepare | Wait | GiveUp


def first_come_first_served(snapshot: Snapshot) -> dict[int, Decision]:
    decide = _Pass(snapshot).decide
    return {run.id: decide(run) for run in snapshot.waiting}


class _Pass:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._taken = set(snapshot.leased)
        self._options: dict[Demand, list[Option]] = {}
        self._chosen_models: dict[int, str] = {}
        self._host_devices: dict[int, list[str]] = defaultdict(list)
        for device in snapshot.fleet.devices:
            self._host_devices[device.host_id].append(device.id)
        self._own_installs = {
            (run.request_id, host) for run in snapshot.waiting for host in self._installs_for(run)
        }

    def decide(self, run: WaitingRun) -> Decision:
        possible = self._possible(run)
        if not possible:
            docker = " and whose Docker answers" if run.demand.engine == "docker" else ""
            return Wait(f"Waiting for a device that can run it{docker}; the fleet has none now.")
        usable = [option for option in possible if option.device.usable]
        if not usable:
            return Wait("Waiting for its device to come back online.")
        hopeful = [option for option in usable if not self._install_failed(option, run)]
        if not hopeful:
            return GiveUp(usable[0].install)
        if undisturbed := [option for option in hopeful if not self._disturbed(option, run)]:
            return self._place(run, undisturbed)
        return Wait("Waiting for its request's other stacks: installing them would slow this run.")

    def _place(self, run: WaitingRun, choices: list[Option]) -> Decision:
        ready = [option for option in choices if self._ready(option)]
        if option := next(filter(self._free, ready), None):
            lease = self._needs(option.device)
            self._taken.update(lease)
            if run.demand.shares_model:
                self._chosen_models[run.request_id] = option.device.model
            return Start(option, lease)
        if option := next(filter(self._free, choices), None if ready else choices[0]):
            return Prepare(option.install)
        if ready[0].device.kind == "cpu":
            # Held back from later runs, or a stream of GPU work would keep this one out for ever.
            self._taken.update(self._needs(ready[0].device))
            return Wait("Waiting for its host to come free: a CPU run has the host to itself.")
        return Wait("Waiting for a GPU to come free.")

    def _possible(self, run: WaitingRun) -> list[Option]:
        if run.demand not in self._options:
            self._options[run.demand] = options(run.demand, self._snapshot.fleet)
        model = self._chosen_models.get(run.request_id, run.chosen_model)
        if not (run.demand.shares_model and model):
            return self._options[run.demand]
        return [option for option in self._options[run.demand] if option.device.model == model]

    def _installs_for(self, run: WaitingRun) -> set[int]:
        """The hosts that may have to install its stack, if it is ready on none."""
        usable = [option for option in self._possible(run) if option.device.usable]
        if any(map(self._ready, usable)):
            return set()
        return {option.device.host_id for option in usable if not self._install_failed(option, run)}

    def _disturbed(self, option: Option, run: WaitingRun) -> bool:
        """An install can cost a CPU run most of its speed. Other requests do not wait for it."""
        own_install = (run.request_id, option.device.host_id) in self._own_installs
        return own_install and option.device.kind == "cpu" and self._ready(option)

    def _needs(self, device: DeviceView) -> tuple[str, ...]:
        return tuple(self._host_devices[device.host_id]) if device.kind == "cpu" else (device.id,)

    def _free(self, option: Option) -> bool:
        return self._taken.isdisjoint(self._needs(option.device))

    def _ready(self, option: Option) -> bool:
        install = self._snapshot.installs.get(option.install)
        return install is not None and install.ready

    def _install_failed(self, option: Option, run: WaitingRun) -> bool:
        """A failure from before the run was submitted is worth another try."""
        install = self._snapshot.installs.get(option.install)
        return bool(install and install.failed_at and install.failed_at >= run.submitted_at)
