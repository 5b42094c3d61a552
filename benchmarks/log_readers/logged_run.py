"""What a log says of one run."""

from dataclasses import dataclass, field
from datetime import datetime

from benchmarks.analysis.measurements import Part
from benchmarks.workloads.events import LayerTime
from benchmarks.workloads.parameters import Value


@dataclass(frozen=True)
class LoggedRun:
    """What the log leaves uncertain is None or empty."""

    framework: str
    method: str
    state: str = "succeeded"
    reason: str = ""
    detail: str = ""  # the line that shows a failure
    batch_size: int | None = None  # over all devices
    forward_throughput: float | None = None
    training_throughput: float | None = None
    # A log that times no steps has its workload's metrics in place of the two throughputs.
    metrics: dict[str, float] | None = None
    parts: list[Part] = field(default_factory=list)
    args: dict[str, Value] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)  # the text of each reason
    label: str = ""  # tells it from the other runs of its file
    network: str = ""  # as the log names it
    topology: str | None = None
    could_be: tuple[str, ...] | None = None  # the topologies that it does not contradict
    device_kind: str | None = None
    device_model: str = ""
    gpus: int | None = None
    precision: str | None = None
    weight_update: bool = False
    finite: bool | None = None  # whether every loss that it prints is
    steps: dict[str, int] = field(default_factory=dict)
    step_times_s: dict[str, list[float]] = field(default_factory=dict)
    timed_s: float | None = None
    layers: list[LayerTime] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    logged_at: datetime | None = None  # taken as UTC where the log names no zone
    notes: list[str] = field(default_factory=list)
    text: str = ""

    def may_be(self, topology: str) -> bool:
        return self.could_be is None or topology in self.could_be


@dataclass(frozen=True)
class Reading:
    """A format's findings, before the outcome and the throughputs are drawn from them."""

    run: LoggedRun
    finished: bool = False
    step_s: dict[str, float] = field(default_factory=dict)  # by phase
    rates: dict[str, float] = field(default_factory=dict)  # where the log prints those instead
    bad_result: str = ""  # a result's line that holds no usable figure


def is_measure(figure: float) -> bool:
    """Not zero, negative, nan, inf, or what a broken timer prints."""
    return 1e-9 <= figure < 1e9
