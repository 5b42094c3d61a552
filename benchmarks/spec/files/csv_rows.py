"""The rows of a CSV file, its delimiter and its header, for plans and job files alike."""

import csv
import io
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

Row = tuple[int, list[str]]  # numbered as a spreadsheet shows it
# The name of the column that a heading stands for, or None for a heading that is not known.
ColumnNamed = Callable[[str], str | None]

MOST_COLUMNS = 256
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 50
_HEADER_WITHIN_CHARACTERS = 65536
_MOST_ROWS = 2**20  # as in a spreadsheet
_LONGEST_LINE = 2**20
_END = "\ue000"  # a last line, which a quotation that is never closed takes in


class BadRow(ValueError):
    def __init__(self, number: int, cause: str) -> None:
        self.place, self.cause = f"Row {number}", cause
        super().__init__(f"{self.place}: {cause}")


class Header(NamedTuple):
    known: int  # how many known columns it names
    position: int  # among the rows that were searched


def best_header(rows: Iterable[Sequence[str]], column_named: ColumnNamed) -> Header:
    """The first of the early rows that name the most columns."""
    early = itertools.islice(rows, _HEADER_WITHIN_ROWS)
    counts = [len(set(map(column_named, cells[:MOST_COLUMNS])) - {None}) for cells in early] or [0]
    return Header(max(counts), counts.index(max(counts)))


def find_header(text: str, column_named: ColumnNamed) -> tuple[str, Header]:
    """The delimiter with which a header names the most columns, and that header."""

    def tried(delimiter: str) -> tuple[Header, int]:
        rows = []
        with suppress(BadRow):  # the delimiter may be the wrong one, and the text is cut short
            early = rows_of(text[:_HEADER_WITHIN_CHARACTERS], delimiter)
            for _, cells in itertools.islice(early, _HEADER_WITHIN_ROWS):
                rows.append(cells)
        header = best_header(rows, column_named)
        return header, len(rows[header.position]) if rows else 0

    found = {delimiter: tried(delimiter) for delimiter in _DELIMITERS}
    best = max(found, key=lambda delimiter: (found[delimiter][0].known, found[delimiter][1]))
    return best, found[best][0]


def rows_of(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not empty. Raises BadRow."""
    reader = csv.reader(_lines(text), delimiter=delimiter, skipinitialspace=True)
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if cells and cells[-1].endswith(f"\n{_END}"):
                raise BadRow(number, 'A quotation mark (") is never closed.')
            if "".join(cells).strip() not in ("", _END):
                yield number, list(map(str.strip, cells))
    except csv.Error:
        cause = 'A cell is too long, or a quotation mark (") is never closed.'
        raise BadRow(number + 1, cause) from None


def _lines(text: str) -> Iterator[str]:
    if text.count("\n") > _MOST_ROWS:
        raise BadRow(_MOST_ROWS + 1, f"A file may have {_MOST_ROWS:,} rows, empty ones included.")
    for number, line in enumerate(itertools.chain(io.StringIO(f"{text}\n"), [_END]), 1):
        if len(line) > _LONGEST_LINE:
            raise BadRow(number, f"A row may have {_LONGEST_LINE:,} characters.")
        yield line
