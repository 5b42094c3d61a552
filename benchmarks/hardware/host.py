"""Facts about the machine that need no sensor."""

import platform
import re
from pathlib import Path


def cpu_model() -> str:
    name = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return " ".join(name[1].split()) if name else f"{platform.machine()} CPU"
