"""How an engine obtains a stack."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any

KINDS_BY_ENGINE = {"docker": ("image", "pip", "conda"), "local": ("prefix", "pip", "conda")}


@dataclass(frozen=True)
class Recipe:
    """One of:

    - `image`: an image to pull
    - `prefix`: an environment that is already on the host
    - `pip`: requirements, installed into a new virtual environment
    - `conda`: exact conda-forge builds, installed without solving
    """

    kind: str
    items: tuple[str, ...]

    @classmethod
    def parse(cls, data: Any, engine: str) -> "Recipe":
        """Reads `{"pip": [...]}`, `{"image": "..."}` and so on."""
        kinds = KINDS_BY_ENGINE[engine]
        if not isinstance(data, dict) or len(data) != 1 or next(iter(data)) not in kinds:
            raise ValueError(f"A {engine} recipe is an object with one of: {', '.join(kinds)}.")
        [(kind, value)] = data.items()
        single = kind in ("image", "prefix")
        items = [value] if single else value
        if not (isinstance(items, list) and items and all(i and isinstance(i, str) for i in items)):
            raise ValueError(f'"{kind}" takes {"a name" if single else "a list of packages"}.')
        if kind == "prefix" and not value.startswith("/"):
            raise ValueError('"prefix" takes an absolute path.')
        return cls(kind, tuple(items))

    def key(self, *context: str) -> str:
        text = json.dumps([self.kind, self.items, context])
        return f"{self.kind}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"
