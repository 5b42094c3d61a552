"""Compiling a workload's steps before anything is timed, in any framework."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import timing
else:
    import timing


def compile_steps(*steps: timing.Step, pace: timing.Pace | None = None) -> None:
    """A step compiles in its first call, so that call's excess over the second is the time.

    A trial starts with empty caches, so nothing of it has been compiled before.
    """
    pace, seconds = pace or timing.Pace(), 0.0
    timing.emit("phase", name="compile")
    for step in steps:
        [first_s], _ = pace.run(step, 1)
        [second_s], _ = pace.run(step, 1)
        seconds += max(first_s - second_s, 0)
    timing.metric("compile_time", seconds)
