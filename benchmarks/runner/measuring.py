"""A finished trial's measurement, from its result, its events and its samples."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from benchmarks.analysis.conditions import Window, conditions, utilization_over
from benchmarks.analysis.energy import energy_over
from benchmarks.analysis.measurements import OWN_METRICS, Measurement, TimedPhase
from benchmarks.analysis.steps import step_figures, times_in
from benchmarks.runner.contention import Contention
from benchmarks.runner.recorder import Recorder
from benchmarks.runner.spool import EVENTS, SAMPLES, Spool
from benchmarks.runner.timeline import MEASURE
from benchmarks.workloads.job import Job


def measure(
    job: Job, recorder: Recorder, spool: Spool, contention: Contention
) -> tuple[Measurement, dict[str, float]]:
    """With the values of the declared metrics. Without a timed phase, all of the trial counts."""
    result = recorder.result or {"event": "result", "method": OWN_METRICS}
    reported = recorder.reported(job.batch_size)
    declared = {
        one.name: reported[one.name] for one in job.workload.metrics if one.name in reported
    }
    windows: dict[str, list[Window]] = defaultdict(list)
    steps: Counter[str] = Counter()
    for phase in recorder.timeline.timed:
        windows[phase.name].append((phase.start_s, phase.end_s or phase.start_s))
        if recorder.result and phase.name != MEASURE:
            steps[phase.name] += phase.steps
    if steps:
        windows.pop(MEASURE, None)
    elif not windows:
        windows[MEASURE] = [_with_readings(spool) or (0, recorder.timeline.phases[-1].end_s or 0)]
    timed = [window for each in windows.values() for window in each]
    energy = energy_over(_read(spool, SAMPLES), timed)
    items = result.get("items_per_step") or job.batch_size
    measurement = Measurement(
        items_per_step=items,
        method=result["method"],
        steps=dict(steps),
        timed_s=sum(end_s - start_s for start_s, end_s in timed),
        warmup_steps=result.get("warmup_steps", {}),
        unsettled=bool(result.get("unsettled")),
        energy_j=energy.joules if energy else None,
        mean_power_w=energy.mean_power_w if energy else None,
        energy_method=energy.method if energy else "",
        integrated_energy_j=energy.integrated_j if energy else None,
        phases={name: _phase(spool, name, windows[name], steps[name], items) for name in windows},
        conditions=conditions(_read(spool, SAMPLES), timed),
        foreign=contention.foreign(),
        residents=contention.residents(),
        recognition=contention.recognition(),
        batch_size=job.batch_size,
        others_cpu_share=contention.others_cpu_share(),
        undeclared_metrics={name: reported[name] for name in reported if name not in declared},
        repeated_metrics=sorted(recorder.repeated),
    )
    return measurement, declared


def whole_energy_j(spool: Spool) -> float | None:
    window = _with_readings(spool)
    energy = window and energy_over(_read(spool, SAMPLES), [window])
    return energy.joules if energy else None


def _with_readings(spool: Spool) -> Window | None:
    """From the first sample that has energy or power to the last."""
    times = (
        s["time"] for s in _read(spool, SAMPLES) if (s["energy_j"], s["power_w"]) != (None, None)
    )
    first_s = next(times, None)
    return None if first_s is None else (first_s, max(times, default=first_s))


def _phase(spool: Spool, name: str, windows: list[Window], steps: int, items: float) -> TimedPhase:
    figures = step_figures(times_in(_read(spool, EVENTS), name), steps) if steps else None
    energy = energy_over(_read(spool, SAMPLES), windows)
    return TimedPhase(
        windows,
        **(asdict(figures) if figures else {}),
        utilization_pct=utilization_over(_read(spool, SAMPLES), windows),
        energy_j=energy.joules if energy else None,
        mean_power_w=energy.mean_power_w if energy else None,
        per_joule=steps * items / energy.joules if energy and steps else None,
    )


def _read(spool: Spool, stream: str) -> Iterator[Any]:
    """Afresh each time, because a long trial's would not fit in memory."""
    return (record for record, _ in spool.records(stream))
