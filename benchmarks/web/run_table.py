"""The table of runs that every list shares."""

import django_tables2 as tables
from django.core.paginator import EmptyPage
from django.db.models import F, OuterRef, QuerySet, Subquery
from django.http import HttpRequest

from benchmarks.models import Run, Trial
from benchmarks.models.runs import RunQuerySet
from benchmarks.web.query import number_in

PAGE_ROWS = 25


def _column(title: str, cell: str, *order_by: str, css: str = "") -> tables.Column:
    attributes = {"class": f"{cell} {css}".strip()}
    return tables.TemplateColumn(
        template_name=f"runs/cells/{cell}.html",
        verbose_name=title,
        order_by=order_by,
        attrs={"th": attributes, "td": attributes},
    )


class RunTable(tables.Table):
    run = _column("Run", "run", "topology", "framework", "batch_size")
    state = _column("State", "state-cell", "state")
    device = _column("Device", "device", "device_model")
    forward = _column("Forward", "forward", "forward_throughput", css="number")
    training = _column("Training", "training", "training_throughput", css="number")
    submitted = _column("Submitted", "submitted", "pk")

    class Meta:
        template_name = "runs/_table.html"

    def order_forward(self, runs: QuerySet[Run], descending: bool) -> tuple[QuerySet[Run], bool]:
        return _blanks_last(runs, "forward_throughput", descending), True

    def order_training(self, runs: QuerySet[Run], descending: bool) -> tuple[QuerySet[Run], bool]:
        return _blanks_last(runs, "training_throughput", descending), True


def listed(runs: RunQuerySet) -> QuerySet[Run]:
    """Fetches, in the same query, all that the table's cells show."""
    trials = Trial.objects.filter(run=OuterRef("pk"))
    return runs.for_display().annotate(
        progress=Subquery(trials.filter(state="running").values("progress")[:1]),
    )


def _blanks_last(runs: QuerySet[Run], field: str, descending: bool) -> QuerySet[Run]:
    order = F(field).desc(nulls_last=True) if descending else F(field).asc(nulls_last=True)
    return runs.order_by(order, "-pk")


def paged(table: RunTable, http: HttpRequest) -> RunTable:
    tables.RequestConfig(http, paginate=False).configure(table)
    try:
        table.paginate(per_page=PAGE_ROWS, page=number_in(http, "page") or 1)
    except EmptyPage:
        table.paginate(per_page=PAGE_ROWS, page=table.paginator.num_pages)
    return table
