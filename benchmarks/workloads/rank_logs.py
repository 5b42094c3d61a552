"""Reading the log of several ranks, as `scripts/launcher.py` writes it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_FAILED_FIRST = re.compile(r"Rank (\d{1,4}) failed first, with status (\d{1,3})\.")
_LABEL = re.compile(r"\[rank(\d{1,4})\]: ?")


class FailedRank(NamedTuple):
    rank: int
    status: int  # 0 if it left while the others still needed it
    lines: list[str]  # its own, without their labels


def failed_rank(lines: Sequence[str]) -> FailedRank | None:
    """The rank that failed first. What its peers then printed are only symptoms."""
    verdict = next(filter(None, map(_FAILED_FIRST.fullmatch, reversed(lines))), None)
    if verdict is None:
        return None
    rank, own = int(verdict[1]), []
    for line in lines:
        label = _LABEL.match(line)
        if (int(label[1]) if label else 0) == rank and line != verdict.string:
            own.append(line[label.end() :].strip() if label else line)
    return FailedRank(rank, int(verdict[2]), own)
