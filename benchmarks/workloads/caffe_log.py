"""The log of `caffe time`, translated into events."""

import re
from collections.abc import Callable

from benchmarks.workloads.caffe_shapes import ShapeReader
from benchmarks.workloads.events import Event

METHOD = "caffe time"

_GLOG = re.compile(r"[IWEF]\d{4,8} [\d:.]+ +\d+ \S+:\d+\] (.*)")
_MS = r"([\d.]+(?:e[-+]?\d+)?) ms"


class CaffeLog:
    """Feed it each line in turn. It keeps the averages for a caller that is calibrating."""

    def __init__(self, expected_step_s: float = 0.0) -> None:
        self.step_s: float | None = None
        self.layers: list[Event] = []
        self._expected_step_s = expected_step_s
        self._averages: dict[str, float] = {}
        self._shapes = ShapeReader()

    def __call__(self, line: str) -> list[Event]:
        logged = _GLOG.match(line)
        if not logged:
            self._shapes.read_definition(line)
            return []
        for pattern, handle in _HANDLERS:
            if found := pattern.match(logged[1]):
                return handle(self, found)
        self._shapes.read_message(logged[1])
        return []

    def _device(self, found: re.Match[str]) -> list[Event]:
        return [{"event": "environment", "device": found[1].lower()}]

    def _warm_up(self, found: re.Match[str]) -> list[Event]:
        return [
            {"event": "environment", "parameters": self._shapes.parameters()},
            {"event": "phase", "name": "warmup"},
        ]

    def _begin(self, found: re.Match[str]) -> list[Event]:
        steps = int(found[1])
        plan = {"steps": steps, "seconds": steps * self._expected_step_s}
        return [
            {"event": "plan", "phases": {"training": plan}},
            {"event": "phase", "name": "training"},
        ]

    def _step(self, found: re.Match[str]) -> list[Event]:
        return [{"event": "steps", "seconds": [float(found[1]) / 1000]}]

    def _stop(self, found: re.Match[str]) -> list[Event]:
        return [{"event": "phase", "name": "finishing"}]

    def _layer(self, found: re.Match[str]) -> list[Event]:
        self.layers.append({"name": found[1], "kind": found[2], "step_s": float(found[3]) / 1000})
        return []

    def _average(self, found: re.Match[str]) -> list[Event]:
        self._averages[found[1]] = float(found[2]) / 1000
        return []

    def _end(self, found: re.Match[str]) -> list[Event]:
        # On a CPU, "Average Forward-Backward" is cut down to whole milliseconds. These two are not.
        if len(self._averages) < 2 or not self._averages["Forward"]:
            return []
        self.step_s = sum(self._averages.values())
        times = {"forward_step_s": self._averages["Forward"], "training_step_s": self.step_s}
        return [{"event": "result", "method": METHOD, "warmup_steps": {"training": 1}, **times}]


_HANDLERS: list[tuple[re.Pattern[str], Callable[[CaffeLog, re.Match[str]], list[Event]]]] = [
    (re.compile(rf"Iteration: \d+ forward-backward time: {_MS}"), CaffeLog._step),
    (re.compile(r"Use (CPU|GPU)\b"), CaffeLog._device),
    (re.compile(r"Performing Forward"), CaffeLog._warm_up),
    (re.compile(r"Testing for (\d+) iterations"), CaffeLog._begin),
    (re.compile(r"Average time per layer"), CaffeLog._stop),
    (re.compile(rf" *(\S+)\t(forward|backward): {_MS}"), CaffeLog._layer),
    (re.compile(rf"Average (Forward|Backward) pass: {_MS}"), CaffeLog._average),
    (re.compile(r"\*\*\* Benchmark ends"), CaffeLog._end),
]
