"""The runs that one set of fields multiplies to."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks.spec.fields import FIELDS
from benchmarks.spec.named_workloads import unheeded
from benchmarks.spec.problems import Problem
from benchmarks.spec.schema import LeftOut, RunSpec
from benchmarks.workloads.parameters import Value
from benchmarks.workloads.protocol import Workload

# Runs are listed and started in this order: the last field changes fastest.
SWEPT = [name for name, field in FIELDS.items() if field.swept]
_BEFORE, _AFTER = SWEPT[: SWEPT.index("topology")], SWEPT[SWEPT.index("topology") + 1 : -1]


@dataclass(frozen=True)
class Sweep:
    workloads: list[Workload]
    given: Mapping[str, Any]  # read values; a list for each swept field
    args: Mapping[str, Mapping[str, list[Value]]]  # by workload, then by parameter

    def count(self) -> int:
        shared = math.prod(len(self.given.get(name, [None])) for name in (*_BEFORE, *_AFTER))
        return shared * sum(
            len(self._sizes(one)) * math.prod(map(len, self.args.get(one.name, {}).values()))
            for one in self.workloads
        )

    def runs(self) -> Iterator[RunSpec | LeftOut]:
        single = {name: value for name, value in self.given.items() if name not in SWEPT}
        for first, workload, second in itertools.product(
            self._choices(_BEFORE), self.workloads, self._choices(_AFTER)
        ):
            for args, size in itertools.product(
                _combinations(self.args.get(workload.name, {})), self._sizes(workload)
            ):
                chosen = {**first, **second, "args": tuple(args.items()), "batch_size": size}
                yield _run(workload, {**workload.defaults, **single, **chosen})

    def _choices(self, names: list[str]) -> Iterator[dict[str, Any]]:
        return _combinations({name: self.given[name] for name in names if name in self.given})

    def _sizes(self, workload: Workload) -> dict[int | None, None]:
        batches = self.given.get("batch_size", [0])
        return dict.fromkeys(
            size for one in batches for size in (workload.default_batches if one == 0 else (one,))
        )


def _combinations(axes: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, one, strict=True)) for one in itertools.product(*axes.values()))


def _run(workload: Workload, given: dict[str, Any]) -> RunSpec | LeftOut:
    if not workload.takes("input_shape"):
        given.pop("input_shape", None)
    if given.get("iterations"):
        given.setdefault("repeats", 1)  # the request has sized its own work
    framework, source = given.get("framework", ("", ""))
    run = RunSpec(workload, **{"source": source, **given, "framework": framework})
    if source and run.source != source:
        message = f'The framework "{source} {framework}" already names another source.'
        return LeftOut(run, Problem("source", message))
    if run.eco and run.setting:
        return LeftOut(run, Problem("eco", "It chooses the power limit and clocks. Name none."))
    if run.gpu_clock is not None and not run.gpu_boost:
        return LeftOut(run, Problem("gpu_boost", "Off sets the base clock. Name no gpu_clock."))
    if run.soak and run.wall_time and run.soak >= run.wall_time:
        return LeftOut(
            run, Problem("soak", "It is part of each trial, so allow a longer wall_time.")
        )
    if problem := next(unheeded(workload, given), None):
        return LeftOut(run, problem)
    return run
