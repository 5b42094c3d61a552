"""What a request field declares about itself. The fields are in `schema` and `terms`."""

from dataclasses import KW_ONLY, dataclass
from enum import Enum, StrEnum, auto

from benchmarks.spec.kinds import FLAG, Kind

ARGUMENT = "args."  # followed by the name of a workload's parameter


class Role(Enum):
    """What a field has to do with a result. `configuration` says what follows from each role.

    The first three make up the configuration: with another value, a run has another baseline.
    """

    WORK = auto()  # what a step computes; figures of different work mean different things
    IMPLEMENTATION = auto()  # how the same work is computed; such results compete
    CONDITION = auto()  # the device, and the state that it is in
    VARIANT = auto()  # what may change under a baseline
    LENGTH = auto()  # how long a trial takes, but not what it measures
    NONE = auto()


class Section(StrEnum):
    """A part of the request form, by its title."""

    BENCHMARK = "Benchmark"
    PROJECT = "Project"  # its fields are on the project's own page
    TERMS = "Time and money"
    POWER = "Power and clocks"
    STACK = "Stack"
    ADVANCED = "Advanced"


@dataclass(frozen=True)
class Field:
    label: str
    help: str
    kind: Kind
    role: Role = Role.NONE
    _: KW_ONLY
    sweeps: bool = False
    section: Section = Section.BENCHMARK
    placeholder: str = ""  # what the form's empty box says
    column: str = ""  # its heading in a spreadsheet, where that is not its label
    compared_as: str = ""  # a comparison treats the fields with the same name here as one
    self_evident: bool = False  # a value is understood without the label, as fp16 is
    abridged_to: int | None = None  # characters, in a title or a chart

    @property
    def is_flag(self) -> bool:
        return self.kind is FLAG

    @property
    def lists_whole_numbers(self) -> bool:
        return self.sweeps and self.kind.numbers == "whole"

    def shown(self, value: object) -> str:
        """A value as a sentence or a chart gives it."""
        if isinstance(value, bool):
            return "on" if value else "off"
        written = self.kind.write(value)
        if written is None:
            return "unknown" if value == "" else "none"
        return str(written)[: self.abridged_to]

    def phrase(self, value: object) -> str:
        """A value as a run's title gives it."""
        if value is True:
            return self.label.lower()
        if value and self.self_evident:
            return self.shown(value)
        return f"{self.label.lower()} {self.shown(value)}"
