"""A CSV file of named rows of numbers, read as people and spreadsheets save it."""

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.spec import values
from benchmarks.spec.files.csv_rows import BadRow, Row, find_header, rows_of
from benchmarks.spec.problems import quoted
from benchmarks.text_files import without_apostrophe
from benchmarks.wording import first_few

_FAULTS_SHOWN = 5
_PLAIN = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?")
_THOUSANDS_OR_FRACTION = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Table:
    rows: list[int]  # numbered as a spreadsheet shows them
    names: list[str]
    numbers: list[list[float]]


def read_table(content: bytes, columns: Sequence[str], most_rows: int) -> Table:
    """The first of `columns` names the row. Raises ValueError with a sentence."""
    if content.startswith(b"PK\x03\x04"):
        raise ValueError("This is a workbook or an archive, not text. Save the jobs as CSV.")
    text = values.file_text(content, "Save the jobs as CSV.").text
    by_heading = {_heading(name): name for name in columns}
    delimiter, found = find_header(text, lambda cell: by_heading.get(_heading(cell)))
    from_header = itertools.islice(rows_of(text, delimiter), found.position, None)
    header_row, header = next(from_header, (1, []))
    places = _places(header, columns, header_row)
    _refuse_jobs_above(_rows(text, delimiter), header_row, places[1:])
    body = (row for row in _rows(text, delimiter) if row[0] > header_row and row[1] != header)
    rows = [_picked(row, places, len(header)) for row in itertools.islice(body, most_rows + 1)]
    if not rows:
        raise ValueError(f"Row {header_row}: The file has a header, but no job below it.")
    if len(rows) > most_rows:
        raise ValueError(f"Row {rows[-1][0]}: A file may have {most_rows:,} jobs. Split it.")
    mark = _decimal_mark([cell for _, cells in rows for cell in cells[1:]])
    table = Table([number for number, _ in rows], [], [])
    faults = []
    for number, cells in rows:
        try:
            name = values.required_text(cells[0], f"{columns[0]} is empty.")
            table.names.append(without_apostrophe(name))
            pairs = zip(columns[1:], cells[1:], strict=True)
            table.numbers.append([_number(column, cell, mark) for column, cell in pairs])
        except ValueError as error:
            faults.append(f"Row {number}: {error}")
    if faults:
        raise ValueError(listed(faults))
    return table


def listed(faults: Sequence[str]) -> str:
    return first_few(faults, _FAULTS_SHOWN, between=" ", rest=" And {:,} more.")


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """Without empty rows and comments."""
    for number, cells in rows_of(text, delimiter):
        if not (cells[0].startswith("#") and not any(cells[4:])):
            yield number, cells


def _refuse_jobs_above(rows: Iterator[Row], header_row: int, places: list[int]) -> None:
    for number, cells in itertools.takewhile(lambda row: row[0] < header_row, rows):
        if all(place < len(cells) and cells[place][:1].isdigit() for place in places):
            raise BadRow(number, f"This job is above the header, which is in row {header_row}.")


def _heading(cell: str) -> str:
    return values.squeezed(cell[: values.MAX_TEXT])


def _places(header: list[str], columns: Sequence[str], row: int) -> list[int]:
    headings = list(map(_heading, header))
    missing = [name for name in columns if _heading(name) not in headings]
    if len(missing) == len(columns):
        raise ValueError(f"No row names the columns. The header is {','.join(columns)}.")
    if missing:
        raise ValueError(f"Row {row}: The header lacks {', '.join(missing)}.")
    for name in columns:
        if headings.count(_heading(name)) > 1:
            raise ValueError(f"Row {row}: Two columns are {quoted(name)}. Keep one.")
    return [headings.index(_heading(name)) for name in columns]


def _picked(row: Row, places: list[int], width: int) -> Row:
    number, cells = row
    if any(cells[width:]):
        raise ValueError(
            f"Row {number}: It has more cells than the header. "
            "Between commas, a decimal comma needs quotation marks."
        )
    return number, [cells[place] if place < len(cells) else "" for place in places]


def _decimal_mark(cells: list[str]) -> str:
    """The one that the file's unmistakable numbers use. Blank if they use both or none."""
    marks = {
        found[1]
        for cell in cells
        if (found := re.fullmatch(r"\d*([.,])\d+", cell))
        and not _THOUSANDS_OR_FRACTION.fullmatch(cell)
    }
    return marks.pop() if len(marks) == 1 else ""


def _number(column: str, cell: str, mark: str) -> float:
    if mark == "," and _THOUSANDS_OR_FRACTION.fullmatch(cell):
        if "." in cell:
            raise ValueError(f"{quoted(cell)} could be thousands or a fraction. Write no point.")
        cell = cell.replace(",", ".")
    if _PLAIN.fullmatch(cell):
        number = float(cell)
    elif cell.endswith("%") and column in ("utilization", "delta"):
        number = values.decimal(values.text(cell[:-1])) / 100
    else:
        number = values.decimal(values.text(cell))
    if not math.isfinite(number):
        raise ValueError(f"{column} needs a number, not {quoted(cell) if cell else 'nothing'}.")
    return number
