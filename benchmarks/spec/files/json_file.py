"""JSON, with the line of each field."""

import json
import re
from functools import partial

from benchmarks.spec.files.limits import FILE, ValueCount
from benchmarks.spec.problems import refusal
from benchmarks.spec.written_request import Given

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"?(\s*+:)?')


def read(text: str, *, with_lines: bool = True) -> object:
    structure = _STRING.sub("", text)
    ValueCount().add(sum(map(structure.count, ",[{")))  # one of these comes before each value
    try:
        json.loads(text)  # so that an error's column is that of the text as it was written
        marked = _with_line_numbers(text) if with_lines else text
        hook = partial(_object, with_lines=with_lines)
        return json.loads(marked, object_pairs_hook=hook, parse_float=_as_written)
    except json.JSONDecodeError as error:
        cause = (
            f"This is not JSON: {error.msg.lower().removesuffix(' at')} at column {error.colno}."
        )
        raise refusal(FILE, cause + _hint(text, error.pos), f"Line {error.lineno}") from None
    except (ValueError, RecursionError):
        raise refusal(FILE, "This JSON is nested too deeply, or has an endless number.") from None


def _as_written(number: str) -> str | float:
    """cuDNN 9.10 is not 9.1."""
    return number if re.fullmatch(r"\d+\.\d+0", number) else float(number)


def _with_line_numbers(text: str) -> str:
    """Puts its line's number in front of each name."""
    line, counted = 1, 0

    def marked(string: re.Match[str]) -> str:
        nonlocal line, counted
        line, counted = line + text.count("\n", counted, string.start()), string.start()
        return f'"{line} {string[0][1:]}' if string[1] else string[0]

    return _STRING.sub(marked, text)


def _object(pairs: list[tuple[str, object]], with_lines: bool) -> Given:
    found = Given()
    for name, value in pairs:
        place = ""
        if with_lines:
            line, _, name = name.partition(" ")
            place = f"Line {line}"
        found.place = found.place or place
        found.put(name, value, place)
    return found


def _hint(text: str, at: int) -> str:
    if re.match(r",?\s*[]}]", text[at:]) and "," in text[: at + 1].rstrip(" \t\n]}")[-1:]:
        return " Remove the comma after the last entry."
    if text[at : at + 1] in ("'", "“", "”", "„"):
        return ' Use plain double quotes: ".'
    return " JSON has no comments; YAML has." if text[at : at + 1] in ("/", "#") else ""
