"""What failed in a period, and why."""

from collections import Counter

from django.db.models import Count

from benchmarks.answers.dashboard import Failures
from benchmarks.reasons import Reason
from benchmarks.reports.usage.periods import Period
from benchmarks.reports.usage.scopes import Counted, Scope


def failures_by_reason(period: Period) -> list[Failures]:
    """The commonest reason comes first."""
    runs = Scope(Counted.FAILED, period).runs()
    trials = Scope(Counted.FAILED_TRIALS, period).ledger().filter(position=0)
    of_runs, of_trials = (
        Counter(dict(rows.values_list("reason").annotate(count=Count("*"))))
        for rows in (runs, trials)
    )
    return [
        Failures(
            reason=name, summary=Reason(name).summary, runs=of_runs[name], trials=of_trials[name]
        )
        for name, _ in (of_runs + of_trials).most_common()
    ]


def failed_runs_by_step(period: Period) -> dict[int, int]:
    """By the index among the period's steps."""
    runs = Scope(Counted.FAILED, period).runs().annotate(step=period.step_of("finished_at"))
    return dict(runs.values_list("step").annotate(count=Count("*")))
