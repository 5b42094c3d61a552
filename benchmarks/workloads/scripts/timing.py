"""Warming up, timing and reporting, for any Python framework. Copied beside each workload.

Like the other scripts here, it must run on Python 3.8, which old stacks have.
"""

from __future__ import annotations

import base64
import json
import math
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Any, Callable, ContextManager, Mapping, NoReturn, SupportsFloat, TypedDict

# Runs one step and returns only when the device has finished it.
Step = Callable[[], object]

RANK = int(os.environ.get("RANK", "0"))  # only the first reports
METHOD = "synchronised steps"
# Small enough that many thousands of steps on one batch neither blow up nor learn it by heart.
LEARNING_RATE = 1e-6

_TYPE_NAMES = {"float16": "fp16", "bfloat16": "bf16"}
_WINDOW_SECONDS = 0.5
_SETTLED_WITHIN = 0.03
_WARMUP_LIMIT_SECONDS = 10.0
_REPORT_EVERY_SECONDS = 0.5
_REPORT_EVERY_STEPS = 1000
_OWN_SECONDS = 1.0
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
    assets: dict[str, dict[str, object]]  # by parameter
    device_kind: str
    gpus: int
    batch_size: int
    precision: str
    weight_update: bool
    iterations: int | None
    warmup: int | None
    soak_s: float
    auto: Auto
    compile: bool  # only if it is true
    profile: bool
    profile_steps: int
    input_shape: list[int]  # this and the layers only for a built-in network
    layers: list[Layer]


class Pace:
    """Runs and times steps in one process. Several ranks share a subclass's times and clock."""

    def run(self, step: Step, most: int) -> tuple[list[float], object]:
        """The times of from one to `most` steps, and what the last one returned."""
        start = time.perf_counter()
        returned = step()
        return [time.perf_counter() - start], returned

    def clock(self) -> float:
        return time.perf_counter()


def emit(event: str, **fields: object) -> None:
    if RANK:
        return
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


def wrong_result(what: str, gpu: int | None = None) -> NoReturn:
    """Fails the trial for the hardware's wrong answer. `gpu` is the card at fault, if one is."""
    sys.exit(f"WrongResult: {what}" if gpu is None else f"WrongResult at rank {gpu}: {what}")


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


def announce_gpus(job: Job, found: int) -> None:
    """`found` is how many the framework itself counts. A trial on several must report that."""
    if job["gpus"] > 1:
        emit("environment", gpus=found)
        if found != job["gpus"]:
            sys.exit(f"Asked for {job['gpus']} GPUs, and found {found}; not measuring.")


def announce_network(job: Job, parameters: int, type_name: str) -> None:
    """`type_name` is what its layers really compute in, such as float16."""
    precision = _TYPE_NAMES.get(type_name, "tf32" if job["precision"] == "tf32" else "fp32")
    batch = f"batch of {job['batch_size']}" + (" for each GPU" if job["gpus"] > 1 else "")
    _say(f"{job['topology']}: {parameters:,} parameters, {precision}, {batch}")
    emit("environment", parameters=parameters, precision=precision)


def announce_loss(loss: Any) -> None:
    _say(f"Last loss: {float(loss):.6g}")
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
    pace: Pace | None = None,
) -> object:
    """Returns what the last step returned. Like the batch, `items_per_step` is for each GPU."""
    pace = pace or Pace()
    steps = {name: step for name, step in (("forward", forward), ("training", training)) if step}
    emit("phase", name="warmup")
    warm = {name: _warm_up(pace, name, step, job["warmup"]) for name, step in steps.items()}
    _soak(pace, list(steps.values())[-1], job["soak_s"])
    phase_s = job["auto"]["seconds"] / len(steps)
    emit("plan", phases={name: _plan(job, phase_s, times) for name, (times, _) in warm.items()})
    items = (items_per_step or job["batch_size"]) * job["gpus"]
    timed = {name: _time(pace, name, step, job, phase_s, items) for name, step in steps.items()}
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


def own_step_s(job: Job, step: Step) -> float:
    """The median time of a few steps that wait for no other rank, for the part `rank_step_s`."""
    step()
    times: list[float] = []
    while len(times) < (job["iterations"] or math.inf) and sum(times) < _OWN_SECONDS:
        times += Pace().run(step, 1)[0]
    return statistics.median(times)


def _say(text: str) -> None:
    if not RANK:
        print(text)


def _warm_up(pace: Pace, name: str, step: Step, count: int | None) -> tuple[list[float], bool]:
    """Returns the step times, and whether an automatic warm-up gave up before they settled."""
    if count is None:
        times, settled = _settle(pace, step)
    else:
        times, settled = [], True
        while len(times) < count:
            times += pace.run(step, count - len(times))[0]
    _say(f"{name}: warmed up for {len(times)} steps, {sum(times):.2f} s")
    return times, not settled


def _soak(pace: Pace, step: Step, seconds: float) -> None:
    if seconds:
        emit("phase", name="soak")
        pace.run(step, 1)  # which brings a shared clock up to date
        until = pace.clock() + seconds
        while pace.clock() < until:
            pace.run(step, sys.maxsize)
        _say(f"Soaked for {seconds:g} s")


def _settle(pace: Pace, step: Step) -> tuple[list[float], bool]:
    # The first step compiles and autotunes, so it says nothing and is not held against the limit.
    times = pace.run(step, 1)[0]
    give_up = pace.clock() + _WARMUP_LIMIT_SECONDS
    previous = None
    while previous is None or pace.clock() < give_up:
        window = []
        close = pace.clock() + _WINDOW_SECONDS
        while pace.clock() < close:
            window += pace.run(step, sys.maxsize)[0]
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


def _time(
    pace: Pace, name: str, step: Step, job: Job, phase_s: float, items: float
) -> tuple[float, object]:
    """The mean step time, and the last step's value. Reports go out between the timed steps."""
    emit("phase", name=name)
    count, total_s, reported_s = 0, 0.0, 0.0
    fresh: list[float] = []
    while not _finished(job, phase_s, count, total_s):
        times, returned = pace.run(step, (job["iterations"] or job["auto"]["max_steps"]) - count)
        fresh += times
        count, total_s = count + len(times), total_s + sum(times)
        due = total_s - reported_s >= _REPORT_EVERY_SECONDS or len(fresh) >= _REPORT_EVERY_STEPS
        if due or _finished(job, phase_s, count, total_s):
            emit("steps", seconds=[round(seconds, 7) for seconds in fresh])
            _say(f"{name}: step {count}, {statistics.fmean(fresh) * 1000:.3f} ms a step")
            fresh, reported_s = [], total_s
    _say(f"{name}: {count} steps in {total_s:.4f} s, {items * count / total_s:.2f} {job['unit']}")
    return total_s / count, returned
