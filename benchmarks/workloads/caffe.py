"""Measuring and profiling with `caffe time`."""

from collections.abc import Callable, Generator, Iterator

from benchmarks.workloads.caffe_log import CaffeLog
from benchmarks.workloads.caffe_model import prototxt
from benchmarks.workloads.events import Event, file_event
from benchmarks.workloads.job import (
    AUTO_MAX_STEPS,
    AUTO_MIN_STEPS,
    AUTO_SECONDS,
    PROFILE_STEPS,
    Job,
    Stage,
)
from benchmarks.workloads.topologies import TOPOLOGIES

_MODEL = "model.prototxt"
_CALIBRATION_SECONDS = 0.5


def stages(job: Job) -> Iterator[Stage]:
    """Each stage must have run before the next is asked for."""
    if job.profile:
        yield _stage(job, PROFILE_STEPS, _profiling(_model(job)))
    elif job.iterations:
        yield _stage(job, job.iterations, CaffeLog())
    elif step_s := (yield from _calibrate(job)):
        steps = min(max(round(AUTO_SECONDS / step_s), AUTO_MIN_STEPS), AUTO_MAX_STEPS)
        yield _stage(job, steps, CaffeLog(step_s))


def _calibrate(job: Job) -> Generator[Stage, None, float | None]:
    """One step tells the time of a slow network. A quick one needs a second, longer look."""
    log = CaffeLog()
    yield _stage(job, 1, _untimed(log, "calibration"))
    if log.step_s and log.step_s < _CALIBRATION_SECONDS / 4:
        steps = round(_CALIBRATION_SECONDS / log.step_s)
        log = CaffeLog()
        yield _stage(job, steps, _untimed(log, "calibration"))
    return log.step_s


def _untimed(log: CaffeLog, phase: str) -> Callable[[str], list[Event]]:
    """Reads a call whose timings must not become the result."""

    def translate(line: str) -> list[Event]:
        events = [event for event in log(line) if event["event"] == "environment"]
        return [{"event": "phase", "name": phase}, *events] if events else []

    return translate


def _profiling(model: str) -> Callable[[str], list[Event]]:
    log = CaffeLog()
    read = _untimed(log, "profile")
    lines: list[str] = []

    def translate(line: str) -> list[Event]:
        ended = log.step_s is not None
        lines.append(f"{line}\n")
        events = read(line)
        if ended or log.step_s is None:
            return events
        return [
            {"event": "layers", "rows": log.layers},
            file_event(_MODEL, model.encode()),
            file_event("caffe-time.log", "".join(lines).encode()),
        ]

    return translate


def _model(job: Job) -> str:
    return prototxt(job.topology, TOPOLOGIES[job.topology].build(), job.batch_size)


def _stage(job: Job, steps: int, translate: Callable[[str], list[Event]]) -> Stage:
    # The engine shows the process a single card, so the pinned one is always number 0.
    gpu = ("-gpu", "0") if job.device_kind == "gpu" else ()
    command = ("caffe", "time", "-model", _MODEL, "-iterations", str(steps), *gpu)
    return Stage(command, {_MODEL: _model(job)}, translate=translate)
