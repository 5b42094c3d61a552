"""The library path of a local workload.

Some hosts keep the driver, or what their Python needs, on LD_LIBRARY_PATH, so it is passed on.
But it outranks the paths that a wheel names for itself, and often holds another cuDNN.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from benchmarks.engines.host_environments import package_folders

_IN_WHEELS = ("nvidia/*/lib", "torch/lib")


def library_path(location: str, more_packages: Iterable[Path] = ()) -> str:
    """The stack's own libraries, and then the host's. Empty if the host names none."""
    if not (hosts := os.environ.get("LD_LIBRARY_PATH")):
        return ""
    own = [
        str(libraries)
        for folder in (*more_packages, *package_folders(Path(location)))
        for pattern in _IN_WHEELS
        for libraries in sorted(folder.glob(pattern))
    ]
    return ":".join([*own, hosts])
