"""The table of runs that every list shares."""

import django_tables2 as tables
from django.core.paginator import EmptyPage
from django.db.models import F, OuterRef, QuerySet, Subquery
from django.http import HttpRequest
from django_tables2.data import TableQuerysetData

from benchmarks.models import Run, Trial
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


def listed(runs: QuerySet[Run]) -> list[Run]:
    """With all that the table's cells show. The choice is made first, from an index alone."""
    ids = list(runs.values_list("pk", flat=True))
    running = Trial.objects.filter(run=OuterRef("pk"), state="running").values("progress")
    whole = Run.objects.all().for_display().annotate(progress=Subquery(running[:1])).in_bulk(ids)
    return [whole[pk] for pk in ids if pk in whole]


class _Rows(TableQuerysetData):
    def __getitem__(self, part: slice) -> list[Run]:
        return listed(self.data[part])


def _blanks_last(runs: QuerySet[Run], field: str, descending: bool) -> QuerySet[Run]:
    order = F(field).desc(nulls_last=True) if descending else F(field).asc(nulls_last=True)
    return runs.order_by(order, "-pk")


def paged(runs: QuerySet[Run], http: HttpRequest, **options: object) -> RunTable:
    table = RunTable(_Rows(runs), **options)
    tables.RequestConfig(http, paginate=False).configure(table)
    try:
        table.paginate(per_page=PAGE_ROWS, page=number_in(http, "page") or 1)
    except EmptyPage:
        table.paginate(per_page=PAGE_ROWS, page=table.paginator.num_pages)
    return table
