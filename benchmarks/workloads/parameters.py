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
    MODEL = "model"
    DATASET = "dataset"

    @property
    def is_asset(self) -> bool:
        return self in (Kind.MODEL, Kind.DATASET)


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    default: str = ""  # as a user would write it; without one, see `optional`
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    help: str = ""
    optional: bool = False  # whether a run may lack it. Otherwise it needs a value or a default
    words: tuple[str, ...] = ()  # that it takes in place of a number
    label: str = ""  # in the form, where its name would not do
    group: str = ""  # the form folds it away under this title


def size_parameter(name: str, least: int, most: int, help: str) -> Parameter:
    """A power of two, or "auto" for the workload's own choice."""
    sizes = (str(2**power) for power in range(least.bit_length() - 1, most.bit_length()))
    return Parameter(name, Kind.CHOICE, "auto", choices=("auto", *sizes), help=help)


def written(value: Value) -> str:
    """As a command is told it."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def listed(text: str) -> tuple[str, ...]:
    """The different words between the commas."""
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
