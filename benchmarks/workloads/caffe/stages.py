"""Measuring and profiling with `caffe time`."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator

from benchmarks.workloads.caffe import prototxt
from benchmarks.workloads.caffe.log import CaffeLog
from benchmarks.workloads.events import Event, file_event
from benchmarks.workloads.job import (
    AUTO_MAX_STEPS,
    AUTO_MIN_STEPS,
    PROFILE_STEPS,
    WITHOUT_TF32,
    Job,
    Stage,
)
from benchmarks.workloads.networks.caffe_model import slow_down_learning
from benchmarks.workloads.protocol import Objection

Translate = Callable[[str], list[Event]]
# Gives a model's layers, from the batch size and whether the Caffe is NVIDIA's.
Layers = Callable[[int, bool], list[str]]

NO_WEIGHT_UPDATE = Objection(
    "weight_update", "Caffe is timed by `caffe time`, which never updates the weights"
)
ONE_GPU = Objection("gpus", "Caffe is timed by `caffe time`, which runs on one GPU only")

_MODEL = "model.prototxt"
_CALIBRATION_SECONDS = 0.5
_PROFILE_LINES = 100_000
# Stored in 16 bits and summed in 32, which is what tensor cores do.
_FP16 = (
    "default_forward_type: FLOAT16 default_backward_type: FLOAT16 "
    "default_forward_math: FLOAT default_backward_math: FLOAT"
)


def notes(warmup: int | None) -> Iterator[str]:
    if warmup not in (None, 1):
        yield "Caffe has no warm-up option: BVLC's makes one untimed pass, NVIDIA's five."


def stages(job: Job, layers: Layers) -> Iterator[Stage]:
    """Each stage must have run before the next is asked for."""
    calls = _Calls(job, layers)
    if job.profile:
        yield calls.stage(PROFILE_STEPS, _profiling(calls.log(), calls.model))
    elif job.iterations and not job.soak_s:
        yield calls.stage(job.iterations, calls.log())
    elif step_s := (yield from _calibrate(calls)):
        yield from _soak(calls, job.soak_s, step_s)
        steps = min(max(round(job.auto_s / step_s), AUTO_MIN_STEPS), AUTO_MAX_STEPS)
        yield calls.stage(job.iterations or steps, calls.log(step_s))


class _Calls:
    def __init__(self, job: Job, layers: Layers) -> None:
        self._job, self._nvidia = job, job.source == "nvidia"
        lines = [f'name: "{job.workload.name}"', *layers(job.batch_size, self._nvidia)]
        if job.precision == "fp16":
            lines.insert(1, _FP16)
        self._parsed = prototxt.parse("\n".join(lines), most_values=None)
        if self._nvidia:
            slow_down_learning(self._parsed)
        self.model = "".join(f"{prototxt.Message([one])}\n" for one in self._parsed.fields)

    def log(self, expected_step_s: float = 0.0) -> CaffeLog:
        return CaffeLog(self._parsed, expected_step_s, nvidia=self._nvidia)

    def stage(self, steps: int, translate: Translate) -> Stage:
        # The engine shows the process a single card, so the pinned one is always number 0.
        gpu = ("-gpu", "0") if self._job.device_kind == "gpu" else ()
        command = ("caffe", "time", "-model", _MODEL, "-iterations", str(steps), *gpu)
        # Caffe has no switch of its own, and cuDNN would use TF32 on a card that has it. BVLC's
        # Caffe asks cuDNN's heuristics for an algorithm; NVIDIA's times the candidates.
        facts = {"tf32": False, "xla": False, "cudnn_autotune": self._nvidia if gpu else None}
        return Stage(
            command,
            {_MODEL: self.model},
            WITHOUT_TF32,
            translate,
            {**facts, "layout": "NCHW"},
        )


def _calibrate(calls: _Calls) -> Generator[Stage, None, float | None]:
    """One step tells the time of a slow network. A quick one needs a second, longer look."""
    log = calls.log()
    yield calls.stage(1, _untimed(log, "calibration"))
    if log.step_s and log.step_s < _CALIBRATION_SECONDS / 4:
        steps = round(_CALIBRATION_SECONDS / log.step_s)
        log = calls.log()
        yield calls.stage(steps, _untimed(log, "calibration"))
    return log.step_s


def _soak(calls: _Calls, seconds: float, step_s: float) -> Iterator[Stage]:
    """`caffe time` cannot go on from untimed steps to timed ones, so these have their own call."""
    until = time.monotonic() + seconds
    while (left_s := until - time.monotonic()) > 0:
        yield calls.stage(math.ceil(left_s / step_s), _untimed(calls.log(), "soak"))


def _untimed(log: CaffeLog, phase: str) -> Translate:
    """Reads a call whose timings must not become the result."""

    def translate(line: str) -> list[Event]:
        events = [event for event in log(line) if event["event"] == "environment"]
        return [{"event": "phase", "name": phase}, *events] if events else []

    return translate


def _profiling(log: CaffeLog, model: str) -> Translate:
    read = _untimed(log, "profile")
    lines: deque[str] = deque(maxlen=_PROFILE_LINES)

    def translate(line: str) -> list[Event]:
        ended = log.step_s is not None
        lines.append(f"{line[:1000]}\n")
        events = read(line)
        if ended or log.step_s is None:
            return events
        return [
            {"event": "layers", "rows": log.layers},
            file_event(_MODEL, model.encode()),
            file_event("caffe-time.log", "".join(lines).encode()),
        ]

    return translate
