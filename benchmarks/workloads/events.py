"""The events that a workload prints as JSON lines; docs/topics/own-workloads.md describes them."""

import base64
import json
import math
from typing import Literal, NotRequired, Required, TypedDict

from benchmarks.metrics import TIMED_PHASES

PREFIX = '{"event":'
REPORTED_DOUBTS = ("failed_requests", "generator_limited", "unlike_the_load")
_LONGEST_TEXT = 2000

Fact = str | int | float | bool | None


class Environment(TypedDict, total=False):
    """It may hold any other flat facts too."""

    event: Required[Literal["environment"]]
    device: str
    gpus: int
    batch_size: int
    parameters: int | None
    forward_flops: int | None
    training_flops: int | None
    framework_version: str
    cuda: str
    cudnn: str
    layout: str
    finite: bool


class Phase(TypedDict):
    event: Literal["phase"]
    name: str
    time: NotRequired[float]  # since the trial began; the runner adds it


class PlannedPhase(TypedDict):
    steps: int | None
    seconds: float


class Plan(TypedDict):
    event: Literal["plan"]
    phases: dict[str, PlannedPhase]


class Steps(TypedDict, total=False):
    """It has either each step's `seconds`, or a `count` and their `mean_s`."""

    event: Required[Literal["steps"]]
    seconds: list[float]
    count: int
    mean_s: float | None
    time: float


class Result(TypedDict, total=False):
    event: Required[Literal["result"]]
    method: Required[str]
    forward_step_s: float
    training_step_s: float
    items_per_step: float
    warmup_steps: dict[str, int]
    unsettled: bool


class MetricValue(TypedDict):
    event: Literal["metric"]
    name: str
    value: float
    unit: NotRequired[object]


class PartValue(TypedDict):
    """A metric of one card, one pair of cards or one size of message."""

    event: Literal["part"]
    metric: str
    value: float
    gpu: NotRequired[int | None]
    peer: NotRequired[int | None]
    size_bytes: NotRequired[int | None]


class LayerTime(TypedDict):
    name: str
    kind: str
    step_s: float


class Layers(TypedDict):
    event: Literal["layers"]
    rows: list[LayerTime]


class File(TypedDict):
    event: Literal["file"]
    name: str
    base64: str


class InFlight(TypedDict):
    """How many requests have been sent, and not yet answered in full."""

    event: Literal["in_flight"]
    count: int


class Remark(TypedDict):
    event: Literal["remark"]
    text: str


class ReportedDoubt(TypedDict):
    event: Literal["doubt"]
    reason: str  # one of `REPORTED_DOUBTS`
    text: str


Event = (
    Environment
    | Phase
    | Plan
    | Steps
    | Result
    | MetricValue
    | PartValue
    | Layers
    | File
    | InFlight
    | Remark
    | ReportedDoubt
)


class BadEvent(ValueError):
    pass


def parse_event(line: str) -> Event | None:
    """Returns None for a line that is not meant as an event."""
    if not line.startswith(PREFIX):
        return None
    try:
        event: Event = json.loads(line, parse_float=_finite, parse_constant=_finite)
        if (valid := _is_valid(event)) is None:
            return None
        valid = valid and _storable(event)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        valid = False
    if not valid:
        raise BadEvent(f"The workload printed a malformed event: {line[:200]}")
    return event


def facts_of(event: Environment) -> dict[str, Fact]:
    facts = ((name, value) for name, value in event.items() if name != "event")
    return {name: value for name, value in facts if isinstance(value, Fact)}


def file_event(name: str, content: bytes) -> Event:
    return {"event": "file", "name": name, "base64": base64.b64encode(content).decode()}


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(text)
    return number


def _storable(value: object) -> bool:
    """PostgreSQL refuses a NUL or half a surrogate pair in JSON."""
    return b"\\u0000" not in json.dumps(value, ensure_ascii=False).encode()


def _within(value: object, lowest: float, below: float) -> bool:
    return isinstance(value, int | float) and type(value) is not bool and lowest <= value < below


def _seconds(value: object) -> bool:
    return _within(value, 0, 1e9)


def _count(value: object) -> bool:
    return value is None or (isinstance(value, int) and _within(value, 0, 2**63))


def _is_valid(event: Event) -> bool | None:
    """None for a kind that is not Benchyard's. A missing or mistyped field may raise."""
    match event["event"]:
        case "environment":
            flat = not any(isinstance(value, list | dict) for value in event.values())
            counts = ("parameters", "forward_flops", "training_flops")
            return flat and all(_count(event.get(name)) for name in counts)
        case "phase":
            return isinstance(event["name"], str)
        case "plan":
            return all(
                name in TIMED_PHASES and _count(phase["steps"]) and _seconds(phase["seconds"])
                for name, phase in event["phases"].items()
            )
        case "steps":
            return _are_steps(event)
        case "result":
            return _is_a_result(event)
        case "metric":
            return _is_a_figure(event["name"], event["value"])
        case "part":
            placed = all(_count(event.get(name)) for name in ("gpu", "peer", "size_bytes"))
            return placed and _is_a_figure(event["metric"], event["value"])
        case "layers":
            return all(
                isinstance(row["name"], str)
                and isinstance(row["kind"], str)
                and _seconds(row["step_s"])
                for row in event["rows"]
            )
        case "file":
            base64.b64decode(event["base64"], validate=True)
            return isinstance(event["name"], str)
    return _is_valid_of_a_load(event)


def _is_valid_of_a_load(event: Event) -> bool | None:
    match event["event"]:
        case "in_flight":
            return event["count"] is not None and _count(event["count"])
        case "remark":
            return _is_a_text(event["text"])
        case "doubt":
            return event["reason"] in REPORTED_DOUBTS and _is_a_text(event["text"])
    return None


def _is_a_text(text: object) -> bool:
    return isinstance(text, str) and 0 < len(text) <= _LONGEST_TEXT


def _are_steps(event: Steps) -> bool:
    if "seconds" in event:
        return isinstance(event["seconds"], list) and all(map(_seconds, event["seconds"]))
    counted = event["count"] is not None and _count(event["count"])
    return counted and (event["mean_s"] is None or _seconds(event["mean_s"]))


def _is_a_figure(name: object, value: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= 200 and _within(value, -1e30, 1e30)


def _is_a_result(event: Result) -> bool:
    times = [event.get(name) for name in ("forward_step_s", "training_step_s") if name in event]
    positive = all(_within(one, 1e-9, 1e15) for one in (*times, event.get("items_per_step", 1)))
    warmup = event.get("warmup_steps", {})
    counted = warmup.keys() <= set(TIMED_PHASES) and all(map(_count, warmup.values()))
    return bool(times) and positive and counted and isinstance(event["method"], str)
