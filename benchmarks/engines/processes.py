"""Finding and ending this installation's own processes, and no others.

Each carries a label in its environment, which its descendants inherit even when they leave its
session or lose their parent.
"""

import io
import os
import re
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

LABEL = "BENCHYARD_JOB"
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
_SIZES = re.compile(rb"^(VmHWM|Rss\w+):\s+(\d+) kB", re.MULTILINE)
_KILL_ROUNDS = 100


def label(installation: str, job: str) -> dict[str, str]:
    return {LABEL: f"{installation}/{job}"}


def labelled(installation: str) -> Iterator[tuple[int, str]]:
    """Yields (pid, job)."""
    prefix = f"{LABEL}={installation}/".encode()
    for pid in _entries("/proc"):
        if pid.isdigit() and prefix in (variables := _read(f"/proc/{pid}/environ")):
            for variable in variables.split(b"\0"):
                if variable.startswith(prefix):
                    yield int(pid), variable.removeprefix(prefix).decode()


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
    everyone = (_stat(int(pid)) for pid in _entries("/proc") if pid.isdigit())
    return any(fields and fields[0] != b"Z" and int(fields[2]) == leader for fields in everyone)


def descends_from(pid: int, leader: int) -> bool:
    """Or is in its session, as an orphan of its children is."""
    while pid > 1 and pid != leader:
        if not (fields := _stat(pid)):
            return False
        pid = leader if int(fields[3]) == leader else int(fields[1])
    return pid == leader


class Tree(NamedTuple):
    memory_bytes: int  # resident, less file pages that can be dropped
    peak_bytes: int  # the same, now or at the highest that any one process has been
    cpu_s: float  # with that of the children which have ended


def measure_tree(pid: int) -> Tree:
    kib = {name.decode(): int(size) for name, size in _SIZES.findall(_read(f"/proc/{pid}/status"))}
    ticks = _stat(pid)[11:15]
    lists = [_read(f"/proc/{pid}/task/{one}/children") for one in _entries(f"/proc/{pid}/task")]
    children = [measure_tree(int(child)) for child in b" ".join(lists).split()]
    memory = 1024 * (kib.get("RssAnon", 0) + kib.get("RssShmem", 0))
    memory += sum(child.memory_bytes for child in children)
    own_peak = 1024 * (kib.get("VmHWM", 0) - kib.get("RssFile", 0))
    peak = max(memory, own_peak, *(child.peak_bytes for child in children))
    cpu_s = sum(map(int, ticks)) / _TICKS_A_SECOND + sum(child.cpu_s for child in children)
    return Tree(memory, peak, cpu_s)


def _stat(pid: int) -> list[bytes]:
    """The fields that follow its name. Empty if it has ended."""
    return _read(f"/proc/{pid}/stat").rpartition(b")")[2].split()


# These two run beside a workload and between trials. Through pathlib they took three times as long.
def _read(path: str) -> bytes:
    try:
        with io.FileIO(path) as file:
            return file.readall()
    except OSError:
        return b""


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208
    except OSError:
        return []
