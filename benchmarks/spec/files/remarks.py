"""Telling a plan's columns of remarks from fields that are misspelt."""

import re
from collections.abc import Iterable

from benchmarks.spec.names import KNOWN_NAMES
from benchmarks.spec.problems import nearest
from benchmarks.spec.schema import FIELDS
from benchmarks.spec.values import MAX_TEXT

_REMARK_WORDS = {
    *("remark", "note", "comment", "description", "memo", "why", "reason", "purpose"),
    *("author", "owner", "status", "ticket"),
}
# A heading with one of these was meant to set something.
_FIELD_WORDS = {word for name in KNOWN_NAMES for word in name.split("_")} | {
    *("network", "net", "card", "device", "machine", "node", "dtype", "due"),
    *("version", "timeout", "step", "trial", "ram", "bs"),
}
_NEAR_MISS = 0.7
_SETTING = re.compile(r"(?i)[\d\s.,;%+-]+|true|false|on|off")


def holds_remarks(heading: str, cells: Iterable[str]) -> bool:
    """For a heading that names no field. Leaving out a column of settings would change the runs."""
    spelt = re.findall(r"[^\W\d_]+", heading[:MAX_TEXT].lower())
    words = {*spelt, *(word.removesuffix("s") for word in spelt)}
    if heading.startswith("#") or words & _REMARK_WORDS:
        return True
    if words & _FIELD_WORDS or nearest(heading, FIELDS, _NEAR_MISS):
        return False
    filled = list(filter(None, cells))
    return not filled or not all(map(_SETTING.fullmatch, filled))
