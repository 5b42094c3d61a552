"""A request once it has been read: its terms, its runs, and the runs that were left out."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import TypedDict

from pydantic import InstanceOf

from benchmarks.spec import titles
from benchmarks.spec.problems import InvalidRequest, Problem, refusal
from benchmarks.spec.schema import RunSpec
from benchmarks.spec.terms import Terms
from benchmarks.workloads.assets import Asset
from benchmarks.workloads.protocol import Workload

_RUNS_NAMED = 20


@dataclass(frozen=True)
class Origin:
    """The variant that a run came from. Two equal rows of a plan are two runs."""

    variant: int = 0
    place: str = field(default="", compare=False)


class PlannedRun(RunSpec, frozen=True, arbitrary_types_allowed=True):
    """A run on its way from the parser to the database."""

    workload: InstanceOf[Workload]
    origin: InstanceOf[Origin] = Origin()
    assets: tuple[tuple[str, InstanceOf[Asset]], ...] = ()  # by parameter, once they are pinned

    def __str__(self) -> str:
        return titles.joined(
            titles.run_title(self.workload.title, self, self.workload).at(self.batch_size),
            self.stack,
            self.source,
            self.cuda and f"CUDA {self.cuda}",
            self.cudnn and f"cuDNN {self.cudnn}",
            *(one for one in (self.gpu_model, self.host) if one != "any"),
        )

    @property
    def place(self) -> str:
        return self.origin.place


# Equal for runs that differ only in their batch size. In a sweep these follow each other, and what
# they share is worked out once.
apart_from_batch = attrgetter(*(name for name in PlannedRun.model_fields if name != "batch_size"))


@dataclass(frozen=True)
class LeftOut:
    """A combination that cannot exist."""

    run: PlannedRun
    problem: Problem


class LeftOutGroup(TypedDict):
    field: str
    reason: str
    count: int
    runs: list[str]  # the first few


@dataclass(frozen=True)
class PlannedRequest:
    terms: Terms
    runs: tuple[PlannedRun, ...]
    left_out: tuple[LeftOut, ...]
    # About how it was written.
    notes: tuple[str, ...] = field(compare=False)
    asked: Mapping[str, object] = field(compare=False)  # without the prototxt
    places: Mapping[str, str] = field(compare=False)  # of the fields outside its variants

    def located(self, problem: Problem) -> Problem:
        return replace(problem, place=problem.place or self.places.get(problem.field, ""))


def check_run_count(count: int, most: int, *, at_least: bool = False) -> None:
    if count > most:
        makes = f"at least {count:,}" if at_least else f"{count:,}"
        message = f"This makes {makes} runs, and a request may have {most:,}. Split it."
        raise refusal("request", message)


def none_left(left_out: Iterable[LeftOut]) -> InvalidRequest:
    return InvalidRequest(replace(one.problem, place=one.run.place) for one in left_out)


def by_reason(left_out: Iterable[LeftOut]) -> list[LeftOutGroup]:
    groups: dict[Problem, list[PlannedRun]] = {}
    for one in left_out:
        groups.setdefault(one.problem, []).append(one.run)
    return [
        {
            "field": problem.field,
            "reason": problem.message,
            "count": len(runs),
            "runs": [
                f"{run.place}: {run}" if run.place else str(run) for run in runs[:_RUNS_NAMED]
            ],
        }
        for problem, runs in groups.items()
    ]
