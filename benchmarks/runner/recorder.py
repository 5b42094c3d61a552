"""Turns a workload's output into its log, its events, and what is known about the trial."""

import base64
import io
import threading
import zipfile
from collections import defaultdict
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from benchmarks.runner.log import Lines, Log
from benchmarks.runner.spool import EVENTS, PROFILE, Spool
from benchmarks.runner.timeline import Timeline
from benchmarks.workloads.events import BadEvent, Event, parse_event
from benchmarks.workloads.job import Stage

_EVENT_BYTES = 128 * 2**20


class Recorder:
    """Output may arrive on an engine's thread, so every method takes the lock."""

    def __init__(self, spool: Spool, clock: Callable[[], float]) -> None:
        self.log = Log(spool)
        self.timeline = Timeline()
        self.environment: dict[str, Any] = {}
        self.result: Event | None = None
        self.layers: list[dict[str, Any]] = []
        self.fault = ""  # how the workload broke the protocol
        self._spool, self._clock = spool, clock
        self._lock = threading.Lock()
        self._streams: dict[str, Lines] = defaultdict(Lines)
        self._translate: Callable[[str], list[Event]] | None = None
        self._files: dict[str, bytearray] = defaultdict(bytearray)
        self._unwritten: list[Event] = []
        self._event_bytes = 0

    def begin_stage(self, stage: Stage) -> None:
        with self._lock:
            self._translate = stage.translate
            self.log.note(f"$ {' '.join(stage.command)}")

    def on_output(self, stream: str, data: bytes) -> None:
        with self._lock:
            for line in self._streams[stream].feed(data):
                self._read(stream, line)

    def end_stage(self) -> None:
        with self._lock:
            for stream, lines in self._streams.items():
                for line in lines.finish():
                    self._read(stream, line)

    def note(self, message: str) -> None:
        with self._lock:
            self.log.note(message)

    def flush(self) -> None:
        with self._lock:
            self.log.flush()
            if self._unwritten:
                self._spool.append_json(EVENTS, *self._unwritten)
                self._unwritten.clear()
            self._spool.write_progress(self.timeline.progress(self._clock()))

    def close(self) -> None:
        with self._lock:
            self.timeline.end(self._clock())
            self.log.close()
            if self._files:
                self._spool.append(PROFILE, _zip(self._files))
        self.flush()

    def _read(self, stream: str, line: bytes) -> None:
        text = line.decode(errors="replace").rstrip("\r\n")
        try:
            event = parse_event(text) if stream == "stdout" else None
        except BadEvent as error:
            self.fault = self.fault or str(error).replace("\0", "")
            event = None
        if event is None:
            self.log.add(line)
        else:
            self._event_bytes += len(line)
        if self._event_bytes > _EVENT_BYTES:
            self.fault = f"The workload printed over {_EVENT_BYTES // 2**20} MiB of events."
        elif event:
            self._apply(event)
        elif self._translate:
            for translated in self._translate(text):
                self._apply(translated)

    def _apply(self, event: Event) -> None:
        now_s = self._clock()
        match event["event"]:
            case "environment":
                self.environment.update({k: v for k, v in event.items() if k != "event"})
            case "phase":
                self.timeline.begin(event["name"], now_s)
            case "plan":
                self.timeline.plan = event["phases"]
            case "steps":
                self.timeline.add_steps(event["seconds"])
            case "result":
                self.result = event
            case "layers":
                self.layers += event["rows"]
            case "file":
                self._files[event["name"]] += base64.b64decode(event["base64"])
                return
        self._unwritten.append({**event, "time": round(now_s, 4)})


def _zip(files: dict[str, bytearray]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            inside = [part for part in PurePosixPath(name).parts if part.strip("./")]
            archive.writestr("/".join(inside) or "unnamed", content)
    return buffer.getvalue()
