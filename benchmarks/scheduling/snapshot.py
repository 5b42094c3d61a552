"""All that the scheduler knows at one moment, and what it can decide. Times are Unix seconds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.reasons import Reason
from benchmarks.scheduling.demand import CheckoutKey, CopyKey, Demand, InstallKey, Option
from benchmarks.scheduling.eco import Choice, Point
from benchmarks.scheduling.fleet import DeviceView, Fleet


@dataclass(frozen=True)
class QueueView:
    name: str
    policy: str
    default_wall_s: float
    max_wall_s: float | None = None
    default_memory_bytes: int | None = None  # without one, the host's share for each device
    max_memory_bytes: int | None = None
    devices: frozenset[str] = frozenset()  # empty is all
    share: float = 1.0


@dataclass(frozen=True)
class Past:
    """What the latest like trials took on one device model."""

    usual_s: float
    longest_s: float
    peak_memory_bytes: int | None = None
    energy_j: float | None = None


class Affinity(NamedTuple):
    """Where a request's first runs went, and so the others must."""

    model: str = ""  # what "any" became
    hosts: tuple[tuple[str, str], ...] = ()  # for each `gpu_model`

    def after(self, demand: Demand, device: DeviceView) -> "Affinity":
        hosts = dict(self.hosts) | ({device.gpu_model: device.host} if demand.shares_host else {})
        return Affinity(device.model if demand.shares_model else self.model, tuple(hosts.items()))


@dataclass(frozen=True)
class RequestView:
    id: int
    user_id: int
    queue: str
    submitted_at: float
    deadline: float | None = None
    affinity: Affinity = field(default_factory=Affinity)
    held: bool = False
    for_acceptance: bool = False
    promoted_at: float | None = None
    last_start: float = 0.0
    team_id: int | None = None


@dataclass(frozen=True)
class TeamView:
    share: int = 1
    used_s: float = 0.0  # recently
    # Of this month's budgets, less ended trials. None is no limit.
    money_left: float | None = None
    gpu_s_left: float | None = None


@dataclass(frozen=True)
class WaitingRun:
    id: int
    request: RequestView
    demand: Demand
    wall_s: float | None = None  # set by the user, as is the demand's memory
    soak_s: float = 0.0
    iterations: int | None = None
    choosing: bool = False  # `eco` has yet to choose its setting
    points: Mapping[str, Sequence[Point]] = field(default_factory=dict)  # by device model
    # For its next trial and each one after that, by device model.
    pasts: Sequence[Mapping[str, Past]] = ({},)
    trials_to_result: int = 1  # with its search and its repeats; 1 once it has a measurement
    repeats: int | None = 1  # as the run has it; see `DEFAULT_REPEATS`
    trials_left: int = 1  # the measurements among its `pasts`
    interleave_group: int | None = None  # its request's runs with this number take turns
    round: int = 0
    replacing: bool = False  # a trial that was disturbed
    searches: bool = False
    measured: bool = False  # only repeats or its profile are left
    # Set by an earlier trial of the same run.
    next_wall_s: float | None = None
    next_memory_bytes: int | None = None
    turn_came_at: float | None = None  # since then, devices have been kept for it

    def as_run(
        self,
        run_id: int,
        pasts: Sequence[Mapping[str, Past]],
        points: Mapping[str, Sequence[Point]],
    ) -> "WaitingRun":
        """Like `replace`, with which a pass over 10,000 waiting runs took 445 ms and not 365."""
        made = object.__new__(WaitingRun)
        vars(made).update(vars(self), id=run_id, pasts=pasts, points=points)
        return made


@dataclass(slots=True)  # not frozen, which takes thrice as long to make for each busy card
class RunningTrial:
    id: int
    run_id: int
    request: RequestView
    lease: tuple[str, ...]  # as `Allocation.lease`
    memory_bytes: int
    elapsed_s: float
    limit_s: float  # its wall time or deadline, from its start
    expected_s: float | None = None  # from its start
    price: float = 0.0  # an hour
    reserved: float | None = None  # of its request's budget
    ended: bool = False  # it only holds its devices, until its host has cleared them
    interleave_group: int | None = None
    cards: int = 1  # as its demand's

    @property
    def left_s(self) -> float:
        return max(min(self.expected_s or self.limit_s, self.limit_s) - self.elapsed_s, 0)


@dataclass(frozen=True)
class InstallView:
    ready: bool = False
    failed_at: float | None = None  # with neither, it is being built
    under_way: bool = False  # or about to be
    id: int = 0  # of an install's row


@dataclass(frozen=True)
class Snapshot:
    now: float
    fleet: Fleet
    queues: Mapping[str, QueueView]
    installs: Mapping[InstallKey, InstallView] = field(default_factory=dict)
    waiting: Sequence[WaitingRun] = ()  # oldest first
    running: Sequence[RunningTrial] = ()
    budgets: Mapping[int, float] = field(default_factory=dict)  # by request, less ended trials
    used_s: Mapping[int, float] = field(default_factory=dict)  # by user, recently
    max_running: Mapping[int, int] = field(default_factory=dict)  # by user
    teams: Mapping[int, TeamView] = field(default_factory=dict)  # those that have work
    # Of the models and data sets that waiting runs need.
    copies: Mapping[CopyKey, InstallView] = field(default_factory=dict)
    checkouts: Mapping[CheckoutKey, InstallView] = field(default_factory=dict)  # likewise
    # The last waiting run that was read of each cohort whose further runs, its tail, were not.
    before_tails: Collection[int] = ()
    currency: str = "USD"  # of all prices and budgets


@dataclass(frozen=True)
class Limits:
    wall_s: float
    wall_from: str  # "request", "doubled", "history" or "queue"
    memory_bytes: int
    memory_from: str  # one of those, or "host"


class Allocation(NamedTuple):
    """The devices that a trial holds, by id. All are on one host."""

    devices: tuple[str, ...]  # those that it runs on; the first one's worker runs it
    idle: tuple[str, ...] = ()  # those that it only keeps from others

    @property
    def lease(self) -> tuple[str, ...]:
        return self.devices + self.idle


@dataclass(frozen=True)
class Start:
    option: Option
    allocation: Allocation
    limits: Limits
    expected_s: float | None = None
    price: float = 0.0
    reserved: float | None = None
    eco: Choice | None = None


@dataclass(frozen=True)
class Prepare:
    install: InstallKey
    assets: tuple[str, ...] = ()  # that its host lacks
    commit: int = 0  # if that is not set up there


@dataclass(frozen=True)
class Wait:
    why: str


@dataclass(frozen=True)
class GiveUp:
    """Every host that could run it has failed to install its stack, to fetch an asset, or to set
    up its commit."""

    install: InstallKey
    asset: str = ""
    commit: int = 0


@dataclass(frozen=True)
class Fail:
    reason: Reason
    detail: str


Decision = Start | Prepare | Wait | GiveUp | Fail
