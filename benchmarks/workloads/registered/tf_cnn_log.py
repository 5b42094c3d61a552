"""The output of tf_cnn_benchmarks, translated into events."""

import math
import re
from collections.abc import Callable

from benchmarks.workloads.events import Environment, Event, Result

METHOD = "tf_cnn_benchmarks"

_RATE = r"(\d{1,12}(?:\.\d+)?)"
PROGRESS = re.compile(rf"^(\d{{1,9}})\s+images/sec: {_RATE}")
LOSS = re.compile(r"images/sec: [^(]*\(jitter = \S+\)\s+(-?(?:\d+\.\d+|nan|inf))")
VERSION = re.compile(r"^TensorFlow: +([\w.]{1,40})")
MODE = re.compile(r"^Mode: +(?:BenchmarkMode\.)?(?i:(train)|forward|eval)")
BATCH = re.compile(r"^Batch size: +(\d{1,9}) global")
PLAN = re.compile(r"^Num batches: +(\d{1,9})")
DEVICES = re.compile(r"^Devices: +(.*)")
GPU_CREATED = re.compile(r"Creat(ed|ing) (TensorFlow )?device \(?\S{0,80}(?i:gpu):(?P<gpu>\d+)")
WARM_UP = re.compile(r"^(Running|Done) warm up")


class TfCnnLog:
    """Feed it each line in turn, from both streams."""

    def __init__(self, gpus: int = 1) -> None:
        self._gpus = gpus
        self._phase = "training"
        self._batch_size = self._planned_steps = self._steps = 0
        self._asks_for_gpu = False
        self._devices_asked = 0
        self._gpus_found: set[str] = set()

    def __call__(self, line: str) -> list[Event]:
        for pattern, handle in _HANDLERS:
            if found := pattern.search(line):
                return handle(self, found)
        return []

    def _version(self, found: re.Match[str]) -> list[Event]:
        return [{"event": "environment", "framework_version": found[1]}]

    def _mode(self, found: re.Match[str]) -> list[Event]:
        self._phase = "training" if found[1] else "forward"
        return []

    def _batch(self, found: re.Match[str]) -> list[Event]:
        self._batch_size = int(found[1])
        return [{"event": "environment", "batch_size": self._batch_size // self._gpus}]

    def _plan(self, found: re.Match[str]) -> list[Event]:
        self._planned_steps = int(found[1])
        return [{"event": "plan", "phases": {self._phase: {"steps": int(found[1]), "seconds": 0}}}]

    def _layout(self, found: re.Match[str]) -> list[Event]:
        return [{"event": "environment", "layout": found[1]}]

    def _devices(self, found: re.Match[str]) -> list[Event]:
        self._asks_for_gpu = "gpu" in found[1].lower()
        self._devices_asked = found[1].count(",") + 1
        return []

    def _gpu_found(self, found: re.Match[str]) -> list[Event]:
        self._gpus_found.add(found["gpu"])
        return []

    def _warm_up(self, found: re.Match[str]) -> list[Event]:
        return [{"event": "phase", "name": "warmup" if found[1] == "Running" else self._phase}]

    def _progress(self, found: re.Match[str]) -> list[Event]:
        events = self._steps_up_to(int(found[1]), float(found[2]))
        if (loss := LOSS.search(found.string)) and not math.isfinite(float(loss[1])):
            events.append({"event": "environment", "finite": False})
        return events

    def _total(self, found: re.Match[str]) -> list[Event]:
        if not (self._batch_size and (rate := float(found[1]))):
            return []
        # Its "Devices" line is only a wish: without a GPU, TensorFlow goes on with the CPU.
        on_gpu = self._asks_for_gpu and self._gpus_found
        facts: Environment = {"event": "environment", "device": "gpu" if on_gpu else "cpu"}
        if self._gpus > 1:
            found_devices = len(self._gpus_found) if on_gpu else self._devices_asked
            facts["gpus"] = min(found_devices, self._devices_asked)
        result: Result = {"event": "result", "method": METHOD}
        if self._phase == "training":
            result["training_step_s"] = self._batch_size / rate
        else:
            result["forward_step_s"] = self._batch_size / rate
        return [
            *self._steps_up_to(self._planned_steps, rate),
            {"event": "phase", "name": "finishing"},
            facts,
            result,
        ]

    def _steps_up_to(self, step: int, rate: float) -> list[Event]:
        """It prints only the mean rate so far."""
        count, self._steps = step - self._steps, max(step, self._steps)
        mean_s = self._batch_size / rate if rate else None
        return [{"event": "steps", "count": count, "mean_s": mean_s}] if count > 0 else []


_HANDLERS: list[tuple[re.Pattern[str], Callable[[TfCnnLog, re.Match[str]], list[Event]]]] = [
    (PROGRESS, TfCnnLog._progress),
    (re.compile(rf"^total images/sec: {_RATE}"), TfCnnLog._total),
    (VERSION, TfCnnLog._version),
    (MODE, TfCnnLog._mode),
    (BATCH, TfCnnLog._batch),
    (PLAN, TfCnnLog._plan),
    (re.compile(r"^Data format: +(\w{1,8})"), TfCnnLog._layout),
    (DEVICES, TfCnnLog._devices),
    (GPU_CREATED, TfCnnLog._gpu_found),
    (WARM_UP, TfCnnLog._warm_up),
]
