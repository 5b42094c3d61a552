"""The runs that one set of fields multiplies to."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.spec.configuration import without
from benchmarks.spec.named_cards import cards_named
from benchmarks.spec.named_workloads import unheeded
from benchmarks.spec.planned import LeftOut, Origin, PlannedRun
from benchmarks.spec.problems import Problem
from benchmarks.spec.schema import RUN_FIELDS, USUAL_BATCHES
from benchmarks.workloads.protocol import Workload

Axes = Mapping[str, Sequence[object]]  # the values to try, by name

# Runs are listed and started in this order: the last field changes fastest.
_ORDER = without(RUN_FIELDS, "batch_size")
_BEFORE, _AFTER = _ORDER[: _ORDER.index("topology")], _ORDER[_ORDER.index("topology") + 1 :]


@dataclass(frozen=True)
class Sweep:
    workloads: list[Workload]
    given: Axes  # of the fields; one that does not sweep has one value
    args: Mapping[str, Axes]  # by workload
    origin: Origin

    def count(self) -> int:
        shared = math.prod(map(len, self._axes([*_BEFORE, *_AFTER]).values()))
        return shared * sum(
            len(self._sizes(one)) * math.prod(map(len, self.args.get(one.name, {}).values()))
            for one in self.workloads
        )

    def runs(self) -> Iterator[PlannedRun | LeftOut]:
        for first, workload, second in itertools.product(
            _combinations(self._axes(_BEFORE)), self.workloads, _combinations(self._axes(_AFTER))
        ):
            for args, size in itertools.product(
                _combinations(self.args.get(workload.name, {})), self._sizes(workload)
            ):
                chosen = {**first, **second, "args": tuple(args.items()), "batch_size": size}
                if cards := cards_named(str(chosen.get("gpu_model", ""))):
                    chosen.setdefault("gpus", len(cards))
                yield _run(workload, {**workload.defaults, **chosen, "origin": self.origin})

    def _axes(self, names: list[str]) -> Axes:
        return {name: self.given[name] for name in names if name in self.given}

    def _sizes(self, workload: Workload) -> dict[object, None]:
        return dict.fromkeys(
            size
            for one in self.given.get("batch_size", [USUAL_BATCHES])
            for size in (workload.default_batches if one == USUAL_BATCHES else (one,))
        )


def _combinations(axes: Axes) -> Iterator[dict[str, object]]:
    return (dict(zip(axes, one, strict=True)) for one in itertools.product(*axes.values()))


def _run(workload: Workload, given: dict[str, object]) -> PlannedRun | LeftOut:
    if not workload.takes("input_shape"):
        given.pop("input_shape", None)  # it is for the upload in the same sweep
    if given.get("iterations"):
        given.setdefault("repeats", 1)  # the request has sized its own work
    source, _, framework = str(given.get("framework", "")).rpartition(" ")  # as in "bvlc caffe"
    named = {"framework": framework, "topology": workload.name, "workload": workload}
    run = PlannedRun.model_validate({"source": source, **given, **named})
    problem = next(_contradictions(run, source), None) or next(unheeded(run), None)
    return LeftOut(run, problem) if problem else run


def _contradictions(run: PlannedRun, source_of_framework: str) -> Iterator[Problem]:
    if source_of_framework not in ("", run.source):
        framework = f"{source_of_framework} {run.framework}"
        yield Problem("source", f'The framework "{framework}" already names another source.')
    if (cards := cards_named(run.gpu_model)) and len(cards) != run.gpus:
        yield Problem("gpus", f"gpu_model names {len(cards)} cards, not {run.gpus}. Leave it out.")
    if run.eco and run.setting:
        yield Problem("eco", "It chooses the power limit and clocks. Name none.")
    if run.gpu_clock is not None and not run.gpu_boost:
        yield Problem("gpu_boost", "Off sets the base clock. Name no gpu_clock.")
    if run.soak and run.wall_time and run.soak >= run.wall_time:
        yield Problem("soak", "It is part of each trial, so allow a longer wall_time.")
