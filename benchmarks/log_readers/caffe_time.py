"""One run of `caffe time`: BVLC's since 2014, Intel's or NVIDIA's."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from benchmarks.log_readers import caffe_network
from benchmarks.log_readers.lines import first, matches
from benchmarks.log_readers.logged_run import LoggedRun, Reading, is_measure
from benchmarks.workloads.caffe.log import ENDS, GLOG, METHOD, NUMBER, PLAN, WARM_UP, CaffeLog
from benchmarks.workloads.events import LayerTime

MINIMA_METHOD = f"{METHOD} (minima)"
TENSORRT_METHOD = f"{METHOD} (TensorRT)"

_MS = rf"(-?(?:{NUMBER}|nan|inf)) (?:ms|milli ?seconds)\b"
DEVICE = re.compile(r"^Use (?:CPU\.|GPU with device ID)")
BEGINS = re.compile(r"^\*\*\* Benchmark begins")
STEP = re.compile(r"^Iterations?: [\d-]+ (?:average )?forward")
FORWARD = re.compile(rf"^(Average |Min |)Forward pass: {_MS}")
BACKWARD = re.compile(rf"^(Average |Min |)Backward pass: {_MS}")
TOTAL = re.compile(rf"^Total Time: {_MS}")
FATAL = re.compile(r"^F\d{4,8} \S+ \d+ \S+\.(?:cpp|hpp|cu):\d+\]")

_STEP_TIME = re.compile(rf"^Iteration: \d+ forward(?:-backward)? time: ({NUMBER}) ms")
_LAYER = re.compile(rf"^(.+) (forward|backward): {_MS}")
_CARD = re.compile(r"^GPU \d+: (.{1,100})$")
_LOSS = re.compile(rf"^Initial loss: (-?(?:{NUMBER}|nan|inf))")
_OTHER_COMMAND = re.compile(
    r"^(?:Initializing solver|Starting Optimization|Solving |Running for \d+ iterations)"
)
_NO_BACKWARD_SHARE = 0.01  # of the forward time: below it, only the timer itself was timed


def message(line: str) -> str:
    return logged["said"] if (logged := GLOG.match(line)) else line


def read(lines: Sequence[str]) -> Reading | None:
    """None for anything else that Caffe does, such as training."""
    said = [message(line) for line in lines]
    if not _is_timing(lines, said):
        return None
    facts, steps_done = _facts(said)
    network = caffe_network.read(lines, said)
    on_gpu, card = facts.get("device") == "gpu", first(_CARD, said)
    run = LoggedRun(
        framework="caffe",
        method=METHOD,
        batch_size=network.batch_size,
        network=network.name,
        topology=network.topology,
        could_be=network.could_be,
        device_kind=facts.get("device"),
        device_model=card[1] if card and on_gpu else "",
        gpus=1 if on_gpu else None,
        precision=network.precision,
        finite=math.isfinite(float(loss[1])) if (loss := first(_LOSS, said)) else None,
        steps={"training": steps_done} if steps_done else {},
        environment={n: facts[n] for n in ("framework_version", "cuda", "cudnn") if n in facts},
    )
    if times := [float(found[1]) / 1000 for found in matches(_STEP_TIME, said)]:
        run = replace(run, step_times_s={"training": times})
    return _with_result(run, said)


def _is_timing(lines: Sequence[str], said: Sequence[str]) -> bool:
    if any(first(pattern, said) for pattern in (WARM_UP, BEGINS, PLAN, STEP, FORWARD)):
        return True
    died = first(FATAL, lines) and any("caffe" in line.lower() for line in lines)
    return bool(first(DEVICE, said) or died) and not first(_OTHER_COMMAND, said)


def _facts(said: Sequence[str]) -> tuple[dict[str, str], int]:
    log = CaffeLog()
    facts: dict[str, str] = {}
    steps = 0
    for event in (event for line in said for event in log.read(line)):
        if event["event"] == "environment":
            facts |= {name: value for name, value in event.items() if isinstance(value, str)}
        elif event["event"] == "steps":
            steps += max(event.get("count", 1), 0)
    return facts, steps


def _with_result(run: LoggedRun, said: Sequence[str]) -> Reading:
    forward, backward, total = (first(one, said) for one in (FORWARD, BACKWARD, TOTAL))
    if not forward or not (backward or total or first(ENDS, said)):
        return Reading(run)
    forward_s, backward_s = (float(one[2]) / 1000 if one else 0 for one in (forward, backward))
    if not is_measure(forward_s):
        return Reading(run, bad_result=forward.string)
    if backward and backward_s and not is_measure(backward_s):
        return Reading(run, bad_result=backward.string)
    if total and is_measure(timed_s := float(total[1]) / 1000):
        run = replace(run, timed_s=timed_s)
    steps = int(plan[1]) if (plan := first(PLAN, said)) else 0
    kind = forward[1].strip()
    if not (kind or steps):
        note = (
            "The times are totals and the log lacks the number of steps, so it has no throughput."
        )
        return Reading(replace(run, notes=[note]), finished=True)
    divisor = 1 if kind else steps
    step_s = {"forward": forward_s / divisor}
    run = replace(run, layers=_layers(said, divisor))
    tensorrt = any(row["name"] == "TRT" for row in run.layers) or 'type: "TRT"' in said
    if backward_s > _NO_BACKWARD_SHARE * forward_s and not tensorrt:
        step_s["training"] = (forward_s + backward_s) / divisor
    phase = "training" if "training" in step_s else "forward"
    run = replace(
        run,
        method=TENSORRT_METHOD if tensorrt else MINIMA_METHOD if kind == "Min" else METHOD,
        precision=None if tensorrt else run.precision,
        steps={phase: steps} if steps else {},
        step_times_s={phase: run.step_times_s["training"]} if run.step_times_s else {},
        notes=_notes(kind, steps, phase, tensorrt),
    )
    return Reading(run, finished=True, step_s=step_s)


def _layers(said: Sequence[str], divisor: int) -> list[LayerTime]:
    rows = [(one[1], one[2], float(one[3]) / 1000 / divisor) for one in matches(_LAYER, said)]
    return [
        {"name": name, "kind": kind, "step_s": step_s}
        for name, kind, step_s in rows
        if step_s == 0 or is_measure(step_s)
    ]


def _notes(kind: str, steps: int, phase: str, tensorrt: bool) -> list[str]:
    notes = []
    if kind == "Min":
        notes.append("This fork prints the shortest times, not means, so its figures are higher.")
    elif not kind:
        notes.append(f"This version prints totals, which are divided here by its {steps} steps.")
    if tensorrt:
        notes.append("TensorRT ran the network. It does inference only.")
    elif phase == "forward":
        notes.append("No backward pass was timed, so there is no training throughput.")
    return notes
