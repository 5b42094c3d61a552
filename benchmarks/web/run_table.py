"""The table of runs that every list shares."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from django.core.paginator import Page, Paginator
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest

from benchmarks.analysis.intervals import MetricResult
from benchmarks.metrics import full_name, short_title
from benchmarks.models import Run, RunMetric, State, Trial
from benchmarks.models.run_queries import with_metrics
from benchmarks.reports.runs import metric_names

PAGE_ROWS = 25
_MOST_METRIC_COLUMNS = 3
_ORDERS = {
    "run": ("topology", "framework", "batch_size"),
    "state": ("state",),
    "device": ("device_model",),
    "submitted": ("pk",),
}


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
    running = Trial.objects.filter(run=OuterRef("pk"), state=State.RUNNING).values("progress")
    whole = Run.objects.all().for_display().annotate(progress=Subquery(running[:1])).in_bulk(chosen)
    return with_metrics(whole[pk] for pk in chosen if pk in whole)


def paged(runs: QuerySet[Run], http: HttpRequest, wanted: str = "") -> RunTable:
    written = http.GET.get("sort", "")
    sign = "-" if written.startswith("-") else ""
    name = full_name(written.removeprefix("-")) if written.isprintable() else ""
    if name in _ORDERS:
        runs = runs.order_by(*(sign + column for column in (*_ORDERS[name], "pk")))
    page = Paginator(runs.values_list("pk", flat=True), PAGE_ROWS).get_page(http.GET.get("page"))
    if name in ("", *_ORDERS):
        return RunTable(listed(page), page, sign + name, wanted)
    ids = _by_metric(runs, name, sign, (page.number - 1) * PAGE_ROWS)
    return RunTable(listed(ids), page, sign + name, wanted)


def _by_metric(runs: QuerySet[Run], name: str, sign: str, start: int) -> list[int]:
    """A page of ids, with the runs that lack the metric last. An outer join would use no index."""
    ranked = RunMetric.objects.filter(name=name, run__in=runs.order_by().values("pk"))
    ordered = ranked.order_by(f"{sign}value", f"{sign}run_id").values_list("run", flat=True)
    ids = list(ordered[start : start + PAGE_ROWS])
    if len(ids) < PAGE_ROWS:
        skipped = 0 if ids else start - ranked.count()
        rest = runs.exclude(metric_rows__name=name).values_list("pk", flat=True)
        ids += rest[skipped : skipped + PAGE_ROWS - len(ids)]
    return ids
