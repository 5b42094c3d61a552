"""The framework environments of the local engine, kept in the cache folder."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.engines import host_environments
from benchmarks.engines.base import EngineError, Installed
from benchmarks.engines.recipe import ON_THE_HOST, Recipe
from benchmarks.engines.recipes import FOLDER

# Environments cannot be moved, so they are built in place and this file is written last.
_FINISHED = "benchyard-packages.txt"


class LocalEnvironments:
    """The half of the local engine that obtains stacks."""

    def __init__(self, cache: Path) -> None:
        self._cache = cache

    def key(self, recipe: Recipe) -> str:
        if recipe.kind != "pip":
            return recipe.key()
        return recipe.key(f"python{sys.version_info.major}.{sys.version_info.minor}")

    def find(self, recipe: Recipe) -> Installed | None:
        if recipe.kind in ON_THE_HOST:
            found = host_environments.packages(recipe)
            return None if found is None else _installed(recipe.items[0], found)
        prefix = self._prefix(recipe)
        if recipe.kind == "pip" and not (prefix / "bin/python3").exists():
            return None  # a link to an interpreter that has since been removed
        try:
            return _installed(str(prefix), (prefix / _FINISHED).read_text().splitlines())
        except FileNotFoundError:
            return None

    def build(self, recipe: Recipe) -> None:
        if recipe.kind in ON_THE_HOST:
            missing = f"{recipe.items[0]}/bin" if recipe.kind == "prefix" else recipe.items[0]
            raise EngineError(f"This host has no {missing}.")
        prefix = self._prefix(recipe)
        if prefix.exists():
            print("Removing what an unfinished install left behind")
            (prefix / _FINISHED).unlink(missing_ok=True)
            shutil.rmtree(prefix)
        prefix.mkdir(parents=True)
        try:
            packages = (_pip if recipe.kind == "pip" else _conda)(prefix, self._cache, recipe)
        except EngineError:
            shutil.rmtree(prefix, ignore_errors=True)
            raise
        draft = prefix / f"{_FINISHED}.draft"
        draft.write_text(packages)
        draft.rename(prefix / _FINISHED)

    def holds(self, name: str) -> bool:
        return Path(name).exists()

    def size_bytes(self, installed: Installed) -> int:
        walked = os.walk(installed.location)
        return sum(Path(root, name).lstat().st_size for root, _, names in walked for name in names)

    def uninstall(self, name: str) -> None:
        prefix = Path(name)
        if prefix.parent != self._cache / "environments":
            raise EngineError(f"{name} is not in Benchyard's cache, so it is left alone.")
        with suppress(FileNotFoundError), (prefix / _FINISHED).open() as mark:
            try:
                fcntl.flock(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise EngineError("A trial is running in it.") from None
            (prefix / _FINISHED).unlink()
        if prefix.exists():
            shutil.rmtree(prefix)

    def _prefix(self, recipe: Recipe) -> Path:
        return self._cache / "environments" / self.key(recipe)


@contextmanager
def in_use(location: str) -> Iterator[None]:
    """Keeps `uninstall` away, even that of another installation with the same cache."""
    mark = Path(location, _FINISHED)
    if not mark.is_file():
        yield
        return
    with mark.open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        yield


def _installed(location: str, packages: Sequence[str]) -> Installed:
    digest = hashlib.sha256("".join(f"{line}\n" for line in packages).encode()).hexdigest()
    return Installed(location, f"sha256:{digest}" if packages else "", location, tuple(packages))


def _pip(prefix: Path, cache: Path, recipe: Recipe) -> str:
    if recipe.is_bare:
        _run("venv", sys.executable, "-m", "venv", "--without-pip", str(prefix))
        return f"Python {platform.python_version()}\n"
    if python := recipe.python_requirement:
        paths = (FOLDER / "install_python.py", prefix, cache / "conda")
        _run(f"The install of {python}", sys.executable, *map(str, paths), python)
    else:
        print("Creating a virtual environment")
        _run("venv", sys.executable, "-m", "venv", str(prefix))
    pip = (str(prefix / "bin/python3"), "-m", "pip", "--disable-pip-version-check")
    _run("pip", *pip, "install", "--no-input", "--progress-bar", "off", *recipe.packages)
    return subprocess.run([*pip, "freeze"], check=True, capture_output=True, text=True).stdout


def _conda(prefix: Path, cache: Path, recipe: Recipe) -> str:
    script = FOLDER / "install_conda.py"
    _run(
        "The conda install",
        sys.executable,
        *map(str, (script, prefix, cache / "conda")),
        *recipe.items,
    )
    return "".join(f"{item}\n" for item in recipe.items)


def _run(name: str, *command: str) -> None:
    # The build lock is an inherited descriptor: it stays held while any of these live.
    if status := subprocess.run(command, check=False, close_fds=False).returncode:
        raise EngineError(f"{name} ended with status {status}.")
