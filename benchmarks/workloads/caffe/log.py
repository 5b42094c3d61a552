"""The log of `caffe time`, BVLC's or NVIDIA's, translated into events."""

import re
from collections.abc import Callable

from benchmarks.workloads.caffe.prototxt import Message
from benchmarks.workloads.caffe.shapes import ShapeReader
from benchmarks.workloads.caffe.synthetic_input import SYNTHETIC
from benchmarks.workloads.events import Event, LayerTime
from benchmarks.workloads.scripts.timing import cudnn_version

METHOD = "caffe time"

GLOG = re.compile(r"[IWEF]\d{4,8} [\d:.]+ +(?P<thread>\d+) \S+:\d+\] ?(?P<said>.*)")
NUMBER = r"\d{1,12}(?:\.\d+)?(?:e[-+]?0?\d{1,2})?"  # Windows prints three digits of exponent
_MS = rf"({NUMBER}) ms"
_COUNT = r"(\d{1,9})"
WARM_UP = re.compile(r"^Performing (?:initial )?Forward")
PLAN = re.compile(rf"^Testing for {_COUNT} iterations")
ENDS = re.compile(r"^\*\*\* Benchmark ends")


class CaffeLog:
    """Feed it each line in turn. It keeps the averages for a caller that is calibrating."""

    def __init__(
        self, model: Message | None = None, expected_step_s: float = 0.0, *, nvidia: bool = False
    ) -> None:
        self.step_s: float | None = None
        self.layers: list[LayerTime] = []
        self._expected_step_s, self._nvidia = expected_step_s, nvidia
        self._averages: dict[str, float] = {}
        self._shapes = ShapeReader(model or Message())
        self._warmup_steps = 1
        self._unreported_steps = 0
        self._grouped_steps = 0

    def __call__(self, line: str) -> list[Event]:
        return self.read(logged["said"]) if (logged := GLOG.match(line)) else []

    def read(self, said: str) -> list[Event]:
        """A line without the logger's own header."""
        for pattern, handle in _HANDLERS:
            if found := pattern.match(said):
                return handle(self, found)
        self._shapes.read(said)
        return []

    def _device(self, found: re.Match[str]) -> list[Event]:
        return [{"event": "environment", "device": found[1].lower()}]

    def _version(self, found: re.Match[str]) -> list[Event]:
        return [{"event": "environment", "framework_version": found[1]}]

    def _library(self, found: re.Match[str]) -> list[Event]:
        version = found[2]
        if found[1] == "CUDA":
            if version.isdecimal():
                version = f"{int(version) // 1000}.{int(version) % 1000 // 10}"
            return [{"event": "environment", "cuda": version}]
        if version.isdecimal():
            version = cudnn_version(int(version)) or version
        return [{"event": "environment", "cudnn": version}]

    def _count_warm_up(self, found: re.Match[str]) -> list[Event]:
        self._warmup_steps = int(found[1])
        return []

    def _warm_up(self, found: re.Match[str]) -> list[Event]:
        return [
            self._shapes.facts(),
            {"event": "phase", "name": "warmup"},
        ]

    def _begin(self, found: re.Match[str]) -> list[Event]:
        steps = self._unreported_steps = int(found[1])
        return [
            {
                "event": "plan",
                "phases": {"training": {"steps": steps, "seconds": steps * self._expected_step_s}},
            },
            {"event": "phase", "name": "training"},
        ]

    def _step(self, found: re.Match[str]) -> list[Event]:
        self._unreported_steps -= 1
        return [{"event": "steps", "seconds": [float(found[1]) / 1000]}]

    def _group(self, found: re.Match[str]) -> list[Event]:
        count = self._grouped_steps = int(found[2]) - int(found[1])
        self._unreported_steps -= count
        return [{"event": "steps", "count": count, "mean_s": float(found[3]) / 1000}]

    def _stop(self, found: re.Match[str]) -> list[Event]:
        events: list[Event] = [{"event": "phase", "name": "finishing"}]
        # NVIDIA's fork times a last, partial group like the others, but prints no line for it.
        if 0 < self._unreported_steps < self._grouped_steps:
            events.insert(0, {"event": "steps", "count": self._unreported_steps, "mean_s": None})
        return events

    def _layer(self, found: re.Match[str]) -> list[Event]:
        self.layers.append({"name": found[1], "kind": found[2], "step_s": float(found[3]) / 1000})
        return []

    def _average(self, found: re.Match[str]) -> list[Event]:
        way = found[1].lower()
        synthetic = (row for row in self.layers if row["name"].startswith(SYNTHETIC))
        input_s = sum(row["step_s"] for row in synthetic if row["kind"] == way and self._nvidia)
        self._averages[way] = max(float(found[2]) / 1000 - input_s, 0)
        return []

    def _end(self, found: re.Match[str]) -> list[Event]:
        # On a CPU, "Average Forward-Backward" is cut down to whole milliseconds. These two are not.
        if len(self._averages) < 2 or not self._averages["forward"]:
            return []
        self.step_s = sum(self._averages.values())
        return [
            {
                "event": "result",
                "method": METHOD,
                "warmup_steps": {"training": self._warmup_steps},
                "forward_step_s": self._averages["forward"],
                "training_step_s": self.step_s,
            }
        ]


_HANDLERS: list[tuple[re.Pattern[str], Callable[[CaffeLog, re.Match[str]], list[Event]]]] = [
    (re.compile(rf"Iteration: \d+ forward-backward time: {_MS}"), CaffeLog._step),
    (
        re.compile(rf"Iterations: {_COUNT}-{_COUNT} average forward-backward time: {_MS}"),
        CaffeLog._group,
    ),
    (re.compile(r"Use (CPU|GPU)\b"), CaffeLog._device),
    (re.compile(r"This is NVCaffe (\S+)"), CaffeLog._version),
    (re.compile(r"(CUDA|CuDNN) version: (\S+)"), CaffeLog._library),
    (re.compile(r"Initialization for (\d+) iterations"), CaffeLog._count_warm_up),
    (WARM_UP, CaffeLog._warm_up),
    (PLAN, CaffeLog._begin),
    (re.compile(r"Average time per layer"), CaffeLog._stop),
    (re.compile(rf" *(\S+)\t(forward|backward): {_MS}"), CaffeLog._layer),
    (re.compile(rf"Average (Forward|Backward) pass: {_MS}"), CaffeLog._average),
    (ENDS, CaffeLog._end),
]
