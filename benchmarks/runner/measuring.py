"""A finished trial's measurement, from its result, its events and its samples."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from benchmarks.analysis.conditions import Window, conditions, utilization_over
from benchmarks.analysis.energy import energy_over
from benchmarks.analysis.steps import step_figures, times_in
from benchmarks.runner.contention import Contention
from benchmarks.runner.plan import Measurement
from benchmarks.runner.recorder import Recorder
from benchmarks.runner.spool import EVENTS, SAMPLES, Spool


def measurement(
    recorder: Recorder, spool: Spool, contention: Contention, batch_size: int
) -> Measurement:
    result = recorder.result
    assert result is not None
    windows: dict[str, list[Window]] = defaultdict(list)
    steps: dict[str, int] = defaultdict(int)
    for phase in recorder.timeline.timed:
        windows[phase.name].append((phase.start_s, phase.end_s or phase.start_s))
        steps[phase.name] += phase.steps
    timed = [window for each in windows.values() for window in each]
    energy = energy_over(_read(spool, SAMPLES), timed)
    items = result.get("items_per_step") or batch_size
    forward_s, training_s = result.get("forward_step_s"), result.get("training_step_s")
    return Measurement(
        forward_throughput=forward_s and items / forward_s,
        training_throughput=training_s and items / training_s,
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
        phases={name: _phase(spool, name, windows[name], steps[name], items) for name in steps},
        conditions=conditions(_read(spool, SAMPLES), timed),
        foreign=contention.foreign(),
        residents=contention.residents(),
        recognition=contention.recognition(),
        batch_size=batch_size,
        others_cpu_share=contention.others_cpu_share(),
    )


def whole_energy_j(spool: Spool) -> float | None:
    """From the first sample that has a reading to the last."""
    times = (
        s["time"] for s in _read(spool, SAMPLES) if (s["energy_j"], s["power_w"]) != (None, None)
    )
    first_s = next(times, 0)
    energy = energy_over(_read(spool, SAMPLES), [(first_s, max(times, default=first_s))])
    return energy.joules if energy else None


def _phase(
    spool: Spool, name: str, windows: list[Window], steps: int, items: float
) -> dict[str, Any]:
    figures = step_figures(times_in(_read(spool, EVENTS), name), steps)
    found: dict[str, Any] = {
        "windows": list(map(list, windows)),
        **(asdict(figures) if figures else {}),
    }
    if (busy_pct := utilization_over(_read(spool, SAMPLES), windows)) is not None:
        found["utilization_pct"] = busy_pct
    if energy := energy_over(_read(spool, SAMPLES), windows):
        found |= {"energy_j": energy.joules, "mean_power_w": energy.mean_power_w}
        found["per_joule"] = steps * items / energy.joules
    return found


def _read(spool: Spool, stream: str) -> Iterator[Any]:
    """Afresh each time, because a long trial's would not fit in memory."""
    return (record for record, _ in spool.records(stream))
