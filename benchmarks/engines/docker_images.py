"""Pulling images, and building them from the project's Dockerfiles or an administrator's."""

import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from docker.errors import ImageNotFound

from benchmarks.engines.base import EngineError, EngineSettings, Installed
from benchmarks.engines.docker_client import archive, connect
from benchmarks.engines.recipe import Recipe
from benchmarks.engines.recipes import FOLDER

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_WANTS_BASE = re.compile(r"(?m)^\s*ARG\s+BASE_IMAGE\s*$")
_PYTORCH = re.compile(r"(py)?torch\b")
_REPORT_EVERY_SECONDS = 2.0


class DockerImages:
    """The half of the Docker engine that obtains stacks."""

    def __init__(self, settings: EngineSettings) -> None:
        self._settings = settings

    def key(self, recipe: Recipe) -> str:
        if recipe.kind == "image":
            return recipe.key()
        return recipe.key(*self._arguments(recipe).values(), *_context(recipe).values())

    def find(self, recipe: Recipe) -> Installed | None:
        """Docker sets a tag only when a pull or build has succeeded."""
        return _find_tag(self._tag(recipe))

    def build(self, recipe: Recipe) -> None:
        tag = self._tag(recipe)
        with connect() as client:
            if recipe.kind == "image":
                print(f"Pulling {tag}")
                _report(client.api.pull(tag, stream=True, decode=True))
                return
            arguments = self._arguments(recipe)
            print(
                f"Building {tag}",
                f"from {arguments['BASE_IMAGE']}" if "BASE_IMAGE" in arguments else "",
            )
            messages = client.api.build(
                fileobj=archive(_context(recipe)),
                custom_context=True,
                tag=tag,
                buildargs=arguments,
                network_mode=self._settings.build_network or None,
                rm=True,
                forcerm=True,
                decode=True,
            )
            _report(messages)

    def holds(self, name: str) -> bool:
        return _find_tag(name) is not None

    def size_bytes(self, installed: Installed) -> int:
        with connect() as client:
            return int(client.api.inspect_image(installed.location)["Size"])

    def uninstall(self, name: str) -> None:
        """Not by force: Docker keeps an image that a container or another tag needs."""
        with connect() as client, suppress(ImageNotFound):
            client.api.remove_image(name)

    def _tag(self, recipe: Recipe) -> str:
        return recipe.items[0] if recipe.kind == "image" else f"benchyard/stack:{self.key(recipe)}"

    def _arguments(self, recipe: Recipe) -> dict[str, str]:
        """A Dockerfile that declares BASE_IMAGE without a value gets the portal's."""
        own = recipe.build_arguments if recipe.kind == "dockerfile" else {}
        wants_base = _WANTS_BASE.search(_context(recipe)["Dockerfile"])
        return {"BASE_IMAGE": self._settings.base_image, **own} if wants_base else own


def _find_tag(tag: str) -> Installed | None:
    with connect() as client:
        try:
            image = client.api.inspect_image(tag)
        except ImageNotFound:
            return None
    return Installed(image["Id"], (image.get("RepoDigests") or [image["Id"]])[0], tag)


def _context(recipe: Recipe) -> dict[str, str]:
    if recipe.kind == "dockerfile":
        return {"Dockerfile": recipe.items[0]}
    if recipe.is_bare:
        return {"Dockerfile": "ARG BASE_IMAGE\nFROM ${BASE_IMAGE}\n"}
    files = {
        "Dockerfile": (FOLDER / f"{recipe.kind}.Dockerfile").read_text(),
        "packages.txt": "".join(f"{item}\n" for item in recipe.packages),
    }
    if recipe.python_requirement:
        files["Dockerfile"] = (FOLDER / "pip-python.Dockerfile").read_text()
        files["python.txt"] = recipe.python_requirement
        files["install_python.py"] = (FOLDER / "install_python.py").read_text()
    if recipe.kind == "conda":
        files["install_conda.py"] = (FOLDER / "install_conda.py").read_text()
    if any(map(_PYTORCH.match, recipe.packages)):
        files["Dockerfile"] += (FOLDER / "compiler.Dockerfile").read_text()
    return files


def _report(messages: Iterable[dict[str, Any]]) -> None:
    """Docker reports a failure as one more message of a stream that ends normally."""
    reported_at = 0.0
    for message in messages:
        if "error" in message:
            raise EngineError(f"Docker: {message['error']}")
        if "stream" in message:
            print(_COLOUR.sub("", message["stream"]), end="")
        elif "status" in message:
            detail = message.get("progressDetail") or {}
            line = f"{message.get('id', '')} {message['status']}".strip()
            if not detail.get("total"):
                print(line)
            elif time.monotonic() - reported_at >= _REPORT_EVERY_SECONDS:
                reported_at = time.monotonic()
                print(
                    f"{line} {detail.get('current', 0) / 1e6:.0f} of {detail['total'] / 1e6:.0f} MB"
                )
