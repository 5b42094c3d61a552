"""How long runs waited, from their submission to their first start."""

import math
import struct
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from django.db import connection
from django.db.models import F, FloatField, Func, Value
from django.db.models.expressions import Expression

from benchmarks.answers.dashboard import Wait
from benchmarks.models import WaitList
from benchmarks.reports.usage.coverage import Coverage
from benchmarks.reports.usage.periods import Period
from benchmarks.reports.usage.scopes import Counted, Scope

NO_WAIT = Wait(started=0, median_wait_s=None, p95_wait_s=None)


class _Part(NamedTuple):
    queue: int
    step: int
    packed: bytes  # as in a `WaitList`


class Waits:
    """Of the runs that first started in a period."""

    def __init__(self, coverage: Coverage) -> None:
        steps = coverage.steps_of_spans()
        kept = WaitList.objects.filter(span__in=steps).values_list("queue", "span", "waits_s")
        self._parts = [_Part(queue, steps[span], bytes(packed)) for queue, span, packed in kept]
        for gap in coverage.gaps:
            self._parts += _read(gap, coverage.period.step_of("started_at"))

    def of_all(self) -> Wait:
        return _summary(self._parts)

    def by_queue(self) -> dict[int, Wait]:
        """By the queue's id."""
        queues = {part.queue for part in self._parts}
        return {pk: _summary(part for part in self._parts if part.queue == pk) for pk in queues}

    def by_step(self) -> dict[int, Wait]:
        """By the index among the period's steps."""
        steps = {part.step for part in self._parts}
        return {at: _summary(part for part in self._parts if part.step == at) for at in steps}


def packed_by_queue(period: Period) -> dict[int, bytes]:
    """The period's waits as a `WaitList` holds them, by the queue's id."""
    return {part.queue: part.packed for part in _read(period, Value(0))}


def _read(period: Period, step: Expression) -> list[_Part]:
    waited = _seconds_between("request__created_at", "started_at")
    started = Scope(Counted.STARTED, period).runs()
    groups: dict[tuple[int, int], list[float]] = defaultdict(list)
    for queue, index, wait_s in started.values_list("request__queue", step, waited):
        groups[queue, index].append(round(max(wait_s, 0), 3))
    return [_Part(*key, struct.pack(f"<{len(waits)}d", *waits)) for key, waits in groups.items()]


def _summary(parts: Iterable[_Part]) -> Wait:
    import numpy as np  # it takes a tenth of a second, which only this page should pay

    ordered = np.sort(np.frombuffer(b"".join(part.packed for part in parts), "<f8"))
    if not (count := len(ordered)):
        return NO_WAIT
    return Wait(
        started=count,
        median_wait_s=(ordered[(count - 1) // 2] + ordered[count // 2]) / 2,
        p95_wait_s=ordered[math.ceil(95 * count / 100) - 1],
    )


def _seconds_between(start: str, end: str) -> Func:
    """On SQLite, Django's own difference of two times would call Python for each row."""
    if connection.vendor == "postgresql":
        template = "EXTRACT(EPOCH FROM %(expressions)s)::float8"
        return Func(F(end) - F(start), template=template, output_field=FloatField())
    days = (Func(F(one), function="julianday", output_field=FloatField()) for one in (end, start))
    return Func(*days, template="(%(expressions)s) * 86400", arg_joiner=" - ")
