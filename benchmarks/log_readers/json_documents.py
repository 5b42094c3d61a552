"""The JSON objects in a log, which may have other lines around them."""

import json
from collections.abc import Iterator, Sequence
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from benchmarks.log_readers.lines import BadLog, Line

_Document = TypeVar("_Document", bound=BaseModel)
_MOST_TRIES = 20  # at lines that start like an object and are none


def objects_in(lines: Sequence[Line]) -> Iterator[tuple[int, dict[str, object]]]:
    """Each that starts a line, with that line's number."""
    text = "\n".join(line.printed for line in lines)
    decoder, start, end, failures = json.JSONDecoder(), 0, 0, 0
    for line in lines:
        if start >= end and line.printed.lstrip().startswith("{") and failures < _MOST_TRIES:
            try:
                found, end = decoder.raw_decode(text, text.index("{", start))
                yield line.number, found
            except (ValueError, RecursionError):
                failures += 1
        start += len(line.printed) + 1


def validated(model: type[_Document], document: object, program: str) -> _Document:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))[:200]
        raise BadLog(f"This is not as {program} writes it, at {where}: {problem['msg']}.") from None
