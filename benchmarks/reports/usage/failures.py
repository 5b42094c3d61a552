"""What failed in a period, and why."""

from collections import Counter
from typing import NamedTuple

from django.db.models import Count

from benchmarks.answers.dashboard import Failures
from benchmarks.reasons import Reason
from benchmarks.reports.usage.periods import Period
from benchmarks.reports.usage.scopes import Counted, Scope


class FailedRuns(NamedTuple):
    by_reason: Counter[str]
    by_step: Counter[int]  # by the index among the period's steps


def failed_runs(period: Period) -> FailedRuns:
    runs = Scope(Counted.FAILED, period).runs().annotate(step=period.step_of("finished_at"))
    failed = FailedRuns(Counter(), Counter())
    for reason, step, count in runs.values_list("reason", "step").annotate(count=Count("*")):
        failed.by_reason[reason] += count
        failed.by_step[step] += count
    return failed


def failures_by_reason(period: Period, of_runs: Counter[str]) -> list[Failures]:
    """The commonest reason comes first."""
    trials = Scope(Counted.FAILED_TRIALS, period).ledger().filter(position=0)
    of_trials = Counter(dict(trials.values_list("reason").annotate(count=Count("*"))))
    return [
        Failures(
            reason=name, summary=Reason(name).summary, runs=of_runs[name], trials=of_trials[name]
        )
        for name, _ in (of_runs + of_trials).most_common()
    ]
