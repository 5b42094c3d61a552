"""The fields of a request, and the runs that they expand to."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any

from benchmarks.engines.base import ENGINES
from benchmarks.spec import values
from benchmarks.spec.problems import InvalidRequest, Problem, quoted, refusal, unknown
from benchmarks.workloads.frameworks import FRAMEWORKS
from benchmarks.workloads.topologies import CLASSIC_SET, TOPOLOGIES

MAX_RUNS = 10_000
MAX_BATCH = 1_000_000
MAX_STEPS = 10_000_000


@dataclass(frozen=True)
class RunSpec:
    """One configuration as it was asked for. Blank and None leave the choice to Benchyard."""

    topology: str
    batch_size: int
    framework: str = ""
    source: str = ""
    cuda: str = ""
    cudnn: str = ""
    stack: str = ""
    iterations: int | None = None
    warmup: int | None = None
    profiling: bool = False
    gpu_model: str = "any"
    host: str = ""
    engine: str = ""
    wall_time: timedelta | None = None
    memory: int | None = None

    def as_fields(self) -> dict[str, Any]:
        """Request fields that give this run again."""
        return {
            **{field.name: _or_none(getattr(self, field.name)) for field in fields(self)},
            "iterations": self.iterations or "auto",
            "warmup": "auto" if self.warmup is None else self.warmup,
            "wall_time": self.wall_time and f"{self.wall_time.total_seconds():.10g}s",
            "memory": self.memory and f"{self.memory / 2**20:.10g}M",
        }


@dataclass(frozen=True)
class RequestSpec:
    name: str
    private: bool
    runs: tuple[RunSpec, ...]


def _frameworks(value: object) -> list[Any]:
    """Pairs of a framework and the source that its name implies."""
    for source in ("bvlc", "nvidia"):
        if values.squeezed(values.text(value)) == f"{source}caffe":
            return [("caffe", source)]
    name = values.one_of("framework", value, [*FRAMEWORKS, "all"])
    return [(one, "") for one in (("caffe", "tensorflow") if name == "all" else (name,))]


def _topologies(value: object) -> list[Any]:
    name = values.one_of("topology", value, [*TOPOLOGIES, "all"])
    return list(CLASSIC_SET) if name == "all" else [name]


# A list sweeps these. Each reads one entry, which may stand for several values.
_SWEPT: dict[str, Callable[[object], list[Any]]] = {
    "framework": _frameworks,
    "source": lambda value: [values.text(value).lower()],
    "cuda": lambda value: [values.version(value, "cuda")],
    "cudnn": lambda value: [values.version(value, "cudnn")],
    "stack": lambda value: [values.text(value)],
    "topology": _topologies,
    "batch_size": lambda value: [values.count(value, 0, MAX_BATCH, ("default", "auto")) or 0],
    "gpu_model": lambda value: [values.text(value)],
    "host": lambda value: [values.text(value)],
}
_SINGLE: dict[str, Callable[[object], Any]] = {
    "name": values.text,
    "private": values.boolean,
    "iterations": lambda value: values.count(value, 1, MAX_STEPS),
    "warmup": lambda value: values.count(value, 0, MAX_STEPS),
    "profiling": values.boolean,
    "engine": lambda value: values.one_of("engine", value, ENGINES),
    "wall_time": values.duration,
    "memory": values.memory_bytes,
}
# How every run is made. A request may say so, and is refused if it asks for anything else.
FIXED: dict[str, Any] = {
    "precision": "fp32",
    "weight_update": False,
    "repeats": 1,
    "gpu_boost": "on",
    "queue": "default",
    "eco": False,
    "exclusive": False,
}
_UNSUPPORTED = ("soak", "args", "power_limit", "gpu_clock", "memory_clock", "deadline", "budget")


def parse_request(data: Mapping[str, object]) -> RequestSpec:
    """Raises InvalidRequest with every problem at once."""
    given: dict[str, Any] = {}
    problems = []
    present = {name: value for name, value in data.items() if not _blank(name, value)}
    for name, value in present.items():
        try:
            given[name] = _parse_field(name, value)
        except ValueError as error:
            problems.append(Problem(quoted(name).strip('"'), str(error)))
    if "framework" not in present and "stack" not in present:
        problems.append(Problem("framework", f"Name a framework: {', '.join(FRAMEWORKS)}."))
    if "topology" not in present:
        problems.append(Problem("topology", f"Name a topology: {', '.join(TOPOLOGIES)}."))
    if problems:
        raise InvalidRequest(problems)
    name, private = given.pop("name", ""), given.pop("private", False)
    return RequestSpec(name, private, _expand({k: v for k, v in given.items() if k not in FIXED}))


def check_run_count(count: int) -> None:
    if count > MAX_RUNS:
        message = f"This makes {count:,} runs, and a request may have {MAX_RUNS:,}. Split it."
        raise refusal("request", message)


def _parse_field(name: str, value: object) -> Any:
    if name in _SWEPT:
        entries = value if isinstance(value, list) else [value]
        if not entries or any(_blank(name, entry) for entry in entries):
            raise ValueError("The list is empty, or has an empty entry.")
        return list(dict.fromkeys(one for entry in entries for one in _SWEPT[name](entry)))
    if name in _SINGLE:
        return _SINGLE[name](value)
    if name in FIXED:
        return _check_fixed(FIXED[name], value)
    if name in _UNSUPPORTED:
        raise ValueError("This release does not support this field. Leave it out.")
    raise ValueError(unknown("field", name, [*_SWEPT, *_SINGLE, *FIXED]))


def _check_fixed(only: object, value: object) -> None:
    if isinstance(only, bool) or only == "on":
        same = values.boolean(value) == values.boolean(only)
    else:
        same = values.text(value).lower() == str(only)
    if not same:
        raise ValueError(f"This release supports only {str(only).lower()}, not {quoted(value)}.")


def _expand(given: dict[str, Any]) -> tuple[RunSpec, ...]:
    axes = {name: given.pop(name) for name in _SWEPT if name in given}
    batches = axes.pop("batch_size", [0])
    check_run_count(math.prod(map(len, axes.values())) * (len(batches) + (0 in batches)))
    runs = []
    for combination in itertools.product(*axes.values()):
        run = _with_source({**given, **dict(zip(axes, combination, strict=True))})
        usual = (TOPOLOGIES[run["topology"]].usual_batch, 1)
        sizes = [size for batch in batches for size in ((batch,) if batch else usual)]
        runs += [RunSpec(**run, batch_size=size) for size in sizes]
    return tuple(dict.fromkeys(runs))


def _with_source(run: dict[str, Any]) -> dict[str, Any]:
    framework, source = run.get("framework", ("", ""))
    if source and run.get("source", source) != source:
        message = f'The framework "{source} {framework}" already names another source.'
        raise refusal("source", message)
    return {"source": source, **run, "framework": framework}


def _blank(name: str, value: object) -> bool:
    known = name in _SWEPT or name in _SINGLE or name in FIXED or name in _UNSUPPORTED
    return known and (value is None or (isinstance(value, str) and not value.strip()))


def _or_none(value: object) -> object:
    return None if value == "" else value
