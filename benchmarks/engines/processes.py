"""Finding and ending this installation's own processes, and no others.

Each carries a label in its environment, which its descendants inherit even when they leave its
session or lose their parent.
"""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

LABEL = "BENCHYARD_JOB"
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_KILL_ROUNDS = 100


def label(installation: str, job: str) -> dict[str, str]:
    return {LABEL: f"{installation}/{job}"}


def labelled(installation: str) -> Iterator[tuple[int, str]]:
    """Yields (pid, job)."""
    prefix = f"{LABEL}={installation}/".encode()
    for entry in Path("/proc").iterdir():
        if not entry.name.isdigit():
            continue
        with suppress(OSError):
            for variable in (entry / "environ").read_bytes().split(b"\0"):
                if variable.startswith(prefix):
                    yield int(entry.name), variable.removeprefix(prefix).decode()


def kill_job(installation: str, job: str) -> bool:
    """Returns whether all are gone. A process stuck inside a driver can outlast SIGKILL."""
    for _ in range(_KILL_ROUNDS):
        pids = [pid for pid, found in labelled(installation) if found == job]
        if not pids:
            return True
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)
    return False


def signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)


def group_lives(leader: int) -> bool:
    """A zombie does not count: in a container, nobody may ever reap it."""
    for path in Path("/proc").glob("[0-9]*/stat"):
        fields = _read_if_there(path).rpartition(")")[2].split()
        if fields and fields[0] != "Z" and int(fields[2]) == leader:
            return True
    return False


def private_memory_bytes(pid: int) -> int:
    """Resident memory of a process and its descendants, less file pages that can be dropped."""
    try:
        _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_text().split()
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for path in lists for child in _read_if_there(path).split()]
    except OSError:
        return 0
    return (int(resident) - int(shared)) * _PAGE_BYTES + sum(map(private_memory_bytes, children))


def _read_if_there(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
