"""Waiting for a request to end: bars on a terminal, and a line for each change in a CI log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from benchmarks.wording import duration
from portal.client import display
from portal.client.display import Document

if TYPE_CHECKING:
    from portal.client.connection import Portal

OPEN = ("queued", "preparing", "running")
_RUNS_SHOWN = 8
# The portal closes a connection that is idle for 2 s, and a call sent at that moment is lost.
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.2, 1.5

Show = Callable[[Document, list[Document]], None]


def growing_pauses_s() -> Iterator[float]:
    """The pauses between the polls of one wait. Short work is noticed soon after it ends."""
    pause_s = _FIRST_PAUSE_S
    while True:
        yield pause_s
        pause_s = min(pause_s * 1.1, _LONGEST_PAUSE_S)


def wait_for(portal: "Portal", request_id: int) -> None:
    pauses_s = growing_pauses_s()
    with (_bars if sys.stderr.isatty() else _lines)() as show:
        while True:
            request = portal.get(f"requests/{request_id}", runs=False)
            show(request, _foremost(portal, request))
            if request["state"] not in OPEN:
                return
            portal.pause(next(pauses_s))


def _foremost(portal: "Portal", request: Document) -> list[Document]:
    """Those that are running, else one that says why they wait."""
    state = next((state for state in reversed(OPEN) if state in request["counts"]), None)
    most = _RUNS_SHOWN if state == "running" else 1
    return (
        list(portal.items("runs", most, request=request["id"], state=state))[::-1] if state else []
    )


def _ended(request: Document) -> tuple[int, int]:
    counts = request["counts"]
    return sum(n for state, n in counts.items() if state not in OPEN), sum(counts.values())


def why_waiting(run: Document) -> str:
    installing = "Its stack is being installed." if run["state"] == "preparing" else ""
    return str(run["waiting_for"] or installing)


@contextmanager
def _lines() -> Iterator[Show]:
    last = ""

    def show(request: Document, runs: list[Document]) -> None:
        nonlocal last
        ended, total = _ended(request)
        why = "".join(map(why_waiting, runs))
        line = f"{ended:,} of {total:,} ended: {display.counts(request)}. {why}".strip()
        if line != last:
            display.remark(last := line)

    yield show


@contextmanager
def _bars() -> Iterator[Show]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskID, TextColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        whole = progress.add_task("All runs", total=None, status="")
        bars: dict[int, TaskID] = {}

        def show(request: Document, runs: list[Document]) -> None:
            ended, total = _ended(request)
            progress.update(whole, completed=ended, total=total, status=display.counts(request))
            for gone in bars.keys() - {run["id"] for run in runs}:
                progress.remove_task(bars.pop(gone))
            for run in runs:
                if run["id"] not in bars:
                    bars[run["id"]] = progress.add_task(run["title"][:50], total=None, status="")
                trial = run["trials"][-1] if run["trials"] else {}
                left, done = trial.get("left_s"), trial.get("fraction")
                status = (
                    f"about {duration(left)} left" if left else why_waiting(run) or run["state"]
                )
                progress.update(
                    bars[run["id"]], completed=done or 0, total=1 if done else None, status=status
                )

        yield show
