"""What a check has found."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAULT = "FAULT"


OK, NOTE, FAULT = Level.OK, Level.NOTE, Level.FAULT
REPORT_IT = "Report it, with the block that `doctor --full` ends with."


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    text: str  # of a fault, also what to do
    device: str = ""  # such as "GPU 0"
    engine: str = ""
    excerpt: Sequence[str] = ()  # of a failed trial's log

    def __str__(self) -> str:
        place = ", ".join(filter(None, (self.device, self.engine)))
        line = f"{self.level:6}{self.subject:13}{f'{place}: ' if place else ''}{self.text}"
        return "\n".join([line, *(f"{'':19}| {said}" for said in self.excerpt)])
