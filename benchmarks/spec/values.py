"""Reading single values as people write them. Each raises ValueError with a sentence."""

import math
import re
import unicodedata
from collections.abc import Collection
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache

from benchmarks.spec import dates
from benchmarks.spec.problems import either, quoted, unknown
from benchmarks.text_files import Decoded, NotText, decoded

MAX_TEXT = 200
MAX_MODEL_BYTES = 2**20
MIN_MEMORY_BYTES = 16 * 2**20
MAX_MEMORY_BYTES = 2**50
MAX_WALL_TIME = timedelta(days=365)

_TRUTH = {"true": True, "yes": True, "y": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "n": False, "off": False, "0": False}
_LONGEST_TIDIED = 100 * MAX_TEXT
_UNIT_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_NUMBER = r"(\d{1,15}(?:[.,]\d+)?)"
_FENCED = re.compile(r"(?s)(\s*+)```\w*+ *+(\n.*)```")  # as copied from Markdown
_INVISIBLE = dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])  # from copy and paste


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def text(value: object) -> str:
    finite = isinstance(value, float) and math.isfinite(value)
    if isinstance(value, bool) or not (finite or isinstance(value, str | int)):
        raise ValueError(f"Expected one text or number, not {quoted(value)}.")
    line = str(value)
    if len(line) <= _LONGEST_TIDIED:
        line = " ".join(line.translate(_INVISIBLE).split())
    if len(line) > MAX_TEXT:
        raise ValueError(f"Use at most {MAX_TEXT} characters; this has {len(line):,}.")
    if any(unicodedata.category(c) in ("Cc", "Cs") or c in "\ufffe\uffff" for c in line):
        raise ValueError("Control characters are not allowed.")
    return line


def required_text(value: object, if_blank: str) -> str:
    """Reads a text. Raises ValueError with the sentence `if_blank` if it is blank."""
    if not (line := text(value)):
        raise ValueError(if_blank)
    return line


@lru_cache(maxsize=4096)
def squeezed(name: str) -> str:
    """Case, spaces and separators do not tell names apart."""
    plain = unicodedata.normalize("NFKC", name).translate(_INVISIBLE).lower()
    return re.sub(r"[\s_/\u2010-\u2015\u2212-]", "", plain)


def one_of(what: str, value: object, names: Collection[str]) -> str:
    wanted = squeezed(text(value))
    for name in names:
        if squeezed(name) == wanted:
            return name
    raise ValueError(unknown(what, value, names))


def boolean(value: object, expected: str = "true or false") -> bool:
    truth = _TRUTH.get(str(value).translate(_INVISIBLE).strip().lower())
    if truth is None:
        raise ValueError(f"Expected {expected}, not {quoted(value)}.")
    return truth


def count(value: object, lowest: int, highest: int, words: Collection[str] = ()) -> int:
    """`words` are what the caller accepts in place of a number, for the message."""
    written = text(value).lower()
    if re.fullmatch(r"[1-9][0-9]{0,2}[.,][0-9]{3}", written):
        plain = re.sub("[.,]", "", written)
        raise ValueError(f"{quoted(value)} could be thousands or a fraction. Write {plain}.")
    digits = re.sub(r"[.,]0{1,2}$", "", _ungrouped(written))
    if re.fullmatch(r"[1-9]([.,]\d{1,9})?e\+?0?\d", written):
        digits = f"{Decimal(written.replace(',', '.')).normalize():f}"
    if re.fullmatch(r"\+?[0-9]{1,12}", digits) and lowest <= int(digits) <= highest:
        return int(digits)
    expected = either([f"a whole number from {lowest} to {highest:,}", *map(quoted, words)])
    raise ValueError(f"Expected {expected}, not {quoted(value)}.")


def _ungrouped(written: str) -> str:
    """Removes the marks between thousands, where they cannot be a decimal mark."""
    found = re.fullmatch(r"([1-9]\d{0,2}([ '’.,])\d{3}(?:\2\d{3})*)((?!\2)[.,]\d+)?", written)
    if not found or (found[2] in ".," and found[1].count(found[2]) == 1 and not found[3]):
        return written
    return found[1].replace(found[2], "") + (found[3] or "")


def decimal(written: str) -> float:
    """Reads a number with a point or a decimal comma. Returns NaN if it is no number."""
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", written):
        raise _in_doubt(written)
    try:
        return float(_ungrouped(written).replace(",", "."))
    except ValueError:
        return math.nan


def _in_doubt(written: str) -> ValueError:
    whole, fraction = written.replace(",", ""), written.replace(",", ".")
    return ValueError(
        f"{quoted(written)} could be thousands or a fraction. Write {whole} or {fraction}."
    )


def version(value: object, prefix: str) -> str:
    found = re.fullmatch(
        rf"(?:{prefix}[ _-]?)?v?([0-9]+(?:,[0-9]+|(?:\.[0-9]+)*))", text(value).lower()
    )
    if not found:
        raise ValueError(f"Expected a version such as 9 or 12.6, not {quoted(value)}.")
    return found[1].replace(",", ".")


def duration(value: object) -> timedelta:
    """Reads a duration, such as 30m or HH:MM:SS. A bare number is seconds."""
    written = text(value).lower()
    if found := re.fullmatch(rf"{_NUMBER} ?(s|min|m|h|d)?", written):
        seconds = decimal(found[1]) * _UNIT_SECONDS[found[2] or "s"]
    elif found := re.fullmatch(r"(?:(\d{1,6}):)?(\d{1,6}):([0-5]\d):([0-5]\d)", written):
        parts = zip(found.groups("0"), (86400, 3600, 60, 1), strict=True)
        seconds = sum(int(part) * unit for part, unit in parts)
    else:
        raise ValueError(f"Write 90s, 30m, 2h, HH:MM:SS or DD:HH:MM:SS, not {quoted(value)}.")
    if not 1 <= seconds <= MAX_WALL_TIME.total_seconds():
        raise ValueError(f"Allow from 1 second to {MAX_WALL_TIME.days} days, not {quoted(value)}.")
    return timedelta(seconds=seconds)


def memory_bytes(value: object) -> int:
    """Units are binary, as in Docker and Slurm. A bare number could be any of them."""
    found = re.fullmatch(rf"{_NUMBER} ?([kmgt])(?:i?b)?", text(value).lower())
    if not found:
        raise ValueError(f"Write a size with its unit, such as 512M or 8G, not {quoted(value)}.")
    size = int(decimal(found[1]) * 1024 ** ("kmgt".index(found[2]) + 1))
    if not MIN_MEMORY_BYTES <= size <= MAX_MEMORY_BYTES:
        raise ValueError(f"Allow from 16M to 1024T, not {quoted(value)}.")
    return size


def moment(value: object, zone: tzinfo = UTC) -> datetime:
    """Reads a date and time. It is taken to be in `zone`, unless it names its own offset."""
    written = dates.as_iso(text(value))
    try:
        given = datetime.fromisoformat(written)
        first, second = (given.replace(tzinfo=given.tzinfo or zone, fold=fold) for fold in (0, 1))
        instant = first.astimezone(UTC)
    except (ValueError, OverflowError):
        raise dates.unreadable(value) from None
    if first.utcoffset() != second.utcoffset():
        raise ValueError(
            f"The clocks change at that time in {zone}. Add an offset, such as +01:00."
        )
    if not 2000 <= instant.year < 3000:
        raise ValueError(f"{quoted(value)} is not in this millennium.")
    return instant


def money(value: object) -> Decimal:
    written = format(Decimal(repr(value)), "f") if type(value) is float else text(value)
    written = written.strip("$€£¥₹₽₩ ")  # as a spreadsheet shows a sum
    if re.fullmatch(r"\d([.,]\d{1,15})?[eE][+-]?\d\d?", written):
        written = f"{Decimal(written.replace(',', '.')).normalize():f}"
    if re.fullmatch(r"-[\d.,]+", written):
        raise ValueError("It cannot be negative. Leave it out for no limit.")
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", written):
        raise _in_doubt(written)
    written = _ungrouped(written)
    if not re.fullmatch(r"[0-9]{1,9}([.,][0-9]{1,6})?", written):
        raise ValueError(f"Write a sum such as 12.50, not {quoted(value)}.")
    return Decimal(written.replace(",", "."))


def shape(value: object) -> tuple[int, ...]:
    written = "x".join(map(text, value[:9])) if isinstance(value, list) else text(value)
    sizes = re.split(r" ?[x×,*] ?| ", written.lower().strip("[]()"))
    if len(sizes) > 8 or not all(re.fullmatch(r"[1-9][0-9]{0,8}", size) for size in sizes):
        raise ValueError(f"Write the sizes of one item, such as 3x224x224, not {quoted(value)}.")
    return tuple(map(int, sizes))


def model_text(value: object) -> str:
    """Reads a prototxt from a text, or from a file's bytes in any encoding that editors save."""
    if isinstance(value, str | bytes) and len(value) > MAX_MODEL_BYTES:
        raise ValueError("A prototxt may have 1 MiB. Upload the definition, not the .caffemodel.")
    if not isinstance(value, str | bytes):
        raise ValueError(f"Expected the text of a prototxt, not {quoted(value)}.")
    return file_text(value, "Upload the .prototxt, not the .caffemodel.").text


def file_text(content: str | bytes, remedy: str) -> Decoded:
    """Decodes a text file, with Unix line ends. `remedy` ends the refusal of any other file."""
    try:
        found = decoded(content) if isinstance(content, bytes) else Decoded(content, "")
    except NotText as error:
        raise ValueError(f"{error} {remedy}") from None
    written = found.text.lstrip("\ufeff").removesuffix("\x1a")
    written = written.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if odd := re.search("[\x00-\x08\x0e-\x1f\ud800-\udfff]", written):
        line = written.count("\n", 0, odd.start()) + 1
        cause = f"Line {line} has the control character {odd[0]!a}, so this is not text"
        raise ValueError(f"{cause}. {remedy}")
    if fenced := _FENCED.fullmatch(written.rstrip()):
        written = fenced[1] + fenced[2]  # the lines keep their numbers
    if not written.strip():
        raise ValueError("The file is empty.")
    return Decoded(written, found.code_page)
