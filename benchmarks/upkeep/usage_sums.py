"""Adding up each day and month once it is over, and again if its past has changed."""

import time
from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Count, Min, Q, Sum

from benchmarks.models import Span, Usage, UsageSum, WaitList, clock
from benchmarks.models.team_usage import start_of_month
from benchmarks.models.transitions import one_moment, scheduling_lock
from benchmarks.models.usage import TRIAL_FAILED
from benchmarks.models.usage_sums import SUMMED_AFTER, UP_TO_DATE
from benchmarks.reports.usage.periods import Grain, Period
from benchmarks.reports.usage.waits import packed_by_queue

# The columns of `UsageSum`. A sum cannot have the name of the column that it adds up.
_FIGURES = {
    "trials": Count("pk"),
    "failed_trials": Count("pk", TRIAL_FAILED),
    "trials_led": Count("pk", Q(position=0)),
    "held_s": Sum("used_s", filter=Q(started_at__isnull=False), default=0.0),
    "all_used_s": Sum("used_s"),
    "all_cost": Sum("cost"),
    "all_energy_j": Sum("energy_j"),
}


def sum_past_spans(for_s: float = 10.0) -> None:
    """The latest spans come first."""
    until = time.monotonic() + for_s
    if new := list(_new_spans()):
        with scheduling_lock():  # whoever could not outdate them yet has committed by then
            Span.objects.bulk_create(new, ignore_conflicts=True)
    for span in Span.objects.exclude(UP_TO_DATE).order_by("-since"):
        _sum(span)
        if time.monotonic() > until:
            break


def _new_spans() -> Iterator[Span]:
    """Those that have ended since the last call, or since the day of the ledger's first entry."""
    latest = Span.objects.filter(is_month=False).order_by("since").last()
    if latest:
        day = latest.until
    elif first := Usage.objects.aggregate(first=Min("finished_at"))["first"]:
        day = Grain.DAY.next_after(first) - timedelta(days=1)
    else:
        return
    while (end := day + timedelta(days=1)) <= clock.now() - SUMMED_AFTER:
        yield Span(since=day, until=end, is_month=False)
        if end == Grain.MONTH.next_after(day):
            yield Span(since=start_of_month(day), until=end, is_month=True)
        day = end


def _sum(span: Span) -> None:
    """It reads without the lock. After a change meanwhile, the span has another version."""
    period = Period(span.since, span.until)
    entries = Usage.objects.filter(period.holds("finished_at"))
    with one_moment():
        earliest_start = entries.aggregate(first=Min("started_at"))["first"]
        alike = entries.values(
            "user_id", "team_id", "device_id", "ran_here", has_energy=Q(energy_j__isnull=False)
        )
        rows = list(alike.annotate(**_FIGURES))
        waits = packed_by_queue(period)
    with scheduling_lock():
        span.usage_sums.all().delete()
        span.wait_lists.all().delete()
        UsageSum.objects.bulk_create(
            UsageSum(span=span, **{name.removeprefix("all_"): one for name, one in row.items()})
            for row in rows
        )
        WaitList.objects.bulk_create(
            WaitList(span=span, queue_id=queue, waits_s=packed) for queue, packed in waits.items()
        )
        summed = {"summed_version": span.version, "earliest_start": earliest_start}
        Span.objects.filter(pk=span.pk).update(**summed)
