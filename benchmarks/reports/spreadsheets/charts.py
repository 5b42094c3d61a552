"""Excel's own charts, drawn from a workbook's cells."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from openpyxl.chart import BarChart, ScatterChart, Series
from openpyxl.chart.data_source import AxDataSource, NumDataSource, NumRef, StrRef
from openpyxl.chart.error_bar import ErrorBars
from openpyxl.worksheet.pagebreak import Break

from benchmarks.reports.spreadsheets.book import legal
from benchmarks.reports.spreadsheets.run_rows import TELEMETRY_HEADERS
from benchmarks.reports.spreadsheets.tables import Table, fit_to_page

MOST_BARS, MOST_LINES = 40, 8
_WIDTH_CM, _ROW_CM = 30, 0.5
_COLOURS = ("0F8A7E", "D9480F", "1C6FD6", "8B44C9", "845400", "66758A", "D6336C", "5C940D")


class Line(NamedTuple):
    name: str
    first: int  # rows of the telemetry
    last: int


class Charts:
    def __init__(self, sheet: Any) -> None:
        self._sheet, self._row = sheet, 1
        fit_to_page(sheet)

    @property
    def empty(self) -> bool:
        return self._row == 1

    def bars(
        self,
        title: str,
        table: Table,
        header: str,
        reach: Sequence[str] = (),
        span: tuple[float | None, float | None] = (0, None),
    ) -> None:
        """Of the table's first rows. `reach` names the columns of the whiskers below and above."""
        count = min(table.count, MOST_BARS)
        chart = BarChart(barDir="bar", gapWidth=60)
        series = Series(table.cells(header, 0, count), title=legal(header))
        series.cat = AxDataSource(strRef=StrRef(str(table.cells("What", 0, count))))
        series.graphicalProperties.solidFill, series.invertIfNegative = _COLOURS[0], False
        if reach:
            minus, plus = (NumDataSource(NumRef(str(table.cells(n, 0, count)))) for n in reach)
            series.errBars = ErrorBars(
                errDir="y", errBarType="both", errValType="cust", minus=minus, plus=plus
            )
        chart.series.append(series)
        chart.legend = None
        chart.x_axis.scaling.orientation, chart.x_axis.tickLblPos = "maxMin", "low"
        chart.y_axis.crosses, chart.y_axis.number_format = "max", "General"
        chart.y_axis.scaling.min, chart.y_axis.scaling.max = span
        first = f", first {count} of {table.count:,}" if count < table.count else ""
        self._place(chart, f"{title}{first}", 4 + 0.9 * count)

    def lines(self, table: Table, field: str, lines: Sequence[Line]) -> None:
        chart: Any = ScatterChart(scatterStyle="lineMarker")
        header = TELEMETRY_HEADERS[field]
        for line, colour in zip(lines, _COLOURS, strict=False):
            x, y = (table.cells(name, line.first, line.last) for name in ("Time (s)", header))
            series = Series(y, x, title=legal(line.name))
            series.marker.symbol, series.smooth = "none", False
            series.graphicalProperties.line.solidFill = colour
            series.graphicalProperties.line.width = 15_000
            chart.series.append(series)
        chart.x_axis.title = "Seconds since the trial started"
        chart.x_axis.title.overlay = False
        self._place(chart, header, 8)

    def _place(self, chart: Any, title: str, height_cm: float) -> None:
        chart.title, chart.width, chart.height = legal(title), _WIDTH_CM, height_cm
        chart.title.overlay = chart.roundedCorners = False
        chart.x_axis.delete = chart.y_axis.delete = False  # or Excel hides both
        if self._row > 1:
            self._sheet.row_breaks.append(Break(id=self._row - 1))  # a page for each
        self._sheet.add_chart(chart, f"A{self._row}")
        self._row += round(height_cm / _ROW_CM) + 1
