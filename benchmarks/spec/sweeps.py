"""The runs that one set of fields multiplies to."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from benchmarks.analysis.intervals import DEFAULT_REPEATS
from benchmarks.spec.configuration import without
from benchmarks.spec.named_cards import cards_named
from benchmarks.spec.named_workloads import unheeded
from benchmarks.spec.planned import LeftOut, Origin, PlannedRun
from benchmarks.spec.problems import Problem
from benchmarks.spec.schema import EACH_PRECISION, RUN_FIELDS, USUAL_BATCHES
from benchmarks.workloads.job import PRECISIONS
from benchmarks.workloads.protocol import Workload

Axes = Mapping[str, Sequence[object]]  # the values to try, by name

# Runs are listed and started in this order: the last field changes fastest.
_ORDER = without(RUN_FIELDS, "batch_size")
_BEFORE, _AFTER = _ORDER[: _ORDER.index("topology")], _ORDER[_ORDER.index("topology") + 1 :]
# A trial that is told to measure for longer than this brings its own wall time, and runs once.
_LONG_SECONDS = 60
_START_AND_END = timedelta(minutes=3)
_WITH_WARM_UP = 1.1


@dataclass(frozen=True)
class Sweep:
    workloads: list[Workload]
    given: Axes  # of the fields; one that does not sweep has one value
    args: Mapping[str, Axes]  # by workload
    origin: Origin

    def count(self) -> int:
        shared = math.prod(map(len, self._axes(without(_BEFORE + _AFTER, "precision")).values()))
        return shared * sum(
            max(len(self._precisions(one)), 1)
            * len(self._sizes(one))
            * math.prod(map(len, self.args.get(one.name, {}).values()))
            for one in self.workloads
        )

    def runs(self) -> Iterator[PlannedRun | LeftOut]:
        for first, workload, second in itertools.product(
            _combinations(self._axes(_BEFORE)), self.workloads, _combinations(self._axes(_AFTER))
        ):
            if "precision" in first and first["precision"] not in self._precisions(workload):
                continue
            for args in _combinations(self.args.get(workload.name, {})):
                chosen = {**first, **second, "args": tuple(args.items())}
                if cards := cards_named(str(chosen.get("gpu_model", ""))):
                    chosen.setdefault("gpus", len(cards))
                given = {**workload.defaults, **chosen, "origin": self.origin}
                yield from _at_sizes(workload, given, self._sizes(workload))

    def _axes(self, names: list[str]) -> Axes:
        axes = {name: self.given[name] for name in names if name in self.given}
        if "precision" in axes:
            axes["precision"] = _all_as(axes["precision"], PRECISIONS)
        return axes

    def _precisions(self, workload: Workload) -> list[object]:
        """One that is named stays even if the workload lacks it, so that the request is told."""
        own = [one for one in PRECISIONS if one in workload.precisions]
        return _all_as(self.given.get("precision", ()), own)

    def _sizes(self, workload: Workload) -> dict[object, None]:
        return dict.fromkeys(
            size
            for one in self.given.get("batch_size", [USUAL_BATCHES])
            for size in (workload.default_batches if one == USUAL_BATCHES else (one,))
        )


def _all_as(precisions: Sequence[object], each: Sequence[str]) -> list[object]:
    named = (each if one == EACH_PRECISION else [one] for one in precisions)
    return list(dict.fromkeys(itertools.chain.from_iterable(named)))


def _combinations(axes: Axes) -> Iterator[dict[str, object]]:
    return (dict(zip(axes, one, strict=True)) for one in itertools.product(*axes.values()))


def _at_sizes(
    workload: Workload, given: dict[str, object], sizes: Iterable[object]
) -> Iterator[PlannedRun | LeftOut]:
    """If the workload takes a batch size, a run that can exist at one size can exist at all."""
    first = None
    for size in sizes:
        if isinstance(first, PlannedRun) and workload.takes("batch_size"):
            yield first.but(batch_size=size)
        else:
            yield (first := _run(workload, {**given, "batch_size": size}))


def _run(workload: Workload, given: dict[str, object]) -> PlannedRun | LeftOut:
    if not workload.takes("input_shape"):
        given.pop("input_shape", None)  # it is for the upload in the same sweep
    if given.get("iterations"):
        given.setdefault("repeats", 1)  # the request has sized its own work
    source, _, framework = str(given.get("framework", "")).rpartition(" ")  # as in "bvlc caffe"
    named = {"framework": framework, "topology": workload.name, "workload": workload}
    run = PlannedRun.model_validate({"source": source, **given, **named})
    if (measuring_s := workload.measuring_s(dict(run.args))) > _LONG_SECONDS:
        run = _with_time_for(run, measuring_s)
    problem = next(_contradictions(run, source), None) or next(unheeded(run), None)
    return LeftOut(run, problem) if problem else run


def _with_time_for(run: PlannedRun, measuring_s: float) -> PlannedRun:
    needed = timedelta(seconds=round(_WITH_WARM_UP * measuring_s)) + _START_AND_END
    wall_time = run.wall_time or needed + (run.soak or timedelta())
    repeats = 1 if run.repeats == DEFAULT_REPEATS else run.repeats
    return run.but(wall_time=wall_time, repeats=repeats)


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
    for objection in run.workload.argument_objections(dict(run.args), run.framework):
        yield Problem(*objection)
    measuring_s = run.workload.measuring_s(dict(run.args))
    if run.wall_time and measuring_s >= run.wall_time.total_seconds():
        yield Problem("wall_time", f"It must be longer than the {measuring_s:g} s to be measured.")
