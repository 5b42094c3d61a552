"""The ledger, added up by team, user and card."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from operator import attrgetter
from typing import NamedTuple, TypeVar

from django.db.models import Aggregate, Count, Q, QuerySet, Sum

from accounts.models import User
from benchmarks.answers.dashboard import CardUse, TeamUsage, Total, UserCardUse, UserUsage
from benchmarks.models import Device, Team
from benchmarks.models.money import SMALLEST
from benchmarks.models.prepared import Prepared
from benchmarks.models.usage import TRIAL_FAILED
from benchmarks.reports.usage.coverage import Coverage
from benchmarks.reports.usage.scopes import Scope

HOUR_S = 3600
_NO_TEAM, _DELETED_USERS = "No team", "Deleted users"

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Entry:
    """One user's trials for one team on one device."""

    team_id: int | None
    user_id: int | None
    device_id: str
    trials: int
    failed_trials: int
    trials_led: int  # with this as their first device, so that a sum counts each trial once
    trials_led_with_energy: int
    seconds: float
    paid: Decimal
    joules: float | None

    def plus(self, other: "Entry") -> "Entry":
        read = [one for one in (self.joules, other.joules) if one is not None]
        return replace(
            self,
            trials=self.trials + other.trials,
            failed_trials=self.failed_trials + other.failed_trials,
            trials_led=self.trials_led + other.trials_led,
            trials_led_with_energy=self.trials_led_with_energy + other.trials_led_with_energy,
            seconds=self.seconds + other.seconds,
            paid=self.paid + other.paid,
            joules=sum(read) if read else None,
        )


class Ledger:
    """The database adds up the rows of a scope once. Each table is a sum of those entries."""

    def __init__(self, scope: Scope, coverage: Coverage | None = None) -> None:
        self.entries = _entries(scope, coverage or scope.coverage())
        self.devices = {device.pk: device for device in every_device.instances()}
        self._teams = {team.pk: team for team in Team.objects.all()}
        self._emails = dict(User.objects.values_list("pk", "email"))

    def team_name(self, team_id: int | None) -> str:
        if team_id is None:
            return _NO_TEAM
        if (team := self._teams.get(team_id)) is None:  # a mistyped address may name any id
            return f"Team {team_id}"
        return f"{team.name} (dissolved)" if team.dissolved else team.name

    def user_name(self, user_id: int | None) -> str:
        return self._emails.get(user_id, _DELETED_USERS) if user_id else _DELETED_USERS

    def total(self) -> Total:
        return self._total(self.entries)

    def teams(self) -> list[TeamUsage]:
        """The dearest comes first."""
        found = [
            TeamUsage.read(self._total(entries), team=self.team_name(pk), team_id=pk)
            for pk, entries in self._by(attrgetter("team_id")).items()
        ]
        return sorted(found, key=lambda one: (-one.cost, -one.gpu_hours, one.team))

    def users(self) -> list[UserUsage]:
        """The one with the most GPU hours comes first."""
        found = [
            UserUsage.read(self._total(entries), user=self.user_name(pk), user_id=pk)
            for pk, entries in self._by(attrgetter("user_id")).items()
        ]
        return sorted(found, key=lambda one: (-one.gpu_hours, -one.cpu_hours, one.user))

    def cards(self) -> list[CardUse]:
        used = self._by(attrgetter("device_id"))
        return [self.use_of(pk, used[pk]) for pk in self.devices if pk in used]

    def users_by_card(self) -> list[UserCardUse]:
        return [
            UserCardUse.read(self.use_of(card, entries), user=self.user_name(user), user_id=user)
            for (user, card), entries in self._by(attrgetter("user_id", "device_id")).items()
        ]

    def use_of(self, device_id: str, entries: list[Entry]) -> CardUse:
        return CardUse(
            device=card_name(self.devices[device_id]),
            device_id=device_id,
            trials=sum(one.trials for one in entries),
            failed_trials=sum(one.failed_trials for one in entries),
            hours=sum(one.seconds for one in entries) / HOUR_S,
            cost=_cost(entries),
            energy_wh=_energy_wh(entries),
        )

    def _total(self, entries: list[Entry]) -> Total:
        def hours_on(kind: str) -> float:
            own = (one for one in entries if self.devices[one.device_id].kind == kind)
            return sum(one.seconds for one in own) / HOUR_S

        return Total(
            cost=_cost(entries),
            trials=sum(one.trials_led for one in entries),
            gpu_hours=hours_on("gpu"),
            cpu_hours=hours_on("cpu"),
            trials_with_energy=sum(one.trials_led_with_energy for one in entries),
            energy_wh=_energy_wh(entries),
        )

    def _by(self, key: Callable[[Entry], _Key]) -> dict[_Key, list[Entry]]:
        groups = defaultdict(list)
        for entry in self.entries:
            groups[key(entry)].append(entry)
        return groups


def _entries(scope: Scope, coverage: Coverage) -> list[Entry]:
    amounts = {"seconds": Sum("used_s"), "paid": Sum("cost"), "joules": Sum("energy_j")}
    counted: dict[str, Aggregate] = {
        "all_trials": Count("pk"),
        "failed": Count("pk", TRIAL_FAILED),
        "led": Count("pk", Q(position=0)),
        "led_with_energy": Count("energy_j", Q(position=0)),
    }
    summed: dict[str, Aggregate] = {
        "all_trials": Sum("trials"),
        "failed": Sum("failed_trials"),
        "led": Sum("trials_led"),
        "led_with_energy": Sum("trials_led", filter=Q(has_energy=True), default=0),
    }
    recent = [(scope.during(gap).ledger(), counted) for gap in coverage.gaps]
    found: dict[tuple[object, ...], Entry] = {}
    for rows, counts in (*recent, (scope.sums(coverage), summed)):
        for row in rows.values_list("team", "user", "device").annotate(**counts, **amounts):
            entry, key = Entry(*row), row[:3]
            found[key] = found[key].plus(entry) if key in found else entry
    return list(found.values())


class StepTotal(NamedTuple):
    step: int  # the index among the period's steps
    team_id: int | None
    device_id: str
    total: float


def step_totals(scope: Scope, column: str) -> list[StepTotal]:
    """Parts of the sums of a column of the ledger. One step, team and device may have several."""
    coverage = scope.coverage()
    steps = coverage.steps_of_spans()
    past = scope.sums(coverage).values_list("span", "team", "device").annotate(Sum(column))
    rows = [(steps[span], team, device, total) for span, team, device, total in past]
    for gap in coverage.gaps:
        recent = scope.during(gap).ledger().annotate(step=scope.period.step_of("finished_at"))
        rows += recent.values_list("step", "team", "device").annotate(Sum(column))
    return [StepTotal(step, team, device, float(total)) for step, team, device, total in rows]


@Prepared
def every_device() -> QuerySet[Device]:
    """With their hosts, and with those that were removed."""
    return Device.objects.select_related("host").defer("ranges", "links", "health")


def card_name(device: Device) -> str:
    return f"{device}, removed" if device.removed else str(device)


def _cost(entries: Iterable[Entry]) -> float:
    """SQLite adds decimals up as floats, which leaves specks beyond the stored places."""
    return float(sum(one.paid.quantize(SMALLEST) for one in entries))


def _energy_wh(entries: Iterable[Entry]) -> float | None:
    read = [one.joules for one in entries if one.joules is not None]
    return sum(read) / HOUR_S if read else None
