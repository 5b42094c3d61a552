"""Turns a workload's output into its log, its events, and what is known about the trial."""

import base64
import io
import math
import shlex
import threading
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from pathlib import PurePosixPath

from benchmarks.analysis.measurements import Part
from benchmarks.metrics import THROUGHPUT_OF
from benchmarks.runner.log import Lines, Log
from benchmarks.runner.spool import EVENTS, IN_FLIGHT, PROFILE, Spool
from benchmarks.runner.timeline import Timeline
from benchmarks.workloads.events import (
    PREFIX,
    BadEvent,
    Event,
    Fact,
    LayerTime,
    Result,
    Steps,
    facts_of,
    parse_event,
)
from benchmarks.workloads.job import Stage

_EVENT_BYTES = 128 * 2**20
# These end up in a trial's own row, which pages and the API read whole.
_FACT_BYTES = 64 * 2**10
_LAYER_BYTES = 4 * 2**20
_FILES = 100
_METRICS = 1000
_PARTS = 5000
_REMARKS = 20
_OF_A_PROBE = ("environment", "result", "metric")
_LONGEST_LAG_SECONDS = 5.0
_TRANSLATED_BYTES = 12  # what a step of Caffe's takes once it is merged with its neighbours


class Recorder:
    """Output may arrive on an engine's thread, so every method takes the lock."""

    def __init__(self, spool: Spool, clock: Callable[[], float]) -> None:
        self.log = Log(spool)
        self.timeline = Timeline()
        self.environment: dict[str, Fact] = {}
        self.result: Result | None = None
        self.metrics: dict[str, float] = {}
        self.units: dict[str, object] = {}  # of the metrics whose events give one
        self.repeated: set[str] = set()
        self.parts: list[Part] = []
        self.layers: list[LayerTime] = []
        self.remarks: list[str] = []
        self.doubts: dict[str, str] = {}  # the text of each reason
        self.fault = ""  # how the workload broke the protocol
        self._spool, self._clock = spool, clock
        self._lock = threading.Lock()
        self._streams: dict[str, Lines] = defaultdict(Lines)
        self._translate: Callable[[str], list[Event]] | None = None
        self._files: dict[str, bytearray] = defaultdict(bytearray)
        self._unwritten: list[tuple[Event, float]] = []  # each with its time
        self._in_flight: list[dict[str, object]] = []  # not yet written either
        self._event_bytes = self._layer_bytes = 0
        # Progress is written once in each second, and whenever the phase changes.
        self._progress_at: tuple[int, str] | None = None

    def begin_stage(self, stage: Stage) -> None:
        with self._lock:
            self._translate = stage.translate
            self.environment.update(stage.facts)
            self.log.begin_stage(shlex.join(stage.command))

    def begin_probe(self, batch_size: int) -> None:
        """From here on, what the workload times is not part of any measurement."""
        with self._lock:
            self.timeline.begin("search", self._clock())
            self.timeline.trying_batch, self.result = batch_size, None
            self.metrics.clear()
            self.log.note(f"Trying a batch of {batch_size}")

    def on_output(self, stream: str, data: bytes) -> None:
        with self._lock:
            self._read_block(stream, self._streams[stream].feed(data))

    def end_stage(self) -> None:
        with self._lock:
            for stream, lines in self._streams.items():
                self._read_block(stream, lines.finish())

    def note(self, message: str) -> None:
        with self._lock:
            self.log.note(message)

    def reported(self, global_batch: int) -> dict[str, float]:
        """Its metrics, with the throughputs that follow from its `result`."""
        if not (result := self.result):
            return dict(self.metrics)
        items = result.get("items_per_step") or global_batch
        step_s = {
            "forward": result.get("forward_step_s"),
            "training": result.get("training_step_s"),
        }
        return {THROUGHPUT_OF[phase]: items / s for phase, s in step_s.items() if s} | self.metrics

    def flush(self) -> None:
        with self._lock:
            self.log.flush()
            if self._unwritten:
                self._spool.append_json(EVENTS, *starmap(_stamped, self._unwritten))
                self._unwritten.clear()
            if self._in_flight:
                self._spool.append_json(IN_FLIGHT, *self._in_flight)
                self._in_flight.clear()
            now_s, phase = self._clock(), self.timeline.phases[-1]
            if (state := (int(now_s), phase.name)) != self._progress_at:
                self._spool.write_progress(self.timeline.progress(now_s))
                self._progress_at = state

    def end_last_phase(self) -> None:
        """Call it before the last sample. A timed phase that outlasts the samples has no energy."""
        with self._lock:
            self.timeline.end(math.floor(self._clock() * 1000) / 1000)  # never rounded up past it

    def close(self) -> None:
        with self._lock:
            self.timeline.end(self.timeline.phases[-1].end_s or self._clock())
            self.log.close()
            if self._files:
                self._spool.append(PROFILE, _zip(self._files))
            self._progress_at = None
        self.flush()

    def _read_block(self, stream: str, block: bytes) -> None:
        if self._translate or (stream == "stdout" and PREFIX.encode() in block):
            for line in block.split(b"\n")[:-1]:
                self._read(stream, line)
        elif block:  # a flood costs next to nothing this way
            self.log.add(block)

    def _read(self, stream: str, line: bytes) -> None:
        # A progress bar leaves its line open, and the next event lands on it.
        if stream == "stdout" and (start := line.find(PREFIX.encode())) > 0:
            with suppress(BadEvent):
                if parse_event(line[start:].decode(errors="replace")):
                    self.log.add(line[:start] + b"\n")
                    line = line[start:]
        text = line.decode(errors="replace").rstrip("\r")
        try:
            event = parse_event(text) if stream == "stdout" else None
        except BadEvent as error:
            self.fault = self.fault or str(error)
            event = None
        if event is None:
            self.log.add(line + b"\n")
        events = [event] if event else self._translate(text) if self._translate else []
        for one in events:
            self.fault = self.fault or self._excess(one, len(line) if event else _TRANSLATED_BYTES)
            counts = self.timeline.trying_batch is None or one["event"] in _OF_A_PROBE
            if counts and not self.fault:
                self._apply(one)

    def _excess(self, event: Event, size: int) -> str:
        kind = event["event"]
        self._event_bytes += size
        self._layer_bytes += size if kind == "layers" else 0
        if self._event_bytes > _EVENT_BYTES:
            return f"The workload printed over {_EVENT_BYTES // 2**20} MiB of events."
        if self._layer_bytes > _LAYER_BYTES:
            return f"The workload printed over {_LAYER_BYTES // 2**20} MiB of layers."
        if kind == "environment" and len(str({**self.environment, **event})) > _FACT_BYTES:
            return f"The workload's environment events hold over {_FACT_BYTES // 2**10} KiB."
        if (
            event["event"] == "metric"
            and len(self.metrics) >= _METRICS
            and event["name"] not in self.metrics
        ):
            return f"The workload reported over {_METRICS:,} metrics."
        if kind == "part" and len(self.parts) >= _PARTS:
            return f"The workload reported over {_PARTS:,} parts."
        if kind == "remark" and len(self.remarks) >= _REMARKS:
            return f"The workload made over {_REMARKS} remarks."
        if event["event"] == "file" and len({*self._files, event["name"]}) > _FILES:
            return f"The workload's profile has over {_FILES} files."
        return ""

    def _apply(self, event: Event) -> None:
        now_s = self._clock() - _lag_s(event.get("clock"))
        match event["event"]:
            case "environment":
                self.environment.update(facts_of(event))
            case "phase":
                self.timeline.begin(event["name"], now_s)
            case "plan":
                self.timeline.plan = event["phases"]
            case "steps":
                self._add_steps(event)
            case "result":
                self.result = event
            case "metric":
                self._add_metric(event["name"], event["value"], event.get("unit"))
            case "part":
                place = event.get("gpu"), event.get("peer"), event.get("size_bytes")
                self.parts.append(Part(event["metric"], float(event["value"]), *place))
            case _:
                self._collect(event, now_s)
                return
        self._keep(event, now_s)

    def _collect(self, event: Event, now_s: float) -> None:
        """These are stored in places of their own, and not among the trial's events."""
        match event["event"]:
            case "remark":
                self.remarks.append(event["text"])
            case "doubt":
                self.doubts.setdefault(event["reason"], event["text"])
            case "in_flight":
                self._in_flight.append({"time": now_s, "in_flight": event["count"]})
            case "layers":
                self.layers += event["rows"]
            case "file":
                self._files[event["name"]] += base64.b64decode(event["base64"])

    def _add_steps(self, event: Steps) -> None:
        if "seconds" in event:
            self.timeline.add_steps(len(event["seconds"]), sum(event["seconds"]))
        else:
            self.timeline.add_steps(event["count"], event["count"] * (event["mean_s"] or 0))

    def _add_metric(self, name: str, value: float, unit: object) -> None:
        if name in self.metrics:
            self.repeated.add(name)
        self.metrics[name] = float(value)
        if unit is not None:
            self.units[name] = unit

    def _keep(self, event: Event, now_s: float) -> None:
        """Caffe reports each step alone, and may take millions."""
        last = self._unwritten[-1][0] if self._unwritten else None
        if (
            last
            and last["event"] == "steps"
            and event["event"] == "steps"
            and "seconds" in last
            and "seconds" in event
        ):
            last["seconds"] += event["seconds"]
            self._unwritten[-1] = (last, now_s)
        else:
            self._unwritten.append((event, now_s))


def _stamped(event: Event, time_s: float) -> dict[str, object]:
    """With the trial's own time in place of the workload's clock."""
    return {name: value for name, value in event.items() if name != "clock"} | {
        "time": round(time_s, 4)
    }


def _lag_s(stamp: object) -> float:
    """How long an event took to arrive. A stamp from some other clock is ignored."""
    lag_s = time.monotonic() - stamp if isinstance(stamp, float) else 0.0
    return lag_s if 0 <= lag_s <= _LONGEST_LAG_SECONDS else 0.0


def _zip(files: dict[str, bytearray]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            inside = [part for part in PurePosixPath(name).parts if part.strip("./")]
            archive.writestr("/".join(inside) or "unnamed", content)
    return buffer.getvalue()
