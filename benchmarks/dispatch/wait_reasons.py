"""Storing why runs wait."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from django.db.models import QuerySet

from benchmarks.dispatch.waiting_rows import WaitingRow, waiting_runs
from benchmarks.models import Run, State
from benchmarks.models.bulk import in_parts
from benchmarks.models.prepared import IsAmong, Prepared

# In one pass, so that none holds the lock for long. The next goes on from there.
_MOST_REWORDED = 500


class Waiting(NamedTuple):
    """What the row of a waiting run should say."""

    state: State
    why: str
    install_id: int | None = None  # of a run that is being prepared for

    def is_said_by(self, state: str, why: str, install_id: int | None) -> bool:
        return (state, why) == (self.state, self.why) and self.install_id in (None, install_id)

    def store(self, runs: QuerySet[Run]) -> int:
        changes = {"install_id": self.install_id} if self.install_id else {}
        return Run.move_all(runs, self.state, waiting_for=self.why, **changes)


@Prepared
def _said_in_cohorts() -> QuerySet[Run, tuple[Any, ...]]:
    runs = waiting_runs().filter(IsAmong("request")).order_by()
    return runs.values_list("request", "cohort", "state", "waiting_for", "install").distinct()


def store_reasons(
    rows: Iterable[WaitingRow],
    reasons: Mapping[int, Waiting],
    before_tails: Collection[int],
    *,
    of_every_tail: bool,
) -> None:
    """The unread tail of a cohort waits for the same as the run before it. It is looked at when
    the reason of that run changes, or with `of_every_tail`."""
    stale, tails, left = defaultdict(list), [], _MOST_REWORDED
    for row in rows:
        if not (reason := reasons.get(row.id)):
            continue
        is_stale = not reason.is_said_by(row.state, row.waiting_for, row.install_id)
        if is_stale and (left > 0 or not _only_rewords(row, reason)):
            stale[reason].append(row.id)
            left -= _only_rewords(row, reason)
        if row.id in before_tails and (is_stale or of_every_tail):
            tails.append((row, reason))
    for reason, ids in stale.items():
        for part in in_parts(ids):
            reason.store(Run.objects.filter(pk__in=part))
    for row, reason in _with_stale_runs(tails):
        cohort = Run.objects.filter(request=row.request_id, cohort=row.cohort, state=row.state)
        tail = cohort.filter(pk__gt=row.id)
        if not _only_rewords(row, reason):
            reason.store(tail)
        elif left > 0:
            next_ones = tail.exclude(waiting_for=reason.why).values("pk")[:left]
            left -= reason.store(Run.objects.filter(pk__in=next_ones))


def _only_rewords(row: WaitingRow, reason: Waiting) -> bool:
    return row.state == reason.state == State.QUEUED


def _with_stale_runs(tails: list[tuple[WaitingRow, Waiting]]) -> list[tuple[WaitingRow, Waiting]]:
    if not tails:
        return []
    said = defaultdict(list)
    for request_id, cohort, *one in _said_in_cohorts.raw_rows({row.request_id for row, _ in tails}):
        said[request_id, cohort].append(one)
    return [
        (row, reason)
        for row, reason in tails
        if not all(reason.is_said_by(*one) for one in said[row.request_id, row.cohort])
    ]
