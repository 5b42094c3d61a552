"""A workbook whose rows are written as XML here, and all else by openpyxl.

openpyxl makes several objects for each cell. With it alone, `scripts/bench downloads` took 30 s for
the three million cells of 1,000 runs.
"""

import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from datetime import datetime
from decimal import Decimal
from math import isfinite
from typing import IO, Any
from xml.sax.saxutils import escape
from zipfile import ZIP_DEFLATED, ZipFile

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils.datetime import to_excel

_EXCEL_CHARACTERS = 32_767
_ILLEGAL_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_END_OF_ROWS = b"</sheetData>"
_BYTES_IN_MEMORY = 2**20
_PLAIN_ZIP_BYTES = 2**30


class Book(Workbook):
    def __init__(self) -> None:
        super().__init__(write_only=True)
        self._rows: dict[Any, IO[bytes]] = {}  # by sheet
        self._files = ExitStack()

    def style(self, sheet: Any, **attributes: object) -> str:
        """For `cell_xml`. The attributes are those of openpyxl's cells."""
        cell: Any = WriteOnlyCell(sheet)
        for name, value in attributes.items():
            setattr(cell, name, value)
        return f' s="{cell.style_id}"'

    def add_rows(self, sheet: Any, rows_xml: Iterable[str]) -> None:
        """They follow the rows that the sheet itself was given."""
        if sheet not in self._rows:
            spool = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115 - `write` closes it
            self._rows[sheet] = self._files.enter_context(spool)
        self._rows[sheet].write("".join(rows_xml).encode())

    def write(self, file: IO[bytes]) -> None:
        with self._files, tempfile.TemporaryFile() as frame:
            self.save(frame)
            rows_in = {sheet.path.lstrip("/"): rows for sheet, rows in self._rows.items()}
            with ZipFile(frame) as old, ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as new:
                for name in old.namelist():
                    if name in rows_in:
                        _write_sheet(new, name, old.read(name), rows_in[name])
                    else:
                        new.writestr(name, old.read(name))


def _write_sheet(archive: ZipFile, name: str, frame: bytes, rows: IO[bytes]) -> None:
    before, after = frame.split(_END_OF_ROWS)
    with archive.open(name, "w", force_zip64=rows.tell() > _PLAIN_ZIP_BYTES) as sheet:
        sheet.write(before)
        rows.seek(0)
        shutil.copyfileobj(rows, sheet)
        sheet.write(_END_OF_ROWS + after)


def row_xml(number: int, cells_xml: Iterable[str], height_points: int | None = None) -> str:
    """A cell's column follows from its place in the row."""
    height = f' ht="{height_points}" customHeight="1"' if height_points else ""
    return f'<row r="{number}"{height}>{"".join(cells_xml)}</row>'


def cell_xml(value: object, style: str = "") -> str:
    """Text is never taken for a formula or an error. NaN and infinity leave the cell blank."""
    if isinstance(value, float):
        return f"<c{style}><v>{value}</v></c>" if isfinite(value) else "<c/>"
    if value is None or value == "":
        return "<c/>"
    if isinstance(value, str):
        text = escape(legal(value), {"\r": "&#13;"})
        return f'<c{style} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
    if isinstance(value, bool):
        return f'<c t="b"><v>{value:d}</v></c>'
    if isinstance(value, int | Decimal):
        return f"<c><v>{value}</v></c>"
    if isinstance(value, datetime):
        return cell_xml(float(to_excel(value)), style)  # type: ignore[no-untyped-call]
    raise TypeError(f"A cell cannot hold a {type(value).__name__}.")


def column_xml(values: Sequence[object]) -> Iterable[str]:
    """Cells without a style, for values of one type or None. Each value is written only once."""
    written = {
        one: f"<c><v>{one}</v></c>" if type(one) is float and isfinite(one) else cell_xml(one)
        for one in set(values)
    }
    return map(written.__getitem__, values)


def legal(text: str) -> str:
    """Other text would make a file that cannot be opened, or be cut short in silence."""
    text = _ILLEGAL_IN_XML.sub("\ufffd", text)
    return text if len(text) <= _EXCEL_CHARACTERS else f"{text[: _EXCEL_CHARACTERS - 1]}…"
