"""The table of runs that every list shares."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from django.core.paginator import Page, Paginator
from django.db.models import F, OuterRef, QuerySet, Subquery, prefetch_related_objects
from django.http import HttpRequest

from benchmarks.analysis.intervals import MetricResult
from benchmarks.metrics import full_name, short_title
from benchmarks.models import Run, RunMetric, State, Trial
from benchmarks.models.prepared import IsAmong, Prepared
from benchmarks.models.run_indexes import SORTS
from benchmarks.models.run_queries import with_metrics
from benchmarks.reports.runs import OF_A_RESULT, metric_names
from benchmarks.web.query import number_in

PAGE_ROWS = 25
_COUNTED_AHEAD = 1000  # to count all of a million runs would take longer than the rest of the page
_MOST_SORTED = 20_000
_MOST_METRIC_COLUMNS = 3
_ORDERS = {**SORTS, "submitted": ()}
# The columns that lists show. Any other would cost a query for each row.
_SHOWN = (
    *OF_A_RESULT,
    *("reason", "retried_in", "waiting_for", "doubts", "notes", "excluded", "started_at"),
    *("forward_flops", "training_flops", "engine", "device_kind", "stack__name"),
    *("request__name", "request__private", "request__created_at"),
    *("request__owner__name", "request__owner__email"),
    *("device__model", "device__kind", "device__index"),
    *("device__host__name", "device__host__pool", "device__host__is_node"),
)


@dataclass(frozen=True)
class Column:
    name: str
    title: str
    classes: str
    next_sort: str  # what a click on its head asks for; blank if it cannot be sorted


@dataclass(frozen=True)
class RunTable:
    runs: list[Run]
    page: Page[int] | None = None  # a table without pages cannot be sorted
    sort: str = ""  # a key of `_ORDERS` or a metric's name, with "-" in front to descend
    wanted: str = ""  # a metric that is to have a column in any case
    has_more: bool = False  # than its page's paginator has counted

    @cached_property
    def metrics(self) -> list[str]:
        """Those that have a column. Where too many would, each row shows its own headline."""
        every = metric_names(self.runs)
        chosen = [name for name in (self.wanted, self.sort.removeprefix("-")) if name in every]
        headlines = [run.headline for run in self.runs if run.measured]
        if len({*headlines, *chosen}) > _MOST_METRIC_COLUMNS:
            return list(dict.fromkeys(chosen))
        shown = list(dict.fromkeys([*chosen, *headlines, *every]))[:_MOST_METRIC_COLUMNS]
        return [name for name in every if name in shown]

    def columns(self) -> list[Column]:
        metrics = [self._column(name, short_title(name), "number") for name in self.metrics]
        return [
            *(self._column(name, name.capitalize(), "") for name in ("run", "state", "device")),
            *(metrics or [Column("", "Result", "number", "")]),
            self._column("submitted", "Submitted", ""),
        ]

    def rows(self) -> Iterator[tuple[Run, list[MetricResult | None]]]:
        for run in self.runs:
            yield run, [run.metrics.get(name) for name in self.metrics or [run.headline]]

    def _column(self, name: str, title: str, classes: str) -> Column:
        order = {name: "asc", f"-{name}": "desc"}.get(self.sort, "")
        next_sort = f"-{name}" if order == "asc" else name
        return Column(name, title, f"{classes} {order}", next_sort if self.page is not None else "")


def listed(ids: Iterable[int]) -> list[Run]:
    """The runs of these ids, in this order, with all that the table's cells show."""
    chosen = list(ids)
    found = {run.pk: run for run in _as_listed.instances(chosen)}
    prefetch_related_objects([run for run in found.values() if run.definition_id], "definition")
    return with_metrics(found[pk] for pk in chosen if pk in found)


@Prepared
def _as_listed() -> QuerySet[Run]:
    running = Trial.objects.filter(run=OuterRef("pk"), state=State.RUNNING).values("progress")
    runs = Run.objects.filter(IsAmong("pk")).annotate(progress=Subquery(running[:1]))
    return runs.select_related("request__owner", "stack", "device__host").only(*_SHOWN)


def sort_in(http: HttpRequest) -> str:
    """As `RunTable.sort`."""
    written = http.GET.get("sort", "")
    sign = "-" if written.startswith("-") else ""
    return sign + (full_name(written.removeprefix("-")) if written.isprintable() else "")


def paged(runs: QuerySet[Run], http: HttpRequest, wanted: str = "") -> RunTable:
    sort = sort_in(http)
    page, has_more = page_of_ids(runs, number_in(http, "page") or 1, PAGE_ROWS, sort)
    return RunTable(listed(page), page, sort, wanted, has_more)


def paged_to_the_end(runs: QuerySet[Run], http: HttpRequest) -> RunTable:
    """For one request's runs, which are few enough to be counted."""
    sort = sort_in(http)
    page = Paginator(sorted_ids(runs, sort), PAGE_ROWS).get_page(http.GET.get("page"))
    return RunTable(listed(page), page, sort)


def page_of_ids(
    runs: QuerySet[Run], number: int, rows: int, sort: str = ""
) -> tuple[Page[int], bool]:
    """The runs are counted only so far beyond the page's start. The second value says whether there
    are more than the page's paginator has counted."""
    start = (number - 1) * rows
    ahead = sorted_ids(runs, sort, start, start + _COUNTED_AHEAD + 1)
    if start and not ahead:  # the number is beyond the last page
        return page_of_ids(runs, min(math.ceil(runs.count() / rows), number - 1) or 1, rows, sort)
    counted = Paginator(range(start + min(len(ahead), _COUNTED_AHEAD)), rows)
    return Page(ahead[:rows], number, counted), len(ahead) > _COUNTED_AHEAD


def sorted_ids(
    runs: QuerySet[Run], sort: str, start: int = 0, stop: int | None = None
) -> list[int]:
    name = sort.removeprefix("-")
    sign = sort.removesuffix(name)
    if name in _ORDERS:
        runs = runs.order_by(
            *(one.desc() if sign else one.asc() for one in (*_ORDERS[name], F("pk")))
        )
    elif name:
        return _by_metric(runs, name, sign, start, stop)
    return list(runs.values_list("pk", flat=True)[start:stop])


def _by_metric(
    runs: QuerySet[Run], name: str, sign: str, start: int, stop: int | None
) -> list[int]:
    """The runs that lack the metric come last. An outer join would use no index."""
    ranked, unordered = RunMetric.objects.filter(name=name), runs.order_by().values("pk")
    if stop and unordered[_MOST_SORTED:].exists():  # walk the values, and look up each one's run
        its_run = Subquery(unordered.filter(pk=OuterRef("run")))
        ranked = ranked.alias(listed=its_run).filter(listed__isnull=False)
    else:
        ranked = ranked.filter(run__in=unordered)
    ordered = ranked.order_by(f"{sign}value", f"{sign}run_id").values_list("run", flat=True)
    ids = list(ordered[start:stop])
    if stop is None or start + len(ids) < stop:
        having = start + len(ids) if ids or not start else ranked.count()
        rest = runs.exclude(metric_rows__name=name).values_list("pk", flat=True)
        ids += rest[max(start - having, 0) : stop and stop - having]
    return ids
