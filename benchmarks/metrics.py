"""What a workload measures: each number's name, its unit, and what counts as a change in it."""

import re
from dataclasses import dataclass
from enum import StrEnum

DEFAULT_THRESHOLD = 0.05
MOST_METRICS = 200
LONGEST_NAME, LONGEST_UNIT = 60, 20
COST = "cost_per_million_tokens"  # it follows from a price, and not only from the device
# The phases whose steps a workload can time. Each gives a metric, such as `forward_throughput`.
TIMED_PHASES = ("forward", "training")
THROUGHPUT_OF = {phase: f"{phase}_throughput" for phase in TIMED_PHASES}
_PHASE_OF = {name: phase for phase, name in THROUGHPUT_OF.items()}


class Better(StrEnum):
    HIGHER = "higher"
    LOWER = "lower"

    @property
    def sign(self) -> int:
        """The factor that makes an improvement positive."""
        return 1 if self is Better.HIGHER else -1


@dataclass(frozen=True)
class Metric:
    """One number that a workload measures. An invalid one raises ValueError with a sentence."""

    name: str
    unit: str  # blank for a plain number
    better: Better
    threshold: float = DEFAULT_THRESHOLD  # the change that matters, as a share
    optional: bool = False  # a trial may leave it out

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name) or len(self.name) > LONGEST_NAME:
            raise ValueError(
                f"A metric's name has up to {LONGEST_NAME} of a-z, 0-9 and '_', and starts with a "
                "letter."
            )
        if self.name in TIMED_PHASES:
            raise ValueError(f'"{self.name}" is a phase. Its metric is {THROUGHPUT_OF[self.name]}.')
        if not self.unit.isprintable() or len(self.unit) > LONGEST_UNIT:
            raise ValueError(f"A unit has up to {LONGEST_UNIT} characters, on one line.")
        if not 0 < self.threshold < 1:
            raise ValueError('A threshold is above 0% and below 100%, such as "3%".')

    @property
    def title(self) -> str:
        return title_of(self.name)

    @property
    def heading(self) -> str:
        return f"{self.title} ({self.unit})" if self.unit else self.title

    @property
    def phase(self) -> str | None:
        """The timed phase that it is the throughput of."""
        return phase_of(self.name)

    @property
    def short_name(self) -> str:
        return self.phase or self.name

    @property
    def is_speed(self) -> bool:
        """Whether "faster" and "slower" are the right words for a change in it."""
        return self.better is Better.HIGHER and self.unit.endswith("/s")


# Of a workload that takes `compile`. It is reported only then.
COMPILE_TIME = Metric("compile_time", "s", Better.LOWER, threshold=0.25, optional=True)


def phase_of(name: str) -> str | None:
    return _PHASE_OF.get(name)


def title_of(name: str) -> str:
    """A workload's own names are shown as it writes them."""
    return name.replace("_", " ").capitalize() if name in _PHASE_OF else name


def short_title(name: str) -> str:
    """For the head of a narrow column."""
    return _PHASE_OF[name].capitalize() if name in _PHASE_OF else name


def full_name(name: str) -> str:
    """The name of a metric, from either that name or its `short_name`."""
    return THROUGHPUT_OF.get(name, name)


def step_throughputs(unit: str) -> tuple[Metric, ...]:
    """The metrics of a workload that times training steps, forward steps or both."""
    return tuple(
        Metric(THROUGHPUT_OF[phase], unit, Better.HIGHER, optional=True)
        for phase in ("training", "forward")
    )
