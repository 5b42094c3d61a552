"""A request once it has been read: its runs, and the terms that they share."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from benchmarks.analysis.intervals import DEFAULT_REPEATS
from benchmarks.hardware.settings import Setting
from benchmarks.spec.fields import SETTINGS, WHOLE_RANGE
from benchmarks.spec.problems import InvalidRequest, Problem, refusal
from benchmarks.workloads.frameworks import FRAMEWORKS
from benchmarks.workloads.parameters import Value
from benchmarks.workloads.protocol import Workload

DEFAULT_QUEUE = "default"
MAX_RUNS = 10_000
_RUNS_NAMED = 20


@dataclass(frozen=True)
class RunSpec:
    """One configuration as it was asked for. Blank and None leave the choice to Benchyard."""

    workload: Workload
    batch_size: int | None  # None is the largest that fits
    name: str = ""
    args: tuple[tuple[str, Value], ...] = ()
    input_shape: tuple[int, ...] = ()
    precision: str = "fp32"
    weight_update: bool = False
    framework: str = ""
    source: str = ""
    cuda: str = ""
    cudnn: str = ""
    stack: str = ""
    iterations: int | None = None
    warmup: int | None = None
    repeats: int | None = DEFAULT_REPEATS  # None is "auto"
    soak: timedelta | None = None
    profiling: bool = False
    exclusive: bool = False
    gpu_model: str = "any"
    host: str = ""
    gpu_boost: bool = True
    power_limit: int | None = None
    gpu_clock: int | None = None
    memory_clock: int | None = None
    eco: bool = False
    engine: str = ""
    wall_time: timedelta | None = None
    memory: int | None = None
    # Two equal rows of a plan are two runs, but a value that a list repeats is one.
    variant: int = 0
    place: str = field(default="", compare=False)

    def __str__(self) -> str:
        framework = f" on {FRAMEWORKS[self.framework]}" if self.framework in FRAMEWORKS else ""
        parts = [self.options]
        parts += [setting_name(self.setting, self.eco)]
        parts += [self.stack, self.source, self.cuda and f"CUDA {self.cuda}"]
        parts += [self.cudnn and f"cuDNN {self.cudnn}"]
        parts += [one for one in (self.gpu_model, self.host) if one != "any"]
        return ", ".join(filter(None, [f"{self.workload.title}{framework}", *parts]))

    @property
    def options(self) -> str:
        how = (self.precision, self.weight_update, dict(self.args))
        return run_options(self.workload, self.batch_size, *how)

    @property
    def topology(self) -> str:
        return self.workload.name

    @property
    def setting(self) -> Setting:
        return Setting(self.power_limit, self.gpu_clock, self.memory_clock, self.gpu_boost)

    def as_fields(self) -> dict[str, Any]:
        """Request fields that give this run again, but for an upload's text."""
        return {
            **{name: None if (value := getattr(self, name)) == "" else value for name in _ASKED},
            "batch_size": self.batch_size or "max",
            "args": dict(self.args) or None,
            "input_shape": "x".join(map(str, self.input_shape)) or None,
            "iterations": self.iterations or "auto",
            "warmup": "auto" if self.warmup is None else self.warmup,
            "repeats": None if self.repeats == DEFAULT_REPEATS else self.repeats or "auto",
            "soak": _seconds(self.soak),
            "gpu_boost": "on" if self.gpu_boost else "off",
            **{name: "all" for name in SETTINGS if getattr(self, name) == WHOLE_RANGE},
            "wall_time": _seconds(self.wall_time),
            "memory": self.memory and f"{self.memory / 2**20:.17g}M",
        }


_ASKED = ["topology", *(one.name for one in fields(RunSpec)[1:-2])]


@dataclass(frozen=True)
class LeftOut:
    """A combination that cannot exist."""

    run: RunSpec
    problem: Problem


@dataclass(frozen=True)
class RequestSpec:
    runs: tuple[RunSpec, ...]
    name: str = ""
    private: bool = False
    prototxt: str = ""
    queue: str = DEFAULT_QUEUE
    pool: str = ""  # blank leaves it to the queue
    deadline: datetime | None = None
    budget: Decimal | None = None
    left_out: tuple[LeftOut, ...] = ()
    # About how it was written.
    notes: tuple[str, ...] = field(default=(), compare=False)
    asked: Mapping[str, Any] = field(default_factory=dict, compare=False)  # less the prototxt
    places: Mapping[str, str] = field(default_factory=dict, compare=False)  # of the base's fields

    def located(self, problem: Problem) -> Problem:
        return replace(problem, place=problem.place or self.places.get(problem.field, ""))


def as_answered(run_fields: Mapping[str, Any]) -> dict[str, Any]:
    """A run's fields as the API and `benchyard check` give them, with the default named."""
    return {**run_fields, "repeats": run_fields["repeats"] or "auto"}


def run_options(
    workload: Workload,
    batch_size: int | None,
    precision: str,
    weight_update: bool,
    args: Mapping[str, object],
) -> str:
    """What tells the runs of one workload apart, leaving out what is usual. It may be blank."""
    parts = []
    if workload.has_batch:
        parts.append(f"batch {batch_size}" if batch_size else "largest batch")
    if precision != "fp32":
        parts.append(precision or "precision unknown")
    if weight_update:
        parts.append("weight update")
    parts += (f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in args.items())
    return ", ".join(parts)


def setting_name(setting: Setting, eco: bool) -> str:
    """Blank for the card as it is."""
    if WHOLE_RANGE in setting[:3]:
        return "its whole range"
    return ": ".join(["eco"] * eco + [str(setting)] * bool(setting))


def check_run_count(count: int, most: int, *, at_least: bool = False) -> None:
    if count > most:
        makes = f"This makes {'at least ' * at_least}{count:,} runs"
        raise refusal("request", f"{makes}, and a request may have {most:,}. Split it.")


def none_left(left_out: Iterable[LeftOut]) -> InvalidRequest:
    return InvalidRequest(
        Problem(one.problem.field, one.problem.message, one.run.place) for one in left_out
    )


def by_reason(left_out: Iterable[LeftOut]) -> list[dict[str, Any]]:
    """As JSON. Each reason names its first runs, and counts them all."""
    groups: dict[Problem, list[RunSpec]] = {}
    for one in left_out:
        groups.setdefault(one.problem, []).append(one.run)
    return [
        {
            "field": problem.field,
            "reason": problem.message,
            "count": len(runs),
            "runs": [f"{run.place}: " * bool(run.place) + str(run) for run in runs[:_RUNS_NAMED]],
        }
        for problem, runs in groups.items()
    ]


def _seconds(length: timedelta | None) -> str | None:
    return f"{length.total_seconds():.14g}s" if length else None
