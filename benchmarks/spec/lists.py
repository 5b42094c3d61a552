"""Several values in one text, for cells, XML elements, form fields and command-line options."""

import re
from itertools import pairwise

from benchmarks.spec.files.limits import MAX_VALUES
from benchmarks.spec.problems import quoted

_BETWEEN = re.compile(r"(?:(?<!\s)\s++)?(?:[;|\n]\s*|,\s+)")
_ONE_OR_TWO = re.compile(r"([1-9]\d{0,2})[, ]([1-9]\d\d)")
_DECIMAL_OR_TWO = re.compile(r"[1-9]\d*,[1-9]\d*")


class Typed(str):
    """From the form or the command line, where a comma may separate values even in 1,5."""

    __slots__ = ()


def entries(value: object, numbers: str = "") -> list[object]:
    """Splits a value into the entries that it lists.

    `numbers` is "whole" or "decimal" where a comma could also be part of a number.
    """
    if isinstance(value, list):
        for first, second in pairwise(value if numbers == "whole" else ()):
            if re.fullmatch(r"0\d\d", str(second)):  # YAML has split a number at its comma
                raise ValueError(
                    f'"{first},{second}" could be one number or two. Write no comma within one.'
                )
        return value
    if not isinstance(value, str):
        return [value]
    if sum(map(value.count, ",;|\n")) > MAX_VALUES:
        raise ValueError(f"A request may have {MAX_VALUES:,} values. Split it.")
    inner = value.strip()
    if inner.startswith("[") and inner.endswith("]"):
        inner = inner[1:-1].replace(",", ", ")
    pieces = _BETWEEN.split(inner.rstrip(",; "))
    if numbers == "decimal" and isinstance(value, Typed):
        for piece in filter(_DECIMAL_OR_TWO.fullmatch, pieces):
            if not _ONE_OR_TWO.fullmatch(piece):  # which could be thousands, too
                one, two = piece.replace(",", "."), piece.replace(",", ", ")
                raise ValueError(f'"{piece}" could be one number or two. Write "{one}" or "{two}".')
    return [part.strip() for piece in pieces for part in _parts(piece, numbers)]


def as_typed(text: str) -> str:
    """Separates the numbers typed into a field whose help says that commas separate values.

    64,128 becomes two values. 1,280 could be one number, so it is left as it is.
    """
    pieces = _BETWEEN.split(text)
    return ", ".join(
        piece if _may_be_thousands(piece) else re.sub(r",(?=[1-9])|(?<=\d) +(?=[1-9])", ", ", piece)
        for piece in pieces
    )


def _may_be_thousands(piece: str) -> bool:
    """Whether the one number would be as usual a size or a clock as the two."""
    if not (found := _ONE_OR_TWO.fullmatch(piece.strip())):
        return False
    first, second, whole = int(found[1]), int(found[2]), int(found[1] + found[2])
    if first.bit_count() == second.bit_count() == 1:  # two powers of two
        return False
    return first < 10 or (first < 100 and (whole % 500 == 0 or whole % 1024 == 0))


def _parts(piece: str, numbers: str) -> list[str]:
    if numbers and _ONE_OR_TWO.fullmatch(piece):
        one, two = re.sub("[, ]", "", piece), re.sub("[, ]", ", ", piece)
        raise ValueError(f'{quoted(piece)} could be one number or two. Write "{one}" or "{two}".')
    within = r"[\d.]+(,\d+)*,0\d*(\.\d+)?" if numbers == "whole" else r"[^.,]*\d,\d[^.,]*+"
    return [piece] if numbers and re.fullmatch(within, piece) else piece.split(",")
