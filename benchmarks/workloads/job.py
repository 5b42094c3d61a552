"""What a workload is asked to do, and the processes that do it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from benchmarks.workloads.assets import Asset
from benchmarks.workloads.events import Event, Fact
from benchmarks.workloads.parameters import Value

if TYPE_CHECKING:
    from benchmarks.workloads.protocol import Workload

AUTO_SECONDS = 20.0
AUTO_MIN_STEPS = 3
AUTO_MAX_STEPS = 50_000
PROFILE_STEPS = 3
MAX_BATCH = 1_000_000
IMAGES = "images/s"
NETWORK_PRECISIONS = ("fp32", "tf32", "fp16", "bf16")
PRECISIONS = (*NETWORK_PRECISIONS, "fp8", "fp64")
FASTEST = "auto"  # as a precision: the workload takes the fastest usual one of its device
# What any script can be told of its job, beside its own parameters.
JOB_FIELDS = (
    *("batch_size", "iterations", "warmup", "precision", "weight_update", "profile"),
    *("device_kind", "soak_s"),
)
# NVIDIA's libraries obey this whatever the framework asks, and most ask for TF32.
WITHOUT_TF32: Mapping[str, str] = {"NVIDIA_TF32_OVERRIDE": "0"}
# Only with this does MKL promise the same bits for the same product, as cuBLAS always does.
REPRODUCIBLE: Mapping[str, str] = {"MKL_CBWR": "AUTO"}


@dataclass(frozen=True)
class Job:
    framework: str
    workload: "Workload"
    batch_size: int  # for each of its `gpus`
    device_kind: str
    gpus: int = 1  # the cards that it runs on; on the CPU, its ranks
    capability: str = ""  # of those cards, such as 8.0
    iterations: int | None = None  # None is "auto", here and below
    warmup: int | None = None
    auto_s: float = AUTO_SECONDS  # what "auto" iterations take
    soak_s: float = 0  # under load before anything is timed
    precision: str = "fp32"
    weight_update: bool = False
    profile: bool = False
    search: bool = False  # for the largest batch that fits, starting from `batch_size`
    source: str = ""  # whose fork of the framework it is
    script: str = ""  # an administrator's replacement for the framework's built-in workload
    input_shape: tuple[int, ...] = ()  # in place of an uploaded model's own
    args: Mapping[str, Value] = field(default_factory=dict)
    assets: Mapping[str, Asset] = field(default_factory=dict)  # by parameter
    # The request's further fields, by name. It has only those that the workload takes.
    options: Mapping[str, object] = field(default_factory=dict)

    @property
    def global_batch(self) -> int:
        return self.batch_size * self.gpus


@dataclass(frozen=True)
class Stage:
    """One process of a trial. It runs in a folder that holds `files`."""

    command: tuple[str, ...]
    files: Mapping[str, str]
    environment: Mapping[str, str] = field(default_factory=dict)
    # Reads the log of a program that cannot print events itself.
    translate: Callable[[str], list[Event]] | None = None
    # Settings to record that such a program does not report.
    facts: Mapping[str, Fact] = field(default_factory=dict)
    # A folder beside `files` in which it may write. A container's /tmp is held in memory.
    scratch: str = ""
