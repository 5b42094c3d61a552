"""Which parts of a period have been added up already, and which must be read row by row."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import reduce
from operator import attrgetter, or_

from django.db.models import Q

from benchmarks.models import Span, clock
from benchmarks.models.usage_sums import SUMMED_AFTER, UP_TO_DATE
from benchmarks.reports.usage.periods import Grain, Period


@dataclass(frozen=True)
class Coverage:
    """The spans and the gaps together make up the period. No span reaches over one of its steps."""

    period: Period
    spans: dict[int, Period]  # by id
    gaps: list[Period]

    @classmethod
    def of(cls, period: Period, none_started_before: datetime | None = None) -> "Coverage":
        """With `none_started_before`, a span with a trial that started earlier is left a gap."""
        if period.since > clock.now() - SUMMED_AFTER:  # too recent for any span
            return cls(period, {}, [period])
        usable = Span.objects.filter(UP_TO_DATE)
        if none_started_before:
            usable = usable.exclude(earliest_start__lt=none_started_before)
        kinds = {Grain.MONTH: (True, False), Grain.DAY: (False,), Grain.HOUR: ()}[period.grain]
        spans, gaps = dict[int, Period](), [period]
        for is_month in kinds:
            inside = (Q(since__gte=gap.since, until__lte=gap.until) for gap in gaps)
            within = reduce(or_, inside, Q(pk__in=[]))
            rows = usable.filter(within, is_month=is_month).values_list("pk", "since", "until")
            spans |= {pk: Period(since, until) for pk, since, until in rows}
            gaps = _gaps(period, spans.values())
        return cls(period, spans, gaps)

    def steps_of_spans(self) -> dict[int, int]:
        """The index among the period's steps, by the span's id."""
        starts = [step.since for step in self.period.steps]
        return {pk: bisect_right(starts, span.since) - 1 for pk, span in self.spans.items()}


def _gaps(period: Period, spans: Iterable[Period]) -> list[Period]:
    ordered = sorted(spans, key=attrgetter("since"))
    starts = [period.since, *(span.until for span in ordered)]
    ends = [*(span.since for span in ordered), period.until]
    return [
        Period(since, until) for since, until in zip(starts, ends, strict=True) if since < until
    ]
