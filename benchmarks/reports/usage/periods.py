"""The periods that figures are added up over. Months and days are UTC's, as teams' budgets are."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum
from functools import cached_property
from itertools import pairwise
from typing import Any

from django.db.models import Func, IntegerField, Q

from benchmarks.models import clock
from benchmarks.models.team_usage import start_of_month
from benchmarks.spec.problems import quoted, refusal

DAYS_OFFERED = {1: "24 hours", 7: "7 days", 30: "30 days", 365: "A year"}
USUAL_DAYS, MOST_DAYS = 7, 3660
_MONTH = re.compile(r"(2[0-9]{3})-(0[1-9]|1[0-2])")


class Grain(Enum):
    """How long one step of a chart is."""

    HOUR = "hour"
    DAY = "day"
    MONTH = "month"

    def next_after(self, moment: datetime) -> datetime:
        """The start of the step after the one that holds this moment."""
        hour = moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
        if self is Grain.HOUR:
            return hour + timedelta(hours=1)
        if self is Grain.DAY:
            return hour.replace(hour=0) + timedelta(days=1)
        return start_of_month(start_of_month(moment) + timedelta(days=32))


@dataclass(frozen=True)
class Period:
    """It includes `since`, and ends just before `until`."""

    since: datetime
    until: datetime
    month: str = ""  # such as 2030-01, if it is a calendar month or the part of one that has passed

    @classmethod
    def chosen(cls, days: int | None = None, month: str = "") -> "Period":
        """A calendar month, or else the last days. Raises InvalidRequest."""
        now = clock.now()
        if not month:
            return cls(now - timedelta(days=days or USUAL_DAYS), now)
        if days:
            raise refusal("month", "Give either a month or a number of days.")
        if not (written := _MONTH.fullmatch(month)):
            raise refusal("month", f"Write a month as {now:%Y-%m}, not {quoted(month)}.")
        since = datetime(int(written[1]), int(written[2]), 1, tzinfo=UTC)
        if since >= now:
            raise refusal("month", f"The month {month} has not begun.")
        return cls(since, min(Grain.MONTH.next_after(since), now), month)

    @property
    def days(self) -> int:
        """A day that has begun counts."""
        return -((self.since - self.until) // timedelta(days=1))

    @property
    def grain(self) -> Grain:
        if self.days <= 2:
            return Grain.HOUR
        return Grain.DAY if self.days <= 92 else Grain.MONTH

    @cached_property
    def steps(self) -> list["Period"]:
        """Its hours, days or months. The first and the last may be parts of one."""
        edges = [self.since]
        while edges[-1] < self.until:
            edges.append(min(self.grain.next_after(edges[-1]), self.until))
        return [Period(since, until) for since, until in pairwise(edges)]

    def holds(self, column: str) -> Q:
        return Q(**{f"{column}__gte": self.since, f"{column}__lt": self.until})

    def step_of(self, column: str) -> "_StepIndex":
        """A row's index in `steps`. On SQLite, Django's `Trunc` would call Python for each row."""
        return _StepIndex(column, [step.until for step in self.steps])

    def seconds_shared(self, start: datetime, end: datetime) -> float:
        return max((min(end, self.until) - max(start, self.since)).total_seconds(), 0)


ALL_TIME = Period(datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC))


class _StepIndex(Func):
    """Built from `Case` and `When`, a month's steps took a tenth of the dashboard's time."""

    output_field = IntegerField()

    def __init__(self, column: str, ends: list[datetime]) -> None:
        super().__init__(column)
        self._ends = ends

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **context: Any) -> Any:
        column, _ = compiler.compile(self.get_source_expressions()[0])
        whens = " ".join(f"WHEN {column} < %s THEN {index}" for index in range(len(self._ends)))
        return f"CASE {whens} END", list(map(connection.ops.adapt_datetimefield_value, self._ends))
