"""Installs exact conda-forge builds into a prefix: install_conda.py PREFIX CACHE SPEC...

Both engines run this file; it needs only py-rattler.
"""

import asyncio
import itertools
import os
import sys
from pathlib import Path

from rattler import Gateway, install
from rattler.install import InstallerReporter


class Progress(InstallerReporter):
    def __init__(self, total: int) -> None:
        self._total = total
        self._numbers = itertools.count(1)

    def on_link_start(self, operation: int, package_name: str) -> int:
        sys.stdout.write(f"[{next(self._numbers)}/{self._total}] {package_name}\n")
        sys.stdout.flush()
        return operation


async def install_exactly(prefix: Path, cache: Path, specs: list[str]) -> None:
    print(f"Looking up {len(specs)} packages in conda-forge", flush=True)
    gateway = Gateway(cache_dir=cache / "index")
    found = await gateway.query(["conda-forge"], ["linux-64", "noarch"], specs, recursive=False)
    records = {record.name.normalized: record for subdir in found for record in subdir}
    if missing := [spec for spec in specs if spec.split()[0] not in records]:
        sys.exit(f"conda-forge does not have: {', '.join(missing)}")
    megabytes = sum(record.size or 0 for record in records.values()) / 1e6
    print(f"Downloading and unpacking {megabytes:.0f} MB", flush=True)
    await install(
        list(records.values()),
        prefix,
        cache_dir=cache / "packages",
        show_progress=False,
        reporter=Progress(len(records)),  # type: ignore[abstract]  # the rest are no-ops
    )


if __name__ == "__main__":
    asyncio.run(install_exactly(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    sys.stdout.flush()
    os._exit(0)  # py-rattler's threads can crash a Python that shuts down in the usual way
