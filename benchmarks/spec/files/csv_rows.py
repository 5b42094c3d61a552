"""The rows of a CSV file, for plans and job files alike."""

import csv
import io
import itertools
from collections.abc import Iterator

Row = tuple[int, list[str]]  # numbered as a spreadsheet shows it

_MOST_ROWS = 2**20  # as in a spreadsheet
_LONGEST_LINE = 2**20
_END = "\ue000"  # a last line, which a quotation that is never closed takes in


class BadRow(ValueError):
    def __init__(self, number: int, cause: str) -> None:
        self.place, self.cause = f"Row {number}", cause
        super().__init__(f"{self.place}: {cause}")


def rows_of(text: str, delimiter: str) -> Iterator[Row]:
    """Without the empty ones. Raises BadRow."""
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
