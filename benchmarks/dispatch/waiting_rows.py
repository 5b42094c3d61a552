"""Reading the waiting runs for the scheduler: all of them, or only the head of each cohort."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import F, QuerySet

from benchmarks.access_policy import Audience
from benchmarks.analysis.intervals import DEFAULT_REPEATS
from benchmarks.models import Run, State, WorkHistory
from benchmarks.models.operating_points import Points, points_of
from benchmarks.models.prepared import IsAmong, Prepared, RawRow, Reused
from benchmarks.scheduling.demand import Demand
from benchmarks.scheduling.eco import Point
from benchmarks.scheduling.energy_policy import ENERGY_AWARE
from benchmarks.scheduling.snapshot import Past, QueueView, RequestView, WaitingRun

Pasts = Mapping[tuple[str, str], Mapping[str, Past]]  # by work key and purpose, then by model

_NO_POINTS: Mapping[str, list[Point]] = {}
_NO_PAST: Mapping[str, Past] = {}
# All that `waiting_view` reads of a run, apart from its keys. The runs of a cohort agree in these.
_SHARED = (
    *("demand", "open_demand", "wall_time", "soak", "iterations", "eco", "setting", "repeats"),
    *("profiling", "interleave_group", "trials_left", "trials_counted", "replacing", "search_from"),
    *("next_wall_time", "next_memory_bytes", "turn_came_at", "batch_size"),
)


class WaitingRow(NamedTuple):
    """What is read of each run by itself."""

    id: int
    state: str
    request_id: int
    cohort: int | None
    work_key: str
    network_key: str
    waiting_for: str
    install_id: int | None


def waiting_runs() -> QuerySet[Run]:
    return Run.objects.filter(state__in=Run.WAITING)


# The first runs of each cohort, and then the runs that have none. It walks the index
# `runs_by_cohort`, and jumps over each tail. The ORM would need a window function, which numbers
# every waiting run: for 10,000 that took 20 ms, and this takes 0.2 ms for a cohort.
_HEADS = """
    WITH RECURSIVE head AS (
        SELECT {columns}, 1 AS place
        FROM (VALUES (%(queued)s), (%(preparing)s)) waiting JOIN benchmarks_run run ON run.id = (
            SELECT id FROM benchmarks_run WHERE state = waiting.column1 AND cohort IS NOT NULL
            ORDER BY request_id, cohort, id LIMIT 1
        )
        UNION ALL
        SELECT {columns}, CASE
            WHEN (run.request_id, run.cohort) = (head.request_id, head.cohort) THEN place + 1 ELSE 1
        END
        FROM head JOIN benchmarks_run run ON run.id = (
            SELECT id FROM benchmarks_run WHERE state = head.state AND cohort IS NOT NULL
            AND (request_id, cohort, id) > (
                head.request_id,
                head.cohort + CASE WHEN place < %(depth)s THEN 0 ELSE 1 END,
                CASE WHEN place < %(depth)s THEN head.id ELSE 0 END
            )
            ORDER BY request_id, cohort, id LIMIT 1
        )
    )
    SELECT {columns} FROM head run
    UNION ALL
    SELECT * FROM (
        SELECT {columns} FROM benchmarks_run run
        WHERE state IN (%(queued)s, %(preparing)s) AND cohort IS NULL
        -- With an order, and a limit that it cannot foresee, PostgreSQL keeps to the index.
        ORDER BY state, request_id, cohort, id LIMIT (SELECT 2147483647)
    ) alone
""".format(columns=", ".join(f"run.{name}" for name in WaitingRow._fields))


@Prepared
def _all_rows() -> QuerySet[Run, tuple[Any, ...]]:
    return waiting_runs().order_by().values_list(*WaitingRow._fields)


@Prepared
def _examples() -> QuerySet[Run]:
    """Each row ends with its request's id."""
    runs = Run.objects.filter(IsAmong("pk")).order_by()
    return runs.only(*_SHARED).annotate(of_request=F("request"))


@Prepared
def _history() -> QuerySet[WorkHistory]:
    return WorkHistory.objects.filter(IsAmong("work_key"))


def waiting_rows(depth: int | None = None) -> list[WaitingRow]:
    """The first `depth` runs of each cohort, or all of them. The oldest run comes first."""
    if depth is None:
        return sorted(map(WaitingRow._make, _all_rows.raw_rows()))
    states = {"queued": State.QUEUED.value, "preparing": State.PREPARING.value}
    with connection.cursor() as cursor:
        cursor.execute(_HEADS, {"depth": depth, **states})
        return sorted(map(WaitingRow._make, cursor.fetchall()))


def before_tails(rows: Iterable[WaitingRow], depth: int | None) -> set[int]:
    """Of rows that were read to this depth, the last of each cohort that may have more."""
    cohorts = defaultdict(list)
    for row in rows if depth else ():
        if row.cohort is not None:
            cohorts[row.state, row.request_id, row.cohort].append(row.id)
    return {ids[-1] for ids in cohorts.values() if len(ids) == depth}


def waiting_views(
    rows: Collection[WaitingRow],
    requests: Mapping[int, RequestView],
    audiences: Mapping[int, Audience | None],
    queues: Mapping[str, QueueView],
) -> list[WaitingRun]:
    """The runs, each with the history that its request may draw on. Only the first of a cohort is
    read whole."""
    if not rows:
        return []
    firsts: dict[tuple[int, int | None], int] = {}
    first_of = [
        row.id if row.cohort is None else firsts.setdefault((row.request_id, row.cohort), row.id)
        for row in rows
    ]
    examples = _examples_of(set(first_of), requests)
    history = _history.raw_rows({row.work_key for row in rows})
    networks: dict[Audience | None, set[str]] = {one: set() for one in audiences.values()}
    by_energy = {pk for pk, (view, _) in examples.items() if _goes_by_energy(view, queues)}
    for row, first in zip(rows, first_of, strict=True):
        if first in by_energy:
            networks[audiences[row.request_id]].add(row.network_key)
    known = {one: (_pasts(history, one), points_of(keys, one)) for one, keys in networks.items()}
    views = []
    for row, first in zip(rows, first_of, strict=True):
        view, purposes = examples.get(first, (None, ()))
        if view and purposes:  # without the lock, the example may have ended meanwhile
            pasts, points = known[audiences[row.request_id]]
            own = [pasts.get((row.work_key, purpose), _NO_PAST) for purpose in purposes]
            views.append(view.as_run(row.id, own, points.get(row.network_key, _NO_POINTS)))
    return views


def _examples_of(
    ids: set[int], requests: Mapping[int, RequestView]
) -> dict[int, tuple[WaitingRun, list[str]]]:
    rows = _examples.raw_rows(ids)
    of_requests = ((row, requests[row[-1]]) for row in rows)
    return {view.id: (view, purposes) for view, purposes in _example.for_each(of_requests)}


def _goes_by_energy(run: WaitingRun, queues: Mapping[str, QueueView]) -> bool:
    return run.demand.eco or queues[run.request.queue].policy == ENERGY_AWARE


@Reused
def _example(of: tuple[RawRow, RequestView]) -> tuple[WaitingRun, list[str]]:
    row, request = of
    run = _examples.instance(row)
    return waiting_view(run, request), run.purposes_left


def pasts_of(work_keys: Iterable[str], private_to: Audience | None) -> Pasts:
    return _pasts(_history.raw_rows(set(work_keys)), private_to)


def _pasts(rows: list[RawRow], private_to: Audience | None) -> Pasts:
    """The audience's private history takes the place of the public one."""
    found: dict[tuple[str, str], dict[str, Past]] = defaultdict(dict)
    entries = _past.for_each(rows)
    for audience in dict.fromkeys([Audience(), private_to or Audience()]):
        for whose, kind, model, past in entries:
            if whose == audience:
                found[kind][model] = past
    return found


@Reused
def _past(row: RawRow) -> tuple[Audience, tuple[str, str], str, Past]:
    one = _history.instance(row)
    whose = Audience(one.private_to_id, one.private_to_team_id)
    return whose, (one.work_key, one.purpose), one.model, one.view()


def draft_views(
    runs: Iterable[Run], first_id: int, request: RequestView, pasts: Pasts, points: Points
) -> list[WaitingRun]:
    """For a request's rows that are not yet stored. They are numbered from `first_id`."""
    examples: dict[int | None, tuple[WaitingRun, list[str]]] = {}
    views = []
    for run_id, run in enumerate(runs, first_id):
        if run.cohort is None or run.cohort not in examples:
            examples[run.cohort] = waiting_view(run, request), run.purposes_left
        view, purposes = examples[run.cohort]
        own = [pasts.get((run.work_key, purpose), _NO_PAST) for purpose in purposes]
        views.append(view.as_run(run_id, own, points.get(run.network_key, _NO_POINTS)))
    return views


def form_cohorts(runs: Iterable[tuple[Run, Demand]]) -> None:
    """Numbers a new request's runs, so that those which the scheduler sees alike share a number."""
    numbers: dict[tuple[Any, ...], int] = {}
    compared = attrgetter(*(name for name in _SHARED if name not in ("demand", "batch_size")))
    for run, demand in runs:
        if run.interleave_group is None:  # else its partners' trials change it while it waits
            likeness = (demand, not run.batch_size, compared(run))
            run.cohort = numbers.setdefault(likeness, len(numbers))


def waiting_view(run: Run, request: RequestView) -> WaitingRun:
    """Without its history, which `as_run` adds."""
    # Once interleaving has begun, a short budget or deadline must cut all of their runs alike.
    interleaving = run.interleave_group is not None and run.open_demand
    # Nobody asked for the default's further trials, so it is never refused for them.
    trials = 1 if interleaving or run.repeats == DEFAULT_REPEATS else run.trials_left
    return WaitingRun(
        id=run.pk,
        request=request,
        demand=Demand.from_json(run.demand),
        wall_s=run.wall_time.total_seconds() if run.wall_time else None,
        soak_s=run.soak.total_seconds() if run.soak else 0.0,
        iterations=run.iterations,
        choosing=run.eco and run.setting is None,
        pasts=[_NO_PAST for _ in run.purposes_left],
        trials_to_result=1 if run.measured else trials + (not run.batch_size),
        repeats=run.repeats,
        trials_left=run.trials_left,
        interleave_group=run.interleave_group if run.trials_left else None,
        round=run.trials_counted - run.replacing,
        replacing=run.replacing,
        searches=run.search_from is not None,
        measured=run.measured,
        next_wall_s=run.next_wall_time.total_seconds() if run.next_wall_time else None,
        next_memory_bytes=run.next_memory_bytes,
        turn_came_at=run.turn_came_at.timestamp() if run.turn_came_at else None,
    )
