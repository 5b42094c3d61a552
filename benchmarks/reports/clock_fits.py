"""The model of time and power, fitted to the runs of a sweep. Importing this loads SciPy."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.analysis.sweet_spot import Operating, advise
from benchmarks.analysis.verdicts import Verdict
from benchmarks.answers.results import Fit, FittedAdvice, FittedPoint
from benchmarks.metrics import Metric
from benchmarks.models import Run
from benchmarks.planner import fitting

_CURVE_POINTS = 41
_SAME_CLOCK_WITHIN = 0.03


@dataclass(frozen=True)
class ClockFit:
    fit: fitting.Fit
    core_mhz: float  # what the ratios are ratios to
    memory_mhz: float
    top: int  # the run that had those clocks
    left_out: int  # results outside the model's range of clocks
    suspect: int  # results that were left out for that


def fit_of(runs: Sequence[Run], name: str) -> ClockFit | None:
    """Fits a rate to the clocks that were really reached. Runs under a power limit are left out,
    since it moves the clocks freely."""
    rates = {run: run.metrics[name].value for run in runs}
    per_joule = {run: run.summary.per_joule(run.metrics[name]) or 0 for run in runs}
    of_clocks = [
        run
        for run in runs
        if not run.card_setting.power_limit and run.summary.clock_mhz and per_joule[run]
    ]
    usable = [run for run in of_clocks if run.verdict != Verdict.SUSPECT]
    if not any(run.card_setting for run in usable):
        return None
    top = max(usable, key=lambda run: (not run.card_setting, *_clocks(run)))
    core_mhz, memory_mhz = _clocks(top)
    seen = [
        fitting.Seen(
            core / core_mhz, memory / memory_mhz, 1 / rates[run], rates[run] / per_joule[run]
        )
        for run in usable
        for core, memory in [_clocks(run)]
    ]
    if not (found := fitting.fit(seen)):
        return None
    left_out, suspect = len(seen) - len(found.seen), len(of_clocks) - len(usable)
    return ClockFit(found, core_mhz, memory_mhz, top.pk, left_out, suspect)


def fit_answer(found: ClockFit, metric: Metric, reference_id: int, slowdown: float) -> Fit:
    """Its curves, and so its estimate, keep between the clocks that were measured."""
    curves = [
        _curve(found, memory) for memory in sorted({round(s.memory, 2) for s in found.fit.seen})
    ]
    every = [point for curve in curves for point in curve]
    clocks = [point.core_mhz for point in every]
    return Fit.read(
        found,
        results=len(found.fit.seen),
        core_mhz=(min(clocks), max(clocks)),
        time_error=dict(zip(("typical", "worst"), found.fit.time_errors, strict=True)),
        power_error=dict(zip(("typical", "worst"), found.fit.power_errors, strict=True)),
        time_weights=found.fit.time,
        power_weights=found.fit.power,
        curves=curves,
        estimate=_estimate(found, metric, every, slowdown) if reference_id == found.top else None,
    )


def _estimate(
    found: ClockFit, metric: Metric, points: list[FittedPoint], slowdown: float
) -> FittedAdvice | None:
    """The best fitted setting. It is held against the model's own figure for the reference, or the
    model's error would count as a saving."""
    top = found.fit.at(1, 1)
    reference = Operating(1 / top.seconds, top.seconds * top.watts)
    fitted = [Operating(point.throughput, point.joules_per_item) for point in points]
    if not (advice := advise(metric, fitted, reference, slowdown)):
        return None
    best = points[advice.best]
    core, memory = best.core_mhz / found.core_mhz, best.memory_mhz / found.memory_mhz
    measured = any(
        max(abs(core / seen.core - 1), abs(memory / seen.memory - 1)) <= _SAME_CLOCK_WITHIN
        for seen in found.fit.seen
    )
    return FittedAdvice.read(
        best, saving=advice.saving, slowdown=advice.slowdown, measured=measured
    )


def _curve(found: ClockFit, memory: float) -> list[FittedPoint]:
    seen = [one for one in found.fit.seen if round(one.memory, 2) == memory]
    cores, memory = [one.core for one in seen], seen[0].memory
    step = (max(cores) - min(cores)) / (_CURVE_POINTS - 1)
    points = (
        found.fit.at(min(cores) + n * step, memory) for n in range(_CURVE_POINTS if step else 1)
    )
    return [
        FittedPoint(
            core_mhz=round(point.core * found.core_mhz),
            memory_mhz=round(memory * found.memory_mhz),
            throughput=1 / point.seconds,
            joules_per_item=point.seconds * point.watts,
        )
        for point in points
    ]


def _clocks(run: Run) -> tuple[float, float]:
    return run.summary.clock_mhz or 1, run.summary.memory_clock_mhz or 1
