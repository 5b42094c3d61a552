"""The plan in an xlsx workbook, as CSV. Importing this loads openpyxl."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any, Literal

from lxml import etree
from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.stylesheet import apply_stylesheet
from openpyxl.utils import range_boundaries
from openpyxl.worksheet._read_only import ReadOnlyWorksheet

from benchmarks.spec.files.csv_file import NO_HEADER
from benchmarks.spec.files.csv_rows import MOST_COLUMNS, best_header
from benchmarks.spec.files.limits import FILE, MAX_FILE_BYTES
from benchmarks.spec.files.shown_cells import shown
from benchmarks.spec.names import field_named
from benchmarks.spec.problems import InvalidRequest, Problem, quoted, refusal
from benchmarks.wording import first_few

_TOO_LARGE = (
    "The workbook is far larger than any plan. Copy the plan into a new one, or save it as CSV."
)
_MOST_UNPACKED_BYTES = 64 * 2**20
_MOST_BYTES_READ = 16 * 2**20
_MOST_ELEMENTS = 400_000  # of XML; a cell has two, and a style counts as several
_ELEMENTS_FOR_A_STYLE = 8
_ELEMENTS_FOR_A_MERGE = 12
_HEADINGS_NAMED = 10
_MOST_CELLS = 1_200_000  # with the empty rows and cells before the last


class _Allowance:
    def __init__(self, most: int) -> None:
        self._left = most

    def take(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise refusal(FILE, _TOO_LARGE)


class _MeteredArchive(zipfile.ZipFile):
    """Counts what openpyxl reads, because a few kilobytes can unpack to minutes of its work."""

    def __init__(self, content: bytes) -> None:
        super().__init__(io.BytesIO(content))
        self._bytes, self._elements = _Allowance(_MOST_BYTES_READ), _Allowance(_MOST_ELEMENTS)
        _Allowance(_MOST_UNPACKED_BYTES).take(sum(part.file_size for part in self.infolist()))

    def open(self, name: str, mode: Literal["r"] = "r", pwd: bytes | None = None) -> IO[bytes]:  # type: ignore[override]
        part = super().open(name, mode, pwd)
        weight = 1 if "worksheets/" in name or "Strings" in name else _ELEMENTS_FOR_A_STYLE
        read = part.read

        def metered(size: int = _MOST_BYTES_READ + 1) -> bytes:
            content = read(size)
            self._bytes.take(len(content))
            self._elements.take(weight * (content.count(b"<") - content.count(b"</")))
            self._elements.take(_ELEMENTS_FOR_A_MERGE * content.count(b"mergeCell "))
            return content

        part.read = metered  # type: ignore[method-assign]
        return part


class _Sheet(ReadOnlyWorksheet):
    _worksheet_path: str

    def _get_size(self) -> None:
        """Some programs record it wrongly, and where it is missing the search reads every cell."""


@dataclass
class _Layout:
    """What a sheet's cells do not say."""

    merged: list[str] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: list[slice] = field(default_factory=list)
    uncalculated: list[str] = field(default_factory=list)


def plan_as_csv(content: bytes) -> tuple[str, list[str]]:
    """Returns the text, and notes on what was left aside."""
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions
            rows, notes = _plan(content)
    except InvalidRequest:
        raise
    except Exception:  # openpyxl lets through whatever a damaged file causes
        raise refusal(FILE, "This is no xlsx workbook, or it is damaged. Save it again.") from None
    if sum(len(cell) + 1 for cells in rows for cell in cells) > MAX_FILE_BYTES:
        most = f"{MAX_FILE_BYTES // 2**20} MiB of text"
        raise refusal(FILE, f"A plan may have {most}. A merged cell counts in each of its rows.")
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().rstrip("\n") + "\n", notes


def _open(content: bytes) -> tuple[list[_Sheet], int]:
    """The visible sheets, and the count of all. It reads only the parts that cells need."""
    reader = ExcelReader(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
    reader.archive = _MeteredArchive(content)
    reader.read_manifest()
    reader.read_strings()
    reader.read_workbook()
    apply_stylesheet(reader.archive, reader.wb)
    listed = list(reader.parser.find_sheets())
    visible = [
        _Sheet(reader.wb, sheet.name, link.target, reader.shared_strings)
        for sheet, link in listed
        if sheet.state == "visible" and link.Type.endswith("/worksheet")
    ]
    return visible, len(listed)


def _plan(content: bytes) -> tuple[list[list[str]], list[str]]:
    visible, count = _open(content)
    cells, characters = _Allowance(_MOST_CELLS), _Allowance(_MOST_BYTES_READ)
    sheets = {one.title: _cells(one, cells, characters) for one in visible}
    strengths = {
        title: best_header(filter(any, rows), field_named).known for title, rows in sheets.items()
    }
    if not any(strengths.values()):
        raise refusal(FILE, NO_HEADER)
    title, *rivals = (t for t, n in strengths.items() if n >= min(max(strengths.values()), 2))
    if rivals:
        named = ", ".join(map(quoted, (title, *rivals)))
        raise refusal(FILE, f"Several sheets look like a plan: {named}. Hide all but one.")
    path = next(one._worksheet_path for one in visible if one.title == title)
    with zipfile.ZipFile(io.BytesIO(content)) as archive, archive.open(path) as source:
        rows, layout = sheets[title], _layout(source)
    if layout.uncalculated:
        message = "A formula has no saved result. Open the workbook in a spreadsheet and save it."
        places = (f"Row {range_boundaries(cell)[1]}" for cell in layout.uncalculated)
        raise InvalidRequest(Problem(FILE, message, place) for place in places)
    _fill_merged(rows, layout.merged, cells)
    notes = [f"Only the sheet {quoted(title)} is read."] if count > 1 else []
    return rows, [*notes, *_hidden(rows, layout)]


def _hidden(rows: list[list[str]], layout: _Layout) -> Iterator[str]:
    if count := sum(any(rows[n - 1]) for n in layout.hidden_rows if n <= len(rows)):
        yield f"Hidden rows count too, and this plan has {count:,}."
    filled = list(filter(any, rows))
    header = filled[best_header(filled, field_named).position]
    spans = layout.hidden_columns[:MOST_COLUMNS]
    if headings := [quoted(one) for span in spans for one in header[span] if one]:
        yield f"Hidden columns count too: {first_few(headings, _HEADINGS_NAMED)}."


def _cells(sheet: Any, count: _Allowance, characters: _Allowance) -> list[list[str]]:
    """openpyxl's type stubs do not describe a read-only sheet."""
    rows = []
    for row in sheet.iter_rows():
        count.take(len(row) + 1)
        cells = []
        for cell in row:
            cells.append(text := shown(cell))
            characters.take(len(text))
        while cells and not cells[-1]:
            cells.pop()
        rows.append(cells)
    return rows


def _layout(source: IO[bytes]) -> _Layout:
    """openpyxl reports these only in the mode that builds every cell of a merged range."""
    layout, tags = _Layout(), ("{*}col", "{*}row", "{*}mergeCell")
    for _, element in etree.iterparse(source, tag=tags, resolve_entities=False):
        hidden = element.get("hidden") in ("1", "true")
        if element.tag.endswith("mergeCell"):
            layout.merged.append(element.attrib["ref"])
        elif hidden and element.tag.endswith("row"):
            layout.hidden_rows.add(int(element.get("r", "1")))
        elif hidden:
            first, last = int(element.attrib["min"]), int(element.attrib["max"])
            layout.hidden_columns.append(slice(first - 1, min(last, MOST_COLUMNS)))
        for cell in (formula.getparent() for formula in element.iter("{*}f")):
            if cell.get("t") != "str" and not cell.findtext("{*}v"):
                layout.uncalculated.append(cell.get("r", "A1"))
        element.clear()
    return layout


def _fill_merged(rows: list[list[str]], merged: list[str], count: _Allowance) -> None:
    """A value that spans rows holds for each of them that has a run."""
    header_at = best_header(rows, field_named).position
    for reference in merged:
        left, top, _, bottom = (bound or 1 for bound in range_boundaries(reference))
        if header_at < top - 1 < len(rows) and left <= len(rows[top - 1]):
            count.take(left * max(min(bottom, len(rows)) - top, 0))
            for cells in filter(any, rows[top:bottom]):
                cells += [""] * (left - len(cells))
                cells[left - 1] = rows[top - 1][left - 1]
