"""Warming up, timing and reporting, for any Python framework. Copied beside each workload."""

from __future__ import annotations

import base64
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

# Runs one step and returns only when the device has finished it.
Step = Callable[[], object]

METHOD = "synchronised steps"

_WINDOW_SECONDS = 0.5
_SETTLED_WITHIN = 0.03
_WARMUP_LIMIT_SECONDS = 10.0
_REPORT_EVERY_SECONDS = 0.5
_REPORT_EVERY_STEPS = 1000
_FILE_PIECE_BYTES = 24_000


def emit(event: str, **fields: Any) -> None:
    sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")
    sys.stdout.flush()


def emit_file(name: str, content: bytes) -> None:
    for start in range(0, len(content), _FILE_PIECE_BYTES):
        piece = content[start : start + _FILE_PIECE_BYTES]
        emit("file", name=name, base64=base64.b64encode(piece).decode())


def measure(job: dict[str, Any], forward: Step, training: Step) -> None:
    steps = {"forward": forward, "training": training}
    emit("phase", name="warmup")
    warm = {name: _warm_up(name, step, job["warmup"]) for name, step in steps.items()}
    emit("plan", phases={name: _plan(job, times) for name, (times, _) in warm.items()})
    means = {name: _time(name, step, job) for name, step in steps.items()}
    emit("phase", name="finishing")
    emit(
        "result",
        method=METHOD,
        forward_step_s=means["forward"],
        training_step_s=means["training"],
        warmup_steps={name: len(times) for name, (times, _) in warm.items()},
        unsettled=any(unsettled for _, unsettled in warm.values()),
    )


def _run(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def _warm_up(name: str, step: Step, count: int | None) -> tuple[list[float], bool]:
    """Returns the step times, and whether an automatic warm-up gave up before they settled."""
    if count is None:
        times, settled = _settle(step)
    else:
        times, settled = [_run(step) for _ in range(count)], True
    print(f"{name}: warmed up for {len(times)} steps, {sum(times):.2f} s")
    return times, not settled


def _settle(step: Step) -> tuple[list[float], bool]:
    # The first step compiles and autotunes, so it says nothing and is not held against the limit.
    times = [_run(step)]
    give_up = time.perf_counter() + _WARMUP_LIMIT_SECONDS
    previous = None
    while previous is None or time.perf_counter() < give_up:
        window = []
        close = time.perf_counter() + _WINDOW_SECONDS
        while time.perf_counter() < close:
            window.append(_run(step))
        times += window
        median = statistics.median(window)
        if previous and abs(median / previous - 1) <= _SETTLED_WITHIN:
            return times, True
        previous = median
    return times, False


def _plan(job: dict[str, Any], warm_times: list[float]) -> dict[str, Any]:
    step_s = statistics.median(warm_times[1:] or warm_times or [0.0])
    if job["iterations"]:
        return {"steps": job["iterations"], "seconds": job["iterations"] * step_s}
    auto = job["auto"]
    return {"steps": None, "seconds": max(auto["seconds"] / 2, auto["min_steps"] * step_s)}


def _finished(job: dict[str, Any], count: int, total_s: float) -> bool:
    if job["iterations"]:
        return bool(count >= job["iterations"])
    auto = job["auto"]
    long_enough = total_s >= auto["seconds"] / 2 and count >= auto["min_steps"]
    return bool(long_enough or count >= auto["max_steps"])


def _time(name: str, step: Step, job: dict[str, Any]) -> float:
    """Returns the mean step time. Reports go out between steps, outside what is timed."""
    emit("phase", name=name)
    count, total_s, reported_s = 0, 0.0, 0.0
    fresh: list[float] = []
    while not _finished(job, count, total_s):
        fresh.append(_run(step))
        count, total_s = count + 1, total_s + fresh[-1]
        due = total_s - reported_s >= _REPORT_EVERY_SECONDS or len(fresh) >= _REPORT_EVERY_STEPS
        if due or _finished(job, count, total_s):
            emit("steps", seconds=[round(seconds, 7) for seconds in fresh])
            print(f"{name}: step {count}, {statistics.fmean(fresh) * 1000:.3f} ms a step")
            fresh, reported_s = [], total_s
    rate = job["batch_size"] * count / total_s
    print(f"{name}: {count} steps in {total_s:.4f} s, {rate:.2f} images/s")
    return total_s / count
