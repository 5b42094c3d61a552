"""What a workload is asked to do, and the processes that do it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from benchmarks.workloads.events import Event

AUTO_SECONDS = 20.0
AUTO_MIN_STEPS = 3
AUTO_MAX_STEPS = 50_000
PROFILE_STEPS = 3


@dataclass(frozen=True)
class Job:
    framework: str
    topology: str
    batch_size: int
    device_kind: str
    iterations: int | None = None  # None is "auto", here and below
    warmup: int | None = None
    profile: bool = False
    script: str = ""  # an administrator's replacement for the framework's built-in workload


@dataclass(frozen=True)
class Stage:
    """One process of a trial. It runs in a folder that holds `files`."""

    command: tuple[str, ...]
    files: Mapping[str, str]
    environment: Mapping[str, str] = field(default_factory=dict)
    # Reads the log of a program that cannot print events itself.
    translate: Callable[[str], list[Event]] | None = None
