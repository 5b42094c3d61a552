"""Rows written as sheets and as CSV, so that text stays text and numbers stay numbers."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from functools import cache, partial
from itertools import islice
from typing import IO, Any

import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.chart import Reference
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.properties import PageSetupProperties

from benchmarks.reports.spreadsheets.book import Book, cell_xml, column_xml, legal, row_xml
from benchmarks.text_files import csv_cell

Row = Mapping[str, object]

EXCEL_ROWS = 1_048_576
_ROWS_FOR_WIDTHS = 100
_CSV_ROWS = 1000
_WIDEST, _MOST_LINES, _LINE_POINTS = 60, 25, 15
_WRAPPED = Alignment(wrap_text=True, vertical="top")
_TONES = dict.fromkeys(["suspect", "slower", "worse", "regression", "failed"], "B3261E")
_TONES |= dict.fromkeys(["clean", "faster", "better"], "176B34")


def scaled(value: float | None, scale: int) -> float | None:
    return None if value is None else float(value * scale)


def fit_to_page(sheet: Any) -> None:
    sheet.sheet_properties.pageSetUpPr = PageSetupProperties(fitToPage=True)
    sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0


class Table:
    """A sheet whose first row has the headers. At Excel's row limit it goes on in a further one.

    A `styled` one has number formats, colours and wrapped text.
    """

    def __init__(self, book: Book, title: str, *, styled: bool = False) -> None:
        self.count = 0
        self.headers: list[str] = []
        self._book, self._title, self._styled = book, title, styled
        self._sheet: Any = book.create_sheet(title)
        self._first = self._sheet
        self._waiting: list[Row] = []  # widths must be set before any row is written
        self._widths: list[int] = []
        self._written = 0
        self._style = cache(partial(book.style, self._sheet))
        self._toned = cache(
            lambda colour: self._style(font=Font("Calibri", 11, b=True, color=colour))
        )

    def add(self, rows: Iterable[Row]) -> None:
        for row in rows:
            self.count += 1
            if self.headers:
                self._write(row)
                continue
            self._waiting.append(row)
            if self.count == _ROWS_FOR_WIDTHS:
                self._begin()

    def add_columns(self, columns: Mapping[str, Sequence[object]]) -> None:
        """As `add`, but several times quicker. Each column holds numbers or texts, and None."""
        rows = zip(*columns.values(), strict=True)
        count = len(next(iter(columns.values())))
        place = self._written % (EXCEL_ROWS - 1)
        if self._styled or not place or place + count >= EXCEL_ROWS:
            self.add(dict(zip(columns, row, strict=True)) for row in rows)
            return
        cells = (column_xml(columns[header]) for header in self.headers)
        numbers = range(place + 2, place + 2 + count)
        self._book.add_rows(self._sheet, map(row_xml, numbers, zip(*cells, strict=True)))
        self.count += count
        self._written += count

    def close(self, headers_if_empty: Sequence[str] = ()) -> None:
        """One without rows is left out, unless it is given headers."""
        if self.headers:
            return
        if self.count or headers_if_empty:
            self._begin(headers_if_empty)
        else:
            self._book.remove(self._sheet)

    def cells(self, header: str, first: int, last: int) -> Reference:
        """Rows are counted from 0, and `last` is not included."""
        column = self.headers.index(header) + 1
        return Reference(self._first, column, first + 2, column, min(last + 1, EXCEL_ROWS))

    def _begin(self, headers_if_empty: Sequence[str] = ()) -> None:
        self.headers = list(self._waiting[0] if self._waiting else headers_if_empty)
        self._widths = [
            max(
                *(len(word) for word in name.split()),
                len(name) // 2 + 2,
                *(
                    10 if isinstance(row[name], float) else len(str(row[name] or ""))
                    for row in self._waiting
                ),
            )
            for name in self.headers
        ]
        self._write_headers()
        for row in self._waiting:
            self._write(row)

    def _write_headers(self) -> None:
        sheet = self._sheet
        sheet.freeze_panes = "B2"
        fit_to_page(sheet)
        sheet.row_dimensions[1].height = 46
        for number, width in enumerate(self._widths, 1):
            sheet.column_dimensions[get_column_letter(number)].width = min(width + 2, _WIDEST)
        cells = [_text(sheet, name) for name in self.headers]
        for cell in cells:
            cell.font, cell.fill = (
                Font("Calibri", 11, bold=True),
                PatternFill("solid", fgColor="E4E9F0"),
            )
            cell.alignment = _WRAPPED
        sheet.append(cells)

    def _write(self, row: Row) -> None:
        full_sheets, place = divmod(self._written, EXCEL_ROWS - 1)
        if full_sheets and not place:
            after = self._book.index(self._sheet) + 1
            self._sheet = self._book.create_sheet(f"{self._title} {full_sheets + 1}", after)
            self._write_headers()
        self._written += 1
        height = None
        if self._styled:  # a spreadsheet does not always grow a row to fit its wrapped text
            longest = max(len(value) if isinstance(value, str) else 0 for value in row.values())
            if longest > _WIDEST:
                height = _LINE_POINTS * min(longest // (_WIDEST - 6) + 1, _MOST_LINES)
        cells = [self._cell(name, row[name]) for name in self.headers]
        self._book.add_rows(self._sheet, [row_xml(place + 2, cells, height)])

    def _cell(self, header: str, value: object) -> str:
        if isinstance(value, datetime):
            return cell_xml(value, self._style(number_format="yyyy-mm-dd h:mm:ss"))
        if not self._styled:
            return cell_xml(value)
        if isinstance(value, float):
            return cell_xml(value, self._style(number_format=_number_format(header, value)))
        if isinstance(value, str) and value in _TONES:
            return cell_xml(value, self._toned(_TONES[value]))
        if isinstance(value, str) and len(value) > _WIDEST:
            return cell_xml(value, self._style(alignment=_WRAPPED))
        return cell_xml(value)


def _number_format(header: str, value: float) -> str:
    if "%" in header:
        return "0.0"
    if 0 < abs(value) < 0.01:
        return "0.000E+00"
    return "#,##0.00" if abs(value) >= 1 or not value else "0.0000"


def write_sentences(book: Book, title: str, sentences: Iterable[str]) -> None:
    """A sheet before all others, with the first sentence as its heading."""
    sheet: Any = book.create_sheet(title, 0)
    sheet.sheet_view.showGridLines = False
    sheet.column_dimensions["A"].width = 2 * _WIDEST
    fit_to_page(sheet)
    for number, sentence in enumerate(sentences, 1):
        cell, is_heading = _text(sheet, sentence), number == 1
        cell.font = Font("Calibri", 16 if is_heading else 12, bold=is_heading)
        cell.alignment = _WRAPPED
        lines = len(sentence) // (_WIDEST + 10) + 1
        sheet.row_dimensions[number].height = lines * (24 if is_heading else 18)
        sheet.append([cell])


def _text(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, legal(text))
    cell.data_type = "s"  # or "=…" would be a formula, and "#N/A" an error
    return cell


def write_csv(rows: Iterable[Row], file: IO[bytes], headers_if_empty: Sequence[str]) -> None:
    file.write(codecs.BOM_UTF8)  # without it, Excel reads the file in the system's code page
    safe, first = ({csv_cell(n): csv_cell(value) for n, value in row.items()} for row in rows), True
    while part := list(islice(safe, _CSV_ROWS)):
        # As objects, or one blank would turn a column of whole numbers into fractions.
        pd.DataFrame(part, dtype=object).to_csv(file, index=False, header=first, encoding="utf-8")
        first = False
    if first:
        pd.DataFrame(columns=list(headers_if_empty)).to_csv(file, index=False, encoding="utf-8")
