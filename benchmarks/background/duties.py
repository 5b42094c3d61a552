"""Periodic jobs that sleep while the database holds no work for them.

A portal has a dozen such jobs. If each asked for itself, an idle portal would hold a connection for
each, and take several percent of a core from the workloads on its machine. One query asks for all.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from django.db.models import Exists, QuerySet

from benchmarks.background.periodic import repeating
from benchmarks.models import Lab
from benchmarks.models.prepared import Prepared

_WATCH_SECONDS = 1.0


@dataclass(frozen=True)
class Duty:
    """`job` is called while `rows` has any, and once more, so that it notices a row that has gone.

    `rows` may hold more than the job will act on, but never less. It is compiled once, so it can
    name the present time only as `Now()`.
    """

    name: str
    job: Callable[[], object]
    rows: QuerySet[Any]
    pause_s: float = 0.0  # after each call; the watch itself looks only once a second


@contextmanager
def on_duty(duties: Sequence[Duty]) -> Iterator[None]:
    """Each has a thread, so that none waits for another's mail server or git server."""
    which_have_rows = Prepared(
        lambda: Lab.objects.values_list(*(Exists(duty.rows) for duty in duties))
    )
    wake_ups = [threading.Event() for _ in duties]
    had_rows = [False] * len(duties)

    def watch() -> None:
        for found in which_have_rows.raw_rows():
            for wake_up, has, had in zip(wake_ups, found, had_rows, strict=True):
                if has or had:
                    wake_up.set()
            had_rows[:] = found

    with ExitStack() as threads:
        for duty, wake_up in zip(duties, wake_ups, strict=True):
            threads.enter_context(
                repeating(duty.name, duty.job, duty.pause_s, first_s=0, wake_up=wake_up)
            )
        with repeating("The watch for work", watch, _WATCH_SECONDS):
            yield
