"""The model of time and power, fitted to the runs of a sweep. Importing this loads SciPy."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.analysis.sweet_spot import Operating, advise
from benchmarks.models import Run
from benchmarks.planner import fitting
from benchmarks.reports.documents import Document

_CURVE_POINTS = 41


@dataclass(frozen=True)
class ClockFit:
    fit: fitting.Fit
    core_mhz: float  # what the ratios are ratios to
    memory_mhz: float
    left_out: int  # results outside the model's range of clocks


def fit_of(runs: Sequence[Run], phase: str) -> ClockFit | None:
    """To the clocks that were really reached. A power limit moves them as it likes, and is out."""
    usable = [
        run
        for run in runs
        if not run.card_setting.power_limit
        and run.summary["clock_mhz"]
        and run.summary[phase]["per_joule"]
    ]
    if not any(run.card_setting for run in usable):
        return None
    top = max(usable, key=lambda run: (not run.card_setting, *_clocks(run)))
    core_mhz, memory_mhz = _clocks(top)
    seen = [
        fitting.Seen(
            core / core_mhz,
            memory / memory_mhz,
            1 / one["throughput"],
            one["throughput"] / one["per_joule"],
        )
        for run in usable
        for (core, memory), one in [(_clocks(run), run.summary[phase])]
    ]
    found = fitting.fit(seen)
    return ClockFit(found, core_mhz, memory_mhz, len(seen) - len(found.seen)) if found else None


def fit_document(found: ClockFit, reference: Operating, slowdown: float) -> Document:
    """Its curves, and so its estimate, keep between the clocks that were measured."""
    curves = [
        _curve(found, memory) for memory in sorted({round(s.memory, 2) for s in found.fit.seen})
    ]
    every = [point for curve in curves for point in curve]
    advice = advise(
        [Operating(p["throughput"], p["joules_per_item"]) for p in every], reference, slowdown
    )
    return {
        "results": len(found.fit.seen),
        "left_out": found.left_out,
        "core_mhz": [pick(point["core_mhz"] for point in every) for pick in (min, max)],
        "time_error": dict(zip(("typical", "worst"), found.fit.time_errors, strict=True)),
        "power_error": dict(zip(("typical", "worst"), found.fit.power_errors, strict=True)),
        "time_weights": found.fit.time,
        "power_weights": found.fit.power,
        "curves": curves,
        "estimate": advice
        and {**every[advice.best], "saving": advice.saving, "slowdown": advice.slowdown},
    }


def _curve(found: ClockFit, memory: float) -> list[Document]:
    seen = [one for one in found.fit.seen if round(one.memory, 2) == memory]
    cores, memory = [one.core for one in seen], seen[0].memory
    step = (max(cores) - min(cores)) / (_CURVE_POINTS - 1)
    points = (
        found.fit.at(min(cores) + n * step, memory) for n in range(_CURVE_POINTS if step else 1)
    )
    return [
        {
            "core_mhz": round(point.core * found.core_mhz),
            "memory_mhz": round(memory * found.memory_mhz),
            "throughput": 1 / point.seconds,
            "joules_per_item": point.seconds * point.watts,
        }
        for point in points
    ]


def _clocks(run: Run) -> tuple[float, float]:
    return run.summary["clock_mhz"], run.summary["memory_clock_mhz"] or 1
