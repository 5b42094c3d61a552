"""A finished trial's measurement, from its result, its events and its samples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from benchmarks.analysis.conditions import Window, conditions, utilization_over
from benchmarks.analysis.energy import energy_over
from benchmarks.analysis.measurements import OWN_METRICS, Measurement, TimedPhase, added_up
from benchmarks.analysis.steps import step_figures, times_in
from benchmarks.analysis.telemetry import Sample
from benchmarks.runner.contention import Contention
from benchmarks.runner.plan import Plan
from benchmarks.runner.recorder import Recorder
from benchmarks.runner.spool import EVENTS, SAMPLES, Spool, samples_of
from benchmarks.runner.timeline import MEASURE


def measure(
    plan: Plan, recorder: Recorder, spool: Spool, contentions: Sequence[Contention]
) -> tuple[Measurement, dict[str, float]]:
    """With the values of the declared metrics. `contentions` has one for each device."""
    job, result = plan.job, recorder.result or {"event": "result", "method": OWN_METRICS}
    reported = recorder.reported(job.global_batch)
    declared = {
        one.name: reported[one.name] for one in job.workload.metrics if one.name in reported
    }
    windows, steps = _timed_phases(recorder, spool)
    timed = [window for each in windows.values() for window in each]
    of_the_workload = Measurement(
        items_per_step=result.get("items_per_step") or job.global_batch,
        method=result["method"],
        steps=steps,
        timed_s=sum(end_s - start_s for start_s, end_s in timed),
        warmup_steps=result.get("warmup_steps", {}),
        unsettled=bool(result.get("unsettled")),
        phases={name: _phase(spool, name, windows[name], steps.get(name, 0)) for name in windows},
        batch_size=job.batch_size,
        undeclared_metrics={name: reported[name] for name in reported if name not in declared},
        repeated_metrics=sorted(recorder.repeated),
    )
    by_device = {
        device_id: _on_device(
            of_the_workload, partial(_read, spool, samples_of(at)), contentions[at]
        )
        for at, device_id in enumerate(plan.device_ids)
    }
    measurement = replace(
        added_up(by_device), parts=recorder.parts, remarks=recorder.remarks, doubts=recorder.doubts
    )
    derived = job.workload.derived_metrics(declared, measurement.mean_power_w, plan.price_per_hour)
    return measurement, declared | derived


def _timed_phases(
    recorder: Recorder, spool: Spool
) -> tuple[dict[str, list[Window]], dict[str, int]]:
    """The windows and the steps of each. Without a timed phase, all of the trial counts."""
    windows: dict[str, list[Window]] = defaultdict(list)
    steps: Counter[str] = Counter()
    for phase in recorder.timeline.timed:
        windows[phase.name].append((phase.start_s, phase.end_s or phase.start_s))
        if recorder.result and phase.name != MEASURE:
            steps[phase.name] += phase.steps
    if steps:
        windows.pop(MEASURE, None)
        return windows, dict(steps)
    # A process starts before the first sample and ends after the last, and energy needs both ends.
    whole = (0.0, recorder.timeline.phases[-1].end_s or 0.0)
    first_s, last_s = _with_readings(spool, SAMPLES) or whole
    return {
        name: [
            (max(start_s, first_s), max(min(end_s, last_s), start_s, first_s))
            for start_s, end_s in each
        ]
        for name, each in (windows or {MEASURE: [whole]}).items()
    }, {}


def _on_device(
    measured: Measurement, samples: Callable[[], Iterator[Sample]], contention: Contention
) -> Measurement:
    """With what one device's samples and processes show."""
    phases = {}
    for name, phase in measured.phases.items():
        energy = energy_over(samples(), phase.windows)
        items = measured.steps.get(name, 0) * measured.items_per_step
        phases[name] = replace(
            phase,
            utilization_pct=utilization_over(samples(), phase.windows),
            energy_j=energy.joules if energy else None,
            mean_power_w=energy.mean_power_w if energy else None,
            per_joule=items / energy.joules if energy and items else None,
        )
    energy = energy_over(samples(), measured.windows)
    return replace(
        measured,
        energy_j=energy.joules if energy else None,
        mean_power_w=energy.mean_power_w if energy else None,
        energy_method=energy.method if energy else "",
        integrated_energy_j=energy.integrated_j if energy else None,
        phases=phases,
        conditions=conditions(samples(), measured.windows),
        foreign=contention.foreign(),
        residents=contention.residents(),
        recognition=contention.recognition(),
        others_cpu_share=contention.others_cpu_share(),
    )


def whole_energy_j(spool: Spool, position: int) -> float | None:
    """Of the device that has this position in the allocation."""
    window = _with_readings(spool, samples_of(position))
    energy = window and energy_over(_read(spool, samples_of(position)), [window])
    return energy.joules if energy else None


def _with_readings(spool: Spool, stream: str) -> Window | None:
    """From the first sample that has energy or power to the last."""
    times = (
        s["time"] for s in _read(spool, stream) if (s["energy_j"], s["power_w"]) != (None, None)
    )
    first_s = next(times, None)
    return None if first_s is None else (first_s, max(times, default=first_s))


def _phase(spool: Spool, name: str, windows: list[Window], steps: int) -> TimedPhase:
    figures = step_figures(times_in(_read(spool, EVENTS), name), steps) if steps else None
    return TimedPhase(windows, **(asdict(figures) if figures else {}))


def _read(spool: Spool, stream: str) -> Iterator[Any]:
    """Afresh each time, because a long trial's would not fit in memory."""
    return (record for record, _ in spool.records(stream))
