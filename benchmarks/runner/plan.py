"""What goes into the runner, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from benchmarks.hardware.settings import Setting
from benchmarks.workloads.job import Job


@dataclass(frozen=True)
class Plan:
    job: Job
    label: str  # names the trial's processes and containers
    device_id: str
    location: str  # the installed stack: a folder or an image
    wall_time_s: float
    memory_bytes: int
    sample_interval_s: float = 0.2
    deadline_s: float | None = None  # from its start
    paid_s: float | None = None  # what its budget covers, unless the spool says more
    setting: Setting = field(default_factory=Setting)
    environment: Mapping[str, str] = field(default_factory=dict)  # beside the workload's own


class Recognition(StrEnum):
    """How the workload was told from the other processes on its card."""

    BY_PID = "by_pid"
    PRESUMED = "presumed"
    UNSEEN = "unseen"


@dataclass(frozen=True)
class Measurement:
    forward_throughput: float | None  # a registered workload may time only one of the two
    training_throughput: float | None
    items_per_step: float
    method: str
    steps: dict[str, int]  # by timed phase
    timed_s: float | None  # an imported log may not say
    warmup_steps: dict[str, int]  # likewise
    unsettled: bool = False
    energy_j: float | None = None
    mean_power_w: float | None = None
    energy_method: str = ""
    integrated_energy_j: float | None = None
    # By timed phase: its windows, the figures of its steps, and its own energy.
    phases: dict[str, dict[str, Any]] = field(default_factory=dict)
    conditions: dict[str, Any] = field(default_factory=dict)  # see `analysis.conditions`
    foreign: list[dict[str, Any]] = field(default_factory=list)  # each with its pid and spans
    residents: list[dict[str, Any]] = field(default_factory=list)  # a desktop's idle processes
    recognition: str = Recognition.UNSEEN
    batch_size: int | None = None
    others_cpu_share: float | None = None  # of the host's CPU time, what other work took


@dataclass(frozen=True)
class Outcome:
    """Without a reason the trial succeeded, and has a measurement, a profile or a batch size."""

    reason: str = ""
    detail: str = ""
    excerpt: list[str] = field(default_factory=list)  # the log's lines that show the failure
    duration_s: float | None = None
    peak_memory_bytes: int | None = None
    cpu_s: float | None = None
    may_linger: bool = False  # the workload, or its setting, may still be on the device
    energy_j: float | None = None  # of the whole trial
    measurement: Measurement | None = None
    largest_batch: int | None = None
    layers: list[dict[str, Any]] = field(default_factory=list)
    environment: dict[str, Any] = field(default_factory=dict)
