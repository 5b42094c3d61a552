"""Text on its way in from a user's file, and on its way out to a spreadsheet."""

import math
import re
from dataclasses import dataclass

_UNICODE = ("ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32")
# With more candidates, a short Western file is often taken for another alphabet.
_CODE_PAGES = {
    "cp1252": "Windows-1252",
    "cp1251": "Windows-1251",
    "gbk": "GBK",
    "cp932": "Shift-JIS",
}
# A plain negative number is no formula.
_FORMULA = re.compile(r"[\t\r]|\s*+(?!-\d+(\.\d+)?\Z)[=+@-]")


class NotText(ValueError):
    """Its text is for the user."""


@dataclass(frozen=True)
class Decoded:
    text: str
    code_page: str  # blank for Unicode; any other encoding can only be guessed


def decoded(content: bytes) -> Decoded:
    """Raises NotText."""
    from charset_normalizer import from_bytes  # most commands read no file

    fitting = from_bytes(content, threshold=math.inf, cp_isolation=[*_UNICODE, *_CODE_PAGES])
    # The best comes first, but it would rank nonsense above an emoji or a progress bar in UTF-8.
    plain = () if b"\0" in content[:2] else ("ascii", "utf_8")  # UTF-16 may pass for these
    found = min(fitting, key=lambda match: match.encoding not in plain, default=None)
    if found is None:
        raise NotText("This is not text, or its encoding is unknown: UTF-8 is always read.")
    return Decoded(str(found), _CODE_PAGES.get(found.encoding, ""))


def csv_cell(value: object) -> object:
    """Puts an apostrophe before text that starts like a formula, which a spreadsheet would run."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def without_apostrophe(cell: str) -> str:
    """Undoes `csv_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
