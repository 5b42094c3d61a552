"""The dashboard's charts. Each point carries the address of the runs that it counts."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from operator import attrgetter
from typing import TypeVar

from django.conf import settings

from benchmarks import wording
from benchmarks.answers.dashboard import Dashboard, Step, Total
from benchmarks.models import Device
from benchmarks.reports.usage.ledger import HOUR_S, StepTotal, step_totals
from benchmarks.reports.usage.periods import Grain, Period
from benchmarks.reports.usage.scopes import NOBODY, Counted, Scope
from benchmarks.web.counted_runs import history_of

_LABELS = {Grain.HOUR: "%H:00", Grain.DAY: "%-d %b", Grain.MONTH: "%b %Y"}
_TITLES = {Grain.HOUR: "%-d %b, %H:00 UTC", Grain.DAY: "%a %-d %b %Y", Grain.MONTH: "%B %Y"}
_LARGEST_IN_SECONDS, _LARGEST_IN_MINUTES = 180, 3 * HOUR_S

_Key = TypeVar("_Key")


@dataclass(frozen=True)
class Measure:
    """What the charts of use can show."""

    name: str  # of its field in a `Total`
    title: str
    unit: str  # blank for money
    column: str  # of the ledger
    per_unit: float
    counted: Counted = Counted.USE
    kind: str | None = None


MEASURES = (
    Measure("gpu_hours", "GPU hours", "hours", "used_s", HOUR_S, kind="gpu"),
    Measure("cpu_hours", "CPU hours", "hours", "used_s", HOUR_S, kind="cpu"),
    Measure("cost", "Cost", "", "cost", 1),
    Measure("energy_wh", "Energy", "kWh", "energy_j", 1000 * HOUR_S, Counted.ENERGY),
)


@dataclass(frozen=True)
class Point:
    step: int
    value: float
    text: str
    url: str


@dataclass(frozen=True)
class Series:
    name: str
    points: list[Point]
    short_name: str = ""  # for an axis on a phone


@dataclass(frozen=True)
class Chart:
    unit: str
    series: list[Series]


@dataclass(frozen=True)
class Charts:
    labels: list[str]  # of the steps, on an axis
    titles: list[str]  # of the steps, in full
    teams: Chart
    cards: Chart
    waits: Chart
    failures: Chart


def measures_in(total: Total) -> list[Measure]:
    """Those with something to draw."""
    return [measure for measure in MEASURES if getattr(total, measure.name)]


def charts_of(lab: Dashboard, period: Period, measure: Measure, cards: Sequence[Device]) -> Charts:
    starts = [step.since.astimezone(UTC) for step in period.steps]
    scope = Scope(measure.counted, period, kind=measure.kind)
    totals = step_totals(scope, measure.column)
    # By id, so that a team keeps its colour whatever is measured.
    teams = dict(sorted((team.team_id or NOBODY, team.team) for team in lab.teams))
    drawn = [card for card in cards if measure.kind in (None, card.kind)]
    return Charts(
        labels=[start.strftime(_LABELS[period.grain]) for start in starts],
        titles=[start.strftime(_TITLES[period.grain]) for start in starts],
        teams=_use_by_team(scope, totals, measure, teams),
        cards=_use_by_card(scope, totals, measure, drawn),
        waits=_waits(lab.steps),
        failures=_failures(lab.steps),
    )


def _use_by_team(
    scope: Scope, totals: Sequence[StepTotal], measure: Measure, names: Mapping[int, str]
) -> Chart:
    steps, points = scope.period.steps, {team: list[Point]() for team in names}
    for (team, step), total in _added_up(totals, attrgetter("team_id")):
        counted = replace(scope, period=steps[step], paid_by=team or NOBODY)
        points[team or NOBODY].append(_point(step, total, measure, counted))
    return Chart(_unit(measure), [Series(names[team], points[team]) for team in names])


def _use_by_card(
    scope: Scope, totals: Sequence[StepTotal], measure: Measure, cards: Sequence[Device]
) -> Chart:
    steps, points = scope.period.steps, {card.pk: list[Point]() for card in cards}
    for (card, step), total in _added_up(totals, attrgetter("device_id")):
        if card in points:  # with a condition in the query, SQLite would leave its index of times
            counted = replace(scope, period=steps[step], card=card)
            points[card].append(_point(step, total, measure, counted))
    return Chart(_unit(measure), [Series(str(card), points[card.pk], card.place) for card in cards])


def _added_up(
    totals: Sequence[StepTotal], key: Callable[[StepTotal], _Key]
) -> Iterable[tuple[tuple[_Key, int], float]]:
    """By the key and the step, in the order of the steps."""
    sums: dict[tuple[_Key, int], float] = defaultdict(float)
    for one in sorted(totals, key=attrgetter("step")):
        sums[key(one), one.step] += one.total
    return sums.items()


def _unit(measure: Measure) -> str:
    return measure.unit or settings.BENCHYARD_CURRENCY


def _point(step: int, total: float, measure: Measure, scope: Scope) -> Point:
    value, unit = total / measure.per_unit, _unit(measure)
    text = f"{wording.figure(value, 3)} {unit}" if measure.unit else wording.money(value, unit)
    return Point(step, value, text, history_of(scope))


def _waits(steps: Sequence[Step]) -> Chart:
    longest_s = max((step.p95_wait_s or 0 for step in steps), default=0)
    unit, unit_s = "hours", HOUR_S
    if longest_s <= _LARGEST_IN_MINUTES:
        unit, unit_s = ("seconds", 1) if longest_s <= _LARGEST_IN_SECONDS else ("minutes", 60)

    def series(name: str, waits_s: Iterable[float | None]) -> Series:
        return Series(
            name,
            [
                Point(index, wait_s / unit_s, wording.duration(wait_s), _url(Counted.STARTED, step))
                for index, (step, wait_s) in enumerate(zip(steps, waits_s, strict=True))
                if wait_s is not None
            ],
        )

    median = series("Median", (step.median_wait_s for step in steps))
    return Chart(unit, [median, series("95% within", (step.p95_wait_s for step in steps))])


def _failures(steps: Sequence[Step]) -> Chart:
    points = [
        Point(index, step.failed_runs, f"{step.failed_runs:,}", _url(Counted.FAILED, step))
        for index, step in enumerate(steps)
        if step.failed_runs
    ]
    return Chart("runs", [Series("Failed runs", points)])


def _url(counted: Counted, step: Step) -> str:
    return history_of(Scope(counted, Period(step.since, step.until)))
