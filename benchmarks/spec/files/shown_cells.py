"""What a spreadsheet shows in a cell. openpyxl gives the value and its format, but applies none."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache
from typing import NamedTuple

from openpyxl.cell.read_only import ReadOnlyCell

_PART = re.compile(
    r"""(?P<skipped>\[[^\]]*\]|[_*].)  # a colour, a condition or a currency; padding
    |"(?P<quoted>[^"]*)"|\\(?P<escaped>.)
    |(?P<digits>(?i:general)|@|[#?0.][#?0,.]*(?:[Ee][+-]0+)?)
    |(?P<plain>.)""",
    re.VERBOSE,
)
_LONGEST_FORMAT = 255  # as in Excel
_ROUNDING = Context(prec=600, rounding=ROUND_HALF_UP)  # holds any float with any decimals


class _Format(NamedTuple):
    before: str = ""
    digits: str = "General"
    after: str = ""
    percent: bool = False


def shown(cell: ReadOnlyCell) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() | float():
            return _number(Decimal(f"{value:.15g}"), _format(cell.number_format))
        case datetime():  # in ISO 8601, because the order that is shown may depend on the reader
            with_time = "h" in cell.number_format.lower()
            return value.isoformat(" ", "seconds") if with_time else value.date().isoformat()
        case time():
            seconds = value.hour * 3600 + value.minute * 60 + value.second
            return _duration(seconds, cell.number_format)
        case timedelta():
            return _duration(round(value.total_seconds()), cell.number_format)
        case _:
            return str(value).replace("_x000D_", "").strip()


def _duration(all_seconds: int, number_format: str) -> str:
    """A typed 1:30 is stored as hours and minutes, though it may have meant 90 seconds."""
    all_minutes, seconds = divmod(all_seconds, 60)
    hours, minutes = divmod(all_minutes, 60)
    if "h" not in number_format.lower():
        return f"{all_minutes}:{seconds:02}"
    with_seconds = "s" in number_format.lower()
    return f"{hours}:{minutes:02}:{seconds:02}" if with_seconds else f"{hours}:{minutes:02}"


@lru_cache(maxsize=256)
def _format(number_format: str) -> _Format:
    """Its first section, which is for positive numbers. A fraction or a mask counts as none."""
    texts, digits, percent = [""], [], False
    for part in _PART.finditer(number_format[:_LONGEST_FORMAT]):
        if part["plain"] == ";":
            break
        if part["digits"]:
            digits.append(part["digits"])
            texts.append("")
        else:
            texts[-1] += part["quoted"] or part["escaped"] or part["plain"] or ""
            percent = percent or part["plain"] == "%"
    return _Format(texts[0], digits[0], texts[1], percent) if len(digits) == 1 else _Format()


def _number(value: Decimal, form: _Format) -> str:
    value = value * 100 if form.percent else value
    if form.digits.lower() in ("general", "@"):
        return f"{form.before}{value:f}{form.after}".strip()
    mantissa, scientific, _ = form.digits.upper().partition("E")
    unscaled = mantissa.rstrip(",")  # each comma at the end divides by a thousand
    value = value.scaleb(3 * (len(unscaled) - len(mantissa)))
    whole, _, decimals = unscaled.partition(".")
    if scientific:
        digits = f"{float(value):.{len(decimals)}E}"
    else:
        rounded = _ROUNDING.quantize(value, Decimal(1).scaleb(-len(decimals)))
        left, _, right = format(rounded, ",f" if "," in whole else "f").partition(".")
        right = right.rstrip("0").ljust(decimals.count("0"), "0")
        digits = f"{left}.{right}" if right else left
    return f"{form.before}{digits}{form.after}".strip()
