"""A test plan: a header that names fields, and a variant in each row below it."""

import itertools
import re
from collections.abc import Iterator

from benchmarks.spec.files.csv_rows import MOST_COLUMNS, BadRow, Row, find_header, rows_of
from benchmarks.spec.files.limits import FILE, ValueCount
from benchmarks.spec.files.remarks import holds_remarks
from benchmarks.spec.names import field_named
from benchmarks.spec.problems import InvalidRequest, Problem, nearest, quoted, refusal
from benchmarks.spec.schema import FIELDS
from benchmarks.spec.written_request import Given, unknown_field

NO_HEADER = (
    "No row names the columns. A plan needs a header such as framework,topology,batch_size; "
    "any other request is YAML, JSON or XML."
)
_NO_VALUE = ("-", "–", "—", "n/a", "na", "none", "null", "nan")


def read(text: str) -> Given:
    delimiter, (known, at) = find_header(text, field_named)
    rows = list(_rows(text, delimiter))
    if not known:
        number, cells = rows[0] if len(rows) > 1 else (0, [])
        near = (one for one in cells[:MOST_COLUMNS] if nearest(one, FIELDS))
        misspelt = (unknown_field(one, f"Row {number}") for one in near)
        raise InvalidRequest([Problem(FILE, NO_HEADER), *misspelt])
    plan, (number, header) = Given(), rows[at]
    plan.notes += _above_the_header(rows[:at], header)
    body = [row for row in rows[at + 1 :] if row[1] != header and not _is_comment(row[1])]
    if not body:
        raise refusal(FILE, "The plan has a header, but no run below it.", f"Row {number}")
    names = _columns(rows[at], body, plan)
    plan["variants"] = [_variant(row, names, delimiter) for row in body]
    return plan


def has_header(text: str) -> bool:
    """Whether an early row names more than one field."""
    _, header = find_header(text, field_named)
    return header.known > 1


def _rows(text: str, delimiter: str) -> Iterator[Row]:
    """The rows that are not empty, within the limit on a request's values."""
    count = ValueCount()
    try:
        for number, cells in rows_of(text, delimiter):
            count.add(1 + len(cells) - cells.count(""))
            yield number, cells
    except BadRow as error:
        raise refusal(FILE, error.cause, error.place) from None


def _above_the_header(rows: list[Row], header: list[str]) -> Iterator[str]:
    """Names each row that is more than a title: it may have been meant as a run or a setting."""
    cells_of_a_run = min(len(list(filter(None, header))), 2)
    for number, cells in rows:
        filled = list(filter(None, cells))
        if len(filled) >= cells_of_a_run or field_named(filled[0].partition(":")[0]):
            yield f"Row {number} is above the header, so {quoted(', '.join(filled))} is ignored."


def _is_comment(cells: list[str]) -> bool:
    return bool(re.match(r"#(\s|$)", cells[0])) and not any(cells[2:])


def _columns(header_row: Row, body: list[Row], plan: Given) -> list[str | None]:
    """The field of each column: blank where it has no heading, and None where it is not read."""
    place, header = f"Row {header_row[0]}", header_row[1]
    if any(header[MOST_COLUMNS:]):
        raise refusal(FILE, f"A plan may have {MOST_COLUMNS} columns.", place)
    names: list[str | None] = []
    for index, heading in enumerate(header):
        name = field_named(heading)
        column = (cells[index] for _, cells in body if index < len(cells))
        if heading and not name and holds_remarks(heading, column):
            plan.notes.append(f"The column {quoted(heading)} is ignored.")
            plan.remarks += () if heading.startswith("#") else (heading,)
        elif heading and not name:
            problem = unknown_field(heading, place)
            hint = " To have a column ignored, start its heading with #."
            plan.problems.append(Problem(problem.field, problem.message + hint, place))
        elif name and name in names:
            plan.problems.append(Problem(name, f"Two columns are {quoted(name)}. Keep one.", place))
            name = None
        names.append(name if heading else "")
    return names


def _variant(row: Row, names: list[str | None], delimiter: str) -> Given:
    number, cells = row
    variant = Given(f"Row {number}")
    for name, cell in zip(itertools.chain(names, itertools.repeat("")), cells, strict=False):
        if not cell or name is None:
            continue
        own_words = name == "name" or "." in name
        if cell.lower() in _NO_VALUE and not own_words:
            continue
        if not name:
            message = f"{quoted(cell)} is in a column that has no heading."
            if len(cells) > len(names):
                message += f' In CSV, a value with "{delimiter}" in it needs quotation marks.'
            variant.problems.append(Problem(FILE, message, variant.place))
        elif delimiter == ";" and name == "budget" and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", cell):
            message = f"{quoted(cell)} could be thousands or a fraction. Write no point."
            variant.problems.append(Problem(name, message, variant.place))
        else:
            variant[name] = cell
    return variant
