"""The framework environments of the local engine, kept in the cache folder."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.engines.base import EngineError, Installed
from benchmarks.engines.recipe import Recipe
from benchmarks.engines.recipes import FOLDER

# Environments cannot be moved, so they are built in place and this file is written last.
_FINISHED = "benchyard-packages.txt"


def key(recipe: Recipe) -> str:
    if recipe.kind != "pip":
        return recipe.key()
    return recipe.key(f"python{sys.version_info.major}.{sys.version_info.minor}")


def find(cache: Path, recipe: Recipe) -> Installed | None:
    if recipe.kind == "prefix":
        return Installed(recipe.items[0], "") if Path(recipe.items[0], "bin").is_dir() else None
    prefix = _prefix(cache, recipe)
    if recipe.kind == "pip" and not (prefix / "bin/python3").exists():
        return None  # a link to an interpreter that has since been removed
    try:
        packages = (prefix / _FINISHED).read_bytes()
    except FileNotFoundError:
        return None
    return Installed(str(prefix), f"sha256:{hashlib.sha256(packages).hexdigest()}")


def build(cache: Path, recipe: Recipe) -> None:
    if recipe.kind == "prefix":
        raise EngineError(f"This host has no {recipe.items[0]}/bin.")
    prefix = _prefix(cache, recipe)
    if prefix.exists():
        print("Removing what an unfinished install left behind")
        (prefix / _FINISHED).unlink(missing_ok=True)
        shutil.rmtree(prefix)
    prefix.mkdir(parents=True)
    packages = _pip(prefix, recipe) if recipe.kind == "pip" else _conda(prefix, cache, recipe)
    draft = prefix / f"{_FINISHED}.draft"
    draft.write_text(packages)
    draft.rename(prefix / _FINISHED)


def _pip(prefix: Path, recipe: Recipe) -> str:
    print("Creating a virtual environment")
    _run("venv", sys.executable, "-m", "venv", str(prefix))
    pip = (str(prefix / "bin/python3"), "-m", "pip", "--disable-pip-version-check")
    _run("pip", *pip, "install", "--no-input", "--progress-bar", "off", *recipe.items)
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


def _prefix(cache: Path, recipe: Recipe) -> Path:
    return cache / "environments" / key(recipe)
