"""Whether somebody else is using a card."""

from collections.abc import Sequence

from benchmarks.hardware.readings import CardProcess, Reading
from benchmarks.wording import size

IDLE_MEMORY_MIB = 512
IDLE_UTILIZATION_PCT = 10
_DESKTOP_BYTES = 2 * 2**30  # a desktop with a browser stays below this; a game or a renderer not
_PROCESSES_NAMED = 3


def other_use(
    reading: Reading,
    processes: Sequence[CardProcess],
    most_memory_mib: int = IDLE_MEMORY_MIB,
    most_busy_pct: int = IDLE_UTILIZATION_PCT,
) -> str:
    """Says how, or nothing. An idle desktop is no use of it, nor is a reading that it lacks."""
    if jobs := [str(one.pid) for one in processes if not one.graphics]:
        return f"another process is using it (PID {', '.join(jobs[:_PROCESSES_NAMED])})"
    desktop_bytes = min(sum(one.memory_bytes or 0 for one in processes), _DESKTOP_BYTES)
    # The limits and not the readings are named, so that the sentence stays the same.
    if (reading.memory_bytes or 0) - desktop_bytes > (most := most_memory_mib * 2**20):
        return f"over {size(most)} of its memory is in use"
    if (reading.utilization_pct or 0) > most_busy_pct:
        return f"it is over {most_busy_pct}% busy"
    return ""
