"""How a request names a model or a data set."""

import re
from typing import NamedTuple

from benchmarks.spec import values
from benchmarks.spec.problems import quoted

# No part starts with a dot or a dash, so none can lead out of a folder or be read as an option.
_PART = r"\w[\w.+-]*"
_NAME = re.compile(rf"(?P<name>{_PART}(/{_PART})*)(@(?P<revision>{_PART}(/{_PART})*))?")
_HUB_PAGE = re.compile(r"\A(https://)?(huggingface\.co|hf\.co)/")


class AssetName(NamedTuple):
    name: str
    revision: str = ""  # a branch, a tag or a commit

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def repository(self) -> str:
        return "/".join(self.name.split("/")[:2])

    @property
    def file(self) -> str:
        """Within the repository."""
        return "/".join(self.name.split("/")[2:])


def asset_name(value: object) -> AssetName:
    """Raises ValueError with a sentence."""
    text = _HUB_PAGE.sub("", values.text(value)).removesuffix("/")
    if not (found := _NAME.fullmatch(text)):
        raise ValueError(
            f"{quoted(value)} is not a name. Write it as in the lab's folder, or as "
            "publisher/model, publisher/model@revision or publisher/model/file.gguf."
        )
    return AssetName(found["name"], found["revision"] or "")
