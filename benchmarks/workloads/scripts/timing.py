"""Warming up, timing and reporting, for any Python framework. Copied beside each workload.

Like the other scripts here, it must run on Python 3.8, which old stacks have.
"""

from __future__ import annotations

import base64
import json
import math
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Callable, ContextManager, Mapping, SupportsFloat, TypedDict

# Runs one step and returns only when the device has finished it.
Step = Callable[[], object]

METHOD = "synchronised steps"
# Small enough that many thousands of steps on one batch neither blow up nor learn it by heart.
LEARNING_RATE = 1e-6

_TYPE_NAMES = {"float16": "fp16", "bfloat16": "bf16"}
_WINDOW_SECONDS = 0.5
_SETTLED_WITHIN = 0.03
_WARMUP_LIMIT_SECONDS = 10.0
_REPORT_EVERY_SECONDS = 0.5
_REPORT_EVERY_STEPS = 1000
_FILE_PIECE_BYTES = 24_000


class Layer(TypedDict):
    """As in `networks.network.Layer`."""

    name: str
    op: str
    inputs: list[str]
    shape: list[int]
    kernel: int
    stride: int
    pad: int
    groups: int
    bias: bool
    gain: float
    rate: float
    alpha: float
    beta: float


class Auto(TypedDict):
    """How long to time for, when the number of iterations is "auto"."""

    seconds: float
    min_steps: int
    max_steps: int


class Job(TypedDict):
    """What job.json holds."""

    topology: str
    unit: str
    args: dict[str, object]
    device_kind: str
    gpus: int
    batch_size: int
    precision: str
    weight_update: bool
    iterations: int | None
    warmup: int | None
    soak_s: float
    auto: Auto
    profile: bool
    profile_steps: int
    input_shape: list[int]  # this and the layers only for a built-in network
    layers: list[Layer]


def emit(event: str, **fields: object) -> None:
    if event in ("phase", "steps"):  # so that a delay in the pipe moves no window of energy
        fields["clock"] = time.monotonic()
    sys.stdout.write(json.dumps({"event": event, **fields}) + "\n")
    sys.stdout.flush()


def metric(name: str, value: SupportsFloat) -> None:
    """Reports one of the workload's metrics. The value may be a NumPy or a torch scalar."""
    emit("metric", name=name, value=_finite(name, value))


def part(
    name: str,
    value: SupportsFloat,
    gpu: int | None = None,
    peer: int | None = None,
    size_bytes: int | None = None,
) -> None:
    """Reports a metric of one card, of a card and its peer, or of one size of message."""
    emit("part", metric=name, value=_finite(name, value), gpu=gpu, peer=peer, size_bytes=size_bytes)


def _finite(name: str, value: SupportsFloat) -> float:
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"The metric {name} is {number}, and must be a finite number.")
    return number


def emit_file(name: str, content: bytes) -> None:
    for start in range(0, len(content), _FILE_PIECE_BYTES):
        piece = content[start : start + _FILE_PIECE_BYTES]
        emit("file", name=name, base64=base64.b64encode(piece).decode())


def read_job() -> Job:
    job: Job = json.loads(Path("job.json").read_text())
    return job


def announce(job: Job, framework: str, device: str, facts: Mapping[str, object]) -> None:
    print(f"{framework} {facts['framework_version']} computes on the {device.upper()}")
    emit("environment", device=device, **facts)
    if device != job["device_kind"]:
        sys.exit(f"Asked for the {job['device_kind'].upper()}; not measuring.")


def announce_network(job: Job, parameters: int, type_name: str) -> None:
    """`type_name` is what its layers really compute in, such as float16."""
    precision = _TYPE_NAMES.get(type_name, "tf32" if job["precision"] == "tf32" else "fp32")
    print(
        f"{job['topology']}: {parameters:,} parameters, {precision}, batch of {job['batch_size']}"
    )
    emit("environment", parameters=parameters, precision=precision)


def announce_loss(loss: Any) -> None:
    print(f"Last loss: {float(loss):.6g}")
    emit("environment", finite=math.isfinite(float(loss)))


def loss_scale(job: Job) -> float:
    """Keeps fp16 gradients from becoming zeros. It is fixed, because a dynamic one skips steps."""
    return 128.0 if job["precision"] == "fp16" else 1.0


def cudnn_version(number: int | None) -> str | None:
    """7605 is 7.6.5, and from version 9, 91002 is 9.10.2."""
    if not number:
        return None
    major, rest = divmod(number, 10_000 if number >= 90_000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"


def measure(
    job: Job,
    forward: Step | None = None,
    training: Step | None = None,
    items_per_step: float | None = None,
) -> object:
    """Returns what the last step returned."""
    steps = {name: step for name, step in (("forward", forward), ("training", training)) if step}
    emit("phase", name="warmup")
    warm = {name: _warm_up(name, step, job["warmup"]) for name, step in steps.items()}
    _soak(list(steps.values())[-1], job["soak_s"])
    phase_s = job["auto"]["seconds"] / len(steps)
    emit("plan", phases={name: _plan(job, phase_s, times) for name, (times, _) in warm.items()})
    items = items_per_step or job["batch_size"]
    timed = {name: _time(name, step, job, phase_s, items) for name, step in steps.items()}
    emit("phase", name="finishing")
    emit(
        "result",
        method=METHOD,
        items_per_step=items,
        warmup_steps={name: len(times) for name, (times, _) in warm.items()},
        unsettled=any(unsettled for _, unsettled in warm.values()),
        **{f"{name}_step_s": mean_s for name, (mean_s, _) in timed.items()},
    )
    return [returned for _, returned in timed.values()][-1]


def run_profiled(job: Job, step: Step, profiler: ContextManager[object]) -> None:
    emit("phase", name="warmup")
    for _ in range(2):  # the first autotunes, and the second settles the allocator
        step()
    emit("phase", name="profile")
    with profiler:
        for _ in range(job["profile_steps"]):
            step()
    emit("phase", name="finishing")


def emit_layers(job: Job, totals_s: dict[tuple[str, str], float]) -> None:
    """From the seconds that each (name, kind) took in all the profiled steps together."""
    rows = [
        {"name": name, "kind": kind, "step_s": seconds / job["profile_steps"]}
        for (name, kind), seconds in totals_s.items()
    ]
    for start in range(0, len(rows), 100):
        emit("layers", rows=rows[start : start + 100])


def _run(step: Step) -> tuple[float, object]:
    start = time.perf_counter()
    returned = step()
    return time.perf_counter() - start, returned


def _warm_up(name: str, step: Step, count: int | None) -> tuple[list[float], bool]:
    """Returns the step times, and whether an automatic warm-up gave up before they settled."""
    if count is None:
        times, settled = _settle(step)
    else:
        times, settled = [_run(step)[0] for _ in range(count)], True
    print(f"{name}: warmed up for {len(times)} steps, {sum(times):.2f} s")
    return times, not settled


def _soak(step: Step, seconds: float) -> None:
    if seconds:
        emit("phase", name="soak")
        until = time.perf_counter() + seconds
        while time.perf_counter() < until:
            step()
        print(f"Soaked for {seconds:g} s")


def _settle(step: Step) -> tuple[list[float], bool]:
    # The first step compiles and autotunes, so it says nothing and is not held against the limit.
    times = [_run(step)[0]]
    give_up = time.perf_counter() + _WARMUP_LIMIT_SECONDS
    previous = None
    while previous is None or time.perf_counter() < give_up:
        window = []
        close = time.perf_counter() + _WINDOW_SECONDS
        while time.perf_counter() < close:
            window.append(_run(step)[0])
        times += window
        median = statistics.median(window)
        if previous and abs(median / previous - 1) <= _SETTLED_WITHIN:
            return times, True
        previous = median
    return times, False


def _plan(job: Job, phase_s: float, warm_times: list[float]) -> dict[str, float | None]:
    step_s = statistics.median(warm_times[1:] or warm_times or [0.0])
    if job["iterations"]:
        return {"steps": job["iterations"], "seconds": job["iterations"] * step_s}
    return {"steps": None, "seconds": max(phase_s, job["auto"]["min_steps"] * step_s)}


def _finished(job: Job, phase_s: float, count: int, total_s: float) -> bool:
    if job["iterations"]:
        return count >= job["iterations"]
    auto = job["auto"]
    long_enough = total_s >= phase_s and count >= auto["min_steps"]
    return long_enough or count >= auto["max_steps"]


def _time(name: str, step: Step, job: Job, phase_s: float, items: float) -> tuple[float, object]:
    """The mean step time, and the last step's value. Reports go out between the timed steps."""
    emit("phase", name=name)
    count, total_s, reported_s = 0, 0.0, 0.0
    fresh: list[float] = []
    while not _finished(job, phase_s, count, total_s):
        step_s, returned = _run(step)
        fresh.append(step_s)
        count, total_s = count + 1, total_s + step_s
        due = total_s - reported_s >= _REPORT_EVERY_SECONDS or len(fresh) >= _REPORT_EVERY_STEPS
        if due or _finished(job, phase_s, count, total_s):
            emit("steps", seconds=[round(seconds, 7) for seconds in fresh])
            print(f"{name}: step {count}, {statistics.fmean(fresh) * 1000:.3f} ms a step")
            fresh, reported_s = [], total_s
    print(f"{name}: {count} steps in {total_s:.4f} s, {items * count / total_s:.2f} {job['unit']}")
    return total_s / count, returned
