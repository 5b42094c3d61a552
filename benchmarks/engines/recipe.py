"""How an engine obtains a stack."""

import hashlib
import json
import re
from dataclasses import dataclass

KINDS_BY_ENGINE = {
    "docker": ("image", "dockerfile", "pip", "conda"),
    "local": ("python", "prefix", "pip", "conda"),
}
ON_THE_HOST = ("python", "prefix")

_BUILD = re.compile(r"[\w.-]+ ==\S+ \S+")
_FOR_PYTHON = re.compile(r"python\s*[<>=!~]")
_PYTHON_BOUNDS = re.compile(r"python ?(<|>=)3\.\d+(,(<|>=)3\.\d+)?")
_IMAGE = re.compile(r"[a-z0-9][\w.:/@-]*")


@dataclass(frozen=True)
class Recipe:
    """One of:

    - `image`: an image to pull
    - `dockerfile`: its text, then each build argument as NAME=VALUE
    - `python`, `prefix`: an interpreter or an environment that is already on the host
    - `pip`: requirements, installed into a new environment. One may be for Python: `python<3.12`.
      `python` alone is an environment with no packages
    - `conda`: exact conda-forge builds, installed without solving
    """

    kind: str
    items: tuple[str, ...]

    @classmethod
    def parse(cls, data: object, engine: str) -> "Recipe":
        """Reads `{"pip": [...]}`, `{"dockerfile": "...", "args": {...}}` and so on."""
        kinds = KINDS_BY_ENGINE[engine]
        data = data if isinstance(data, dict) else {}
        named = [key for key in data if key != "args"]
        if len(named) != 1 or named[0] not in kinds:
            raise ValueError(f"A {engine} recipe is an object with one of: {', '.join(kinds)}.")
        kind, value = named[0], data[named[0]]
        single = kind not in ("pip", "conda")
        items = [value] if single else value
        if not (isinstance(items, list) and items and all(i and isinstance(i, str) for i in items)):
            raise ValueError(f'"{kind}" takes {"a name" if single else "a list of packages"}.')
        _check(kind, items)
        return cls(kind, (*items, *_arguments(kind, items[0], data.get("args", {}))))

    @property
    def build_arguments(self) -> dict[str, str]:
        return dict(item.split("=", 1) for item in self.items[1:])

    @property
    def python_requirement(self) -> str:
        """Of a pip recipe. Blank if any Python will do."""
        return next(filter(_FOR_PYTHON.match, self.items), "") if self.kind == "pip" else ""

    @property
    def is_bare(self) -> bool:
        return (self.kind, self.items) == ("pip", ("python",))

    @property
    def packages(self) -> tuple[str, ...]:
        return tuple(item for item in self.items if item != self.python_requirement)

    def key(self, *context: str) -> str:
        text = json.dumps([self.kind, self.items, context])
        return f"{self.kind}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _check(kind: str, items: list[str]) -> None:
    if kind in ON_THE_HOST and not items[0].startswith("/"):
        raise ValueError(f'"{kind}" takes an absolute path.')
    if kind == "image" and not _IMAGE.fullmatch(items[0]):
        raise ValueError(f"{items[0]!r} is not an image's name, such as bvlc/caffe:gpu.")
    if kind == "conda" and (loose := [item for item in items if not _BUILD.fullmatch(item)]):
        raise ValueError(f"Nothing is solved, so write {loose[0]!r} as NAME ==VERSION BUILD.")
    pythons = list(filter(_FOR_PYTHON.match, items)) if kind == "pip" else []
    if pythons and (pythons[1:] or not items[1:] or not _PYTHON_BOUNDS.fullmatch(pythons[0])):
        raise ValueError("Name Python once, beside a package: python<3.13 or python>=3.12,<3.13.")
    if kind == "dockerfile" and not re.search(r"(?im)^\s*FROM\s", items[0]):
        raise ValueError("The Dockerfile has no FROM line.")


def _arguments(kind: str, dockerfile: str, given: object) -> list[str]:
    if given and kind != "dockerfile":
        raise ValueError("Only a Dockerfile takes build arguments.")
    if not isinstance(given, dict) or not all(isinstance(value, str) for value in given.values()):
        raise ValueError('"args" takes an object of texts.')
    for name in given:  # Docker only warns, and would build something else than was meant
        if not re.search(rf"(?m)^\s*(?i:ARG)\s(.*\s)?{re.escape(name)}(=|\s|$)", dockerfile):
            raise ValueError(f"The Dockerfile has no ARG {name}.")
    return [f"{name}={value}" for name, value in sorted(given.items())]
