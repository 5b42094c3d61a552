"""Facts about the machine that need no sensor."""

import os
import platform
import re
from functools import cache
from pathlib import Path

_FIRST_PID_NAMESPACE = 0xEFFFFFFC  # the kernel gives it this inode


@cache
def cpu_model() -> str:
    name = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return " ".join(name[1].split()) if name else f"{platform.machine()} CPU"


def total_and_used_bytes() -> tuple[int, int]:
    """Of the host's memory. What the kernel could free at once does not count as used."""
    kib = dict(re.findall(r"^(Mem\w+):\s+(\d+)", Path("/proc/meminfo").read_text(), re.MULTILINE))
    total = 1024 * int(kib["MemTotal"])
    return total, total - 1024 * int(kib["MemAvailable"])


def busy_and_total_s() -> tuple[float, float]:
    """CPU time of all cores since the boot. What a hypervisor gave to others counts as busy."""
    with Path("/proc/stat").open() as file:
        ticks = [int(count) for count in file.readline().split()[1:9]]
    total, idle = sum(ticks), ticks[3] + ticks[4]
    return (total - idle) / os.sysconf("SC_CLK_TCK"), total / os.sysconf("SC_CLK_TCK")


def sees_host_pids() -> bool:
    """Not in a container that numbers its own processes."""
    namespace = Path("/proc/self/ns/pid")  # a sandbox may lack it
    return namespace.exists() and namespace.stat().st_ino == _FIRST_PID_NAMESPACE


def process_name(pid: int) -> str:
    """Blank for one that has ended, or whose number means another process here."""
    try:
        command = Path(f"/proc/{pid}/cmdline").read_text(errors="replace")
    except OSError:
        return ""
    # Only the program: its arguments may hold a secret, and some write them into the first.
    program = re.split(r"[\0\s]", command, maxsplit=1)[0]
    return program.rpartition("/")[2][:40] if sees_host_pids() else ""
