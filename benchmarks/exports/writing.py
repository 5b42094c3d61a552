"""Writing the file of an order. The spreadsheets' modules are slow to import, so they wait."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import IO

from pydantic_core import to_json

from benchmarks.models import Request, Run
from benchmarks.models.exports import Order
from benchmarks.models.run_queries import whole_in_order
from benchmarks.reports.comparisons import Selection, comparison
from benchmarks.reports.request_file import request_yaml
from benchmarks.reports.runs import line_of, write_request, write_runs
from benchmarks.reports.shareable.results_report import Report

_LEFT_OUT_NAMED = 100


def write_order(
    order: Order, file: IO[bytes], progress: Callable[[float], object] | None = None
) -> None:
    """Call it within `one_moment`. `progress` is told the share of the runs that are done."""
    writer = _Writer(order, progress)
    writers = {
        "xlsx": writer.workbook,
        "csv": writer.csv,
        "html": writer.html,
        "json": writer.json,
        "yaml": writer.yaml,
    }
    writers[order.extension](file)


class _Writer:
    def __init__(self, order: Order, progress: Callable[[float], object] | None) -> None:
        self._order, self._ids, self._progress = order, order.run_ids, progress

    def workbook(self, file: IO[bytes]) -> None:
        from benchmarks.reports.spreadsheets.metric_columns import MetricColumns
        from benchmarks.reports.spreadsheets.workbook import MANY_RUNS, write_workbook

        kind, about, report = self._order.kind, dict(self._order.about), None
        runs: Iterable[Run] = whole_in_order(self._ids)
        if kind == "request" and len(self._ids) > MANY_RUNS:
            about["Comparison"] = (
                f"Left out above {MANY_RUNS:,} runs. The report and the Compare page have it."
            )
        elif kind != "history":
            report = Report(self._selection(runs))
            runs = report.runs
        if report and kind == "comparison":
            left_out = islice(report.compared.left_out, _LEFT_OUT_NAMED)
            about |= {f"Run {one.id} is left out": one.why for one in left_out}
        columns = MetricColumns.of(self._ids)
        write_workbook(self._counted(runs), len(self._ids), columns, about, report, file)

    def csv(self, file: IO[bytes]) -> None:
        from benchmarks.reports.spreadsheets import comparison_rows, run_rows, tables
        from benchmarks.reports.spreadsheets.metric_columns import MetricColumns

        if self._order.kind == "comparison":
            compared = comparison(self._selection(self._runs(trials=False)))
            rows = comparison_rows.comparison_rows(compared)
            tables.write_csv(rows, file, comparison_rows.HEADERS)
        else:
            columns = MetricColumns.of(self._ids)
            rows = (run_rows.result_row(run, columns) for run in self._runs(trials=False))
            tables.write_csv(rows, file, run_rows.result_headers(columns))

    def html(self, file: IO[bytes]) -> None:
        file.write(Report(self._selection(self._runs(trials=False))).html().encode())

    def json(self, file: IO[bytes]) -> None:
        if self._order.kind == "comparison":
            file.write(to_json(comparison(self._selection(self._runs(trials=False))), indent=2))
        elif self._order.kind == "request":
            write_request(self._request(), map(line_of, self._runs(trials=True)), file)
        else:
            write_runs(map(line_of, self._runs(trials=True)), file)

    def yaml(self, file: IO[bytes]) -> None:
        file.write(request_yaml(self._request()).encode())

    def _request(self) -> Request:
        return Request.objects.get(pk=self._order.request_ids[0])

    def _runs(self, *, trials: bool) -> Iterator[Run]:
        return self._counted(whole_in_order(self._ids, trials=trials))

    def _counted(self, runs: Iterable[Run]) -> Iterator[Run]:
        for done, run in enumerate(runs):
            if self._progress and done % 100 == 0:
                self._progress(done / len(self._ids))
            yield run

    def _selection(self, runs: Iterable[Run]) -> Selection:
        found = {run.pk: run for run in runs}
        sources = [[found[pk] for pk in ids if pk in found] for ids in self._order.sources]
        return Selection(sources, self._order.across)
