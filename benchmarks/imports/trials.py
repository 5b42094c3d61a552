"""A run of an old log as a trial, in the shape that the runner gives to its own."""

import hashlib
import json
from dataclasses import asdict
from datetime import timedelta

from benchmarks.analysis import telemetry, verdicts
from benchmarks.analysis.conditions import Window
from benchmarks.analysis.measurements import Measurement, TimedPhase
from benchmarks.analysis.steps import step_figures, step_samples
from benchmarks.log_readers import LoggedRun
from benchmarks.metrics import THROUGHPUT_OF
from benchmarks.models import Purpose, Run, State, TelemetryBlock, Trial
from benchmarks.models.streams import store
from benchmarks.runner.spool import EVENTS, LOG
from benchmarks.workloads.events import Event, Fact


def store_trial(run: Run, logged: LoggedRun) -> None:
    windows, events = _timeline(logged)
    phases = [
        {"name": name, "start_s": start, "end_s": end} for name, (start, end) in windows.items()
    ]
    measured = _measurement(logged, windows) if logged.state == State.SUCCEEDED else None
    environment: dict[str, Fact] = {**logged.environment, "device_model": logged.device_model}
    if logged.finite is not None:
        environment["finite"] = logged.finite
    log = logged.text.encode(errors="replace")
    trial = Trial.objects.create(
        run=run,
        number=1,
        purpose=Purpose.IMPORTED,
        **{name: getattr(logged, name) for name in ("state", "reason", "detail", "batch_size")},
        **{"wall_time": timedelta(0), "memory_bytes": 0},
        **{"started_at": logged.logged_at, "finished_at": logged.logged_at},
        progress={"phases": phases},
        measurement=measured,
        environment=environment,
        log_digest=hashlib.sha256(log).hexdigest(),
        layers=logged.layers,
        notes=logged.notes,
        doubts=verdicts.doubts(measured, environment) if measured else [],
    )
    if measured:
        rates = {name: getattr(logged, name) for name in THROUGHPUT_OF.values()}
        trial.keep_metrics(logged.metrics or {name: rate for name, rate in rates.items() if rate})
    lines = "".join(f"{json.dumps(event)}\n" for event in events)
    for stream, data in ((LOG, log), (EVENTS, lines.encode())):
        trial.chunks.create(stream=stream, offset=0, end=len(data), data=data)
    steps = [sample for event in events for sample in step_samples(event)]
    for at in range(0, len(steps), TelemetryBlock.FULL):
        columns = telemetry.columns_of(steps[at : at + TelemetryBlock.FULL], telemetry.STEPS)
        store([TelemetryBlock.of(trial, at, columns, telemetry.STEPS)])


def _timeline(logged: LoggedRun) -> tuple[dict[str, Window], list[Event]]:
    """The phases whose steps the log has, laid end to end."""
    windows, events, now_s = {}, list[Event](), 0.0
    for name, seconds in logged.step_times_s.items():
        windows[name] = (now_s, now_s + sum(seconds))
        events.append({"event": "phase", "name": name, "time": now_s})
        now_s += sum(seconds)
        events.append({"event": "steps", "seconds": seconds, "time": now_s})
    return windows, events


def _measurement(logged: LoggedRun, windows: dict[str, Window]) -> Measurement:
    timed = {}
    for name, seconds in logged.step_times_s.items():
        if figures := step_figures(seconds, len(seconds)):
            timed[name] = TimedPhase([windows[name]], **asdict(figures))
    return Measurement(
        items_per_step=logged.batch_size or 0,
        method=logged.method,
        steps=logged.steps,
        timed_s=logged.timed_s,
        phases=timed,
        parts=logged.parts,
        doubts=logged.doubts,
    )
