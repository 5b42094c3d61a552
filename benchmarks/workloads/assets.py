"""Models and data sets, as a request has pinned them."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

ASSETS_FOLDER = "assets"  # in a workload's own folder
PROMPTS_FILE = "prompts.jsonl"  # of a data set: a line of {"prompt": TEXT} for each

_BYTES_OF_A_NUMBER = {"fp64": 8, "fp32": 4, "tf32": 4, "fp16": 2, "bf16": 2, "fp8": 1}
_CACHED_TOKENS = 4096  # the least that is worth starting a server for
_USABLE_SHARE = 0.9  # the rest goes to the driver, the framework and activations


class Format(StrEnum):
    SAFETENSORS = "safetensors"
    GGUF = "gguf"
    DATASET = "dataset"


@dataclass(frozen=True)
class AssetFile:
    path: str  # in its repository, or in the lab's folder
    size_bytes: int
    digest: str  # "sha256:HEX", "git:HEX" of a blob, or "modified:SECONDS"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def new_digest(self) -> "hashlib._Hash":
        """To be given the file's bytes, and then held against it with `matches`."""
        if self.digest.startswith("git:"):
            return hashlib.sha1(b"blob %d\0" % self.size_bytes, usedforsecurity=False)
        return hashlib.sha256()

    def matches(self, size_bytes: int, hexdigest: str) -> bool:
        kind, _, expected = self.digest.partition(":")
        return size_bytes == self.size_bytes and (kind == "modified" or hexdigest == expected)

    def is_intact(self, content: bytes) -> bool:
        digest = self.new_digest()
        digest.update(content)
        return self.matches(len(content), digest.hexdigest())


@dataclass(frozen=True)
class Asset:
    """A fact that is not known is 0 or blank."""

    name: str
    revision: str  # a commit, or a digest of the files in the lab's folder
    format: Format
    files: tuple[AssetFile, ...] = field(default=(), hash=False)
    from_hub: bool = False
    parameters: int = 0
    quantized: bool = False
    model_type: str = ""  # as config.json has it, such as "llama"
    layers: int = 0
    kv_width: int = 0  # the numbers in one token's key, in one layer
    context_length: int = 0
    prompts: int = 0  # of a data set

    def __str__(self) -> str:
        return f"{self.name}@{self.revision}"

    @cached_property
    def key(self) -> str:
        return key_of(str(self))

    @property
    def size_bytes(self) -> int:
        return sum(file.size_bytes for file in self.files)

    @property
    def main_file(self) -> str:
        """What a program is pointed at within its folder. Blank if that is the folder itself."""
        if self.format == Format.SAFETENSORS:
            return ""
        return PROMPTS_FILE if self.format == Format.DATASET else self.files[0].name

    def memory_bytes(self, precision: str) -> int:
        """The least that it can be served in. Any other precision is the server's own choice."""
        if self.format == Format.DATASET:
            return 0
        if self.quantized or not self.parameters:
            width, weights = 2, self.size_bytes
        else:
            width = _BYTES_OF_A_NUMBER.get(precision, 2)
            weights = self.parameters * width
        tokens = min(self.context_length or _CACHED_TOKENS, _CACHED_TOKENS)
        cache = 2 * self.layers * self.kv_width * tokens * width
        return round((weights + cache) / _USABLE_SHARE)


def key_of(pinned: str) -> str:
    """Of an argument such as "org/name@commit". It is safe as the name of a folder."""
    return hashlib.sha256(pinned.encode()).hexdigest()[:32]


def abridged(pinned: str) -> str:
    """With as much of its revision as git shows of a commit."""
    name, at, revision = pinned.partition("@")
    return name + at + revision[:7]


def path_of(parameter: str) -> str:
    """Where a workload finds the folder, on either engine."""
    return f"./{ASSETS_FOLDER}/{parameter}"
