"""Makes an environment with a Python that fits: install_python.py PREFIX CACHE REQUIREMENT

It is a virtual environment of this interpreter if that fits, and else conda-forge's newest that
does. Both engines run this file; it needs only py-rattler.
"""

import asyncio
import os
import platform
import sys
import venv
from pathlib import Path

from rattler import Gateway, Version, VersionSpec, VirtualPackage, install, solve
from rattler.exceptions import GatewayError, SolverError


async def fetch_python(prefix: Path, cache: Path, requirement: str) -> None:
    records = await solve(
        ["conda-forge"],
        [requirement, "pip"],
        gateway=Gateway(cache_dir=cache / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, prefix, cache_dir=cache / "packages", show_progress=False)


def main(prefix: Path, cache: Path, requirement: str) -> None:
    own = platform.python_version()
    if VersionSpec(requirement.removeprefix("python").strip()).matches(Version(own)):
        print("Creating a virtual environment", flush=True)
        venv.create(prefix, symlinks=True, with_pip=True)
        return
    print(f"Python here is {own}. Fetching {requirement} from conda-forge", flush=True)
    try:
        asyncio.run(fetch_python(prefix, cache, requirement))
    except (GatewayError, SolverError) as error:
        sys.exit(f"ERROR: conda-forge did not give {requirement}: {error}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])
    sys.stdout.flush()
    os._exit(0)  # py-rattler's threads can crash a Python that shuts down in the usual way
