"""A workload's own parameters, which a request gives in `args`."""

from dataclasses import dataclass
from enum import StrEnum

Value = int | float | bool | str


class Kind(StrEnum):
    INTEGER = "integer"
    NUMBER = "number"
    BOOLEAN = "boolean"
    CHOICE = "choice"
    TEXT = "text"


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    default: str = ""  # as a user would write it; without one, a value is required
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    help: str = ""


def written(value: Value) -> str:
    """As a command is told it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def listed(text: str) -> tuple[str, ...]:
    """The different words between the commas."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
