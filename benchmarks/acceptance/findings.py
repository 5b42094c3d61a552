"""What an acceptance concludes."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from benchmarks.acceptance.evidence import Check, Observation, Task

_NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")


class Verdict(StrEnum):
    """From the best to the worst."""

    PASS = "pass"
    INCONCLUSIVE = "inconclusive"
    FAIL = "fail"

    @classmethod
    def worst(cls, verdicts: Iterable["Verdict"]) -> "Verdict":
        return max(verdicts, key=list(cls).index, default=cls.PASS)


class Kind(StrEnum):
    SLOW = "slow"
    HOT = "hot"
    HARDWARE_SLOWDOWN = "hardware_slowdown"
    SLOW_COLLECTIVE = "slow_collective"
    SLOW_LINK = "slow_link"
    PCIE = "pcie"
    NVLINK = "nvlink"
    MEMORY_ERRORS = "memory_errors"
    XID = "xid"
    WRONG_ARITHMETIC = "wrong_arithmetic"
    LOST = "lost"
    UNTESTED = "untested"
    NO_REFERENCE = "no_reference"


@dataclass(frozen=True)
class Finding:
    """With the verdict `pass` it is only a remark."""

    card: str
    kind: Kind
    verdict: Verdict
    text: str  # follows the card's name: "GPU 2: PCIe x8 of x16"
    runs: tuple[int, ...] = ()  # the evidence
    check: Check | None = None
    retests: tuple[Task, ...] = ()  # what would settle it


def runs_of(observations: Iterable[Observation]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(one.run_id for one in observations if one.run_id))


def spelt(number: int) -> str:
    return _NUMBERS[number] if number < len(_NUMBERS) else f"{number:,}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{spelt(count)} times")
