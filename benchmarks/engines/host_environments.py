"""Environments that somebody else put on the host, and what is in them now."""

import subprocess
from pathlib import Path

from benchmarks.engines.base import EngineError
from benchmarks.engines.recipe import Recipe

_ANSWER_SECONDS = 60
_PRINT_PATH = "import sys; print('Python', sys.version.split()[0]); print('\\n'.join(sys.path))"


def packages(recipe: Recipe) -> list[str] | None:
    """None if it is not there. It may change at any time, so it is read for each trial."""
    path = Path(recipe.items[0])
    if recipe.kind == "python":
        return _seen_by(path) if path.is_file() else None
    if not (path / "bin").is_dir():
        return None
    conda = [record.stem.rsplit("-", 2) for record in path.glob("conda-meta/*-*-*.json")]
    builds = [f"{name} =={version} {build}" for name, version, build in conda]
    return sorted(builds) + _wheels(package_folders(path))


def package_folders(location: Path) -> list[Path]:
    """Where an interpreter, or an environment, has its wheels."""
    if location.is_file():
        return _version_and_path(location)[1]
    return sorted({folder.resolve() for folder in location.glob("lib/python*/*-packages")})


def _seen_by(interpreter: Path) -> list[str]:
    version, folders = _version_and_path(interpreter)
    return [version, *_wheels(folders)]


def _version_and_path(interpreter: Path) -> tuple[str, list[Path]]:
    command = [str(interpreter), "-I", "-c", _PRINT_PATH]
    try:
        said = subprocess.run(
            command, capture_output=True, text=True, timeout=_ANSWER_SECONDS, check=True
        ).stdout
    except (OSError, subprocess.SubprocessError) as error:
        cause = getattr(error, "strerror", None) or str(getattr(error, "stderr", ""))[-200:].strip()
        raise EngineError(f"{interpreter} does not run as Python. {cause}".strip()) from None
    if not said.startswith("Python "):
        raise EngineError(f"{interpreter} does not run as Python.")
    version, *folders = said.splitlines()
    return version, [Path(folder) for folder in folders if folder]


def _wheels(folders: list[Path]) -> list[str]:
    records = (record for folder in folders for record in folder.glob("*-*.*-info"))
    return sorted({"==".join(record.stem.split("-")[:2]) for record in records}, key=str.lower)
