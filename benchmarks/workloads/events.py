"""The events that a workload prints as JSON lines; docs/workloads.md describes them."""

import base64
import json
import math
from collections.abc import Callable
from typing import Any

from benchmarks.metrics import TIMED_PHASES

Event = dict[str, Any]

PREFIX = '{"event":'


class BadEvent(ValueError):
    pass


def parse_event(line: str) -> Event | None:
    """Returns None for a line that is not meant as an event."""
    if not line.startswith(PREFIX):
        return None
    try:
        event: Event = json.loads(line, parse_float=_finite, parse_constant=_finite)
        check = _CHECKS.get(event["event"])
        if check is None:
            return None
        valid = check(event) and _storable(event)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        valid = False
    if not valid:
        raise BadEvent(f"The workload printed a malformed event: {line[:200]}")
    return event


def file_event(name: str, content: bytes) -> Event:
    return {"event": "file", "name": name, "base64": base64.b64encode(content).decode()}


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(text)
    return number


def _storable(value: Any) -> bool:
    """PostgreSQL refuses a NUL or half a surrogate pair in JSON."""
    return b"\\u0000" not in json.dumps(value, ensure_ascii=False).encode()


def _seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e9


def _count(value: Any) -> bool:
    return value is None or (type(value) is int and 0 <= value < 2**63)


def _environment(event: Event) -> bool:
    flat = not any(isinstance(value, list | dict) for value in event.values())
    counts = ("parameters", "forward_flops", "training_flops")
    return flat and all(_count(event.get(name)) for name in counts)


def _steps(event: Event) -> bool:
    if "seconds" in event:
        return type(event["seconds"]) is list and all(map(_seconds, event["seconds"]))
    return _count(event["count"] + 0) and (event["mean_s"] is None or _seconds(event["mean_s"]))


def _plan(event: Event) -> bool:
    return all(
        name in TIMED_PHASES and _count(phase["steps"]) and _seconds(phase["seconds"])
        for name, phase in event["phases"].items()
    )


def _result(event: Event) -> bool:
    times = [event[name] for name in ("forward_step_s", "training_step_s") if name in event]
    amounts = [*times, event.get("items_per_step", 1)]
    positive = all(type(one) in (int, float) and 1e-9 <= one < 1e15 for one in amounts)
    warmup = event.get("warmup_steps", {})
    counted = warmup.keys() <= set(TIMED_PHASES) and all(map(_count, warmup.values()))
    return bool(times) and positive and counted and isinstance(event["method"], str)


def _metric(event: Event) -> bool:
    name, value = event["name"], event["value"]
    is_number = type(value) in (int, float) and abs(value) < 1e30
    return is_number and isinstance(name, str) and 0 < len(name) <= 200


def _layers(event: Event) -> bool:
    return all(
        isinstance(row["name"], str) and isinstance(row["kind"], str) and _seconds(row["step_s"])
        for row in event["rows"]
    )


def _file(event: Event) -> bool:
    base64.b64decode(event["base64"], validate=True)
    return isinstance(event["name"], str)


_CHECKS: dict[str, Callable[[Event], bool]] = {
    "environment": _environment,
    "phase": lambda event: isinstance(event["name"], str),
    "plan": _plan,
    "steps": _steps,
    "result": _result,
    "metric": _metric,
    "layers": _layers,
    "file": _file,
}
