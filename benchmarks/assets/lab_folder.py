"""The administrator's folder of models and data sets."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

from benchmarks.assets.errors import AssetError
from benchmarks.assets.model_files import gguf_parts, is_wanted, safetensors_model
from benchmarks.assets.prompt_files import SUFFIXES, prompts_in
from benchmarks.wording import size
from benchmarks.workloads.assets import Asset, AssetFile, Format

# A larger file is known by its size and its time: reading it would hold a submission up.
MOST_HASHED_BYTES = 32 * 2**20
_REVISION_DIGITS = 16
_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class LabFolder:
    """Names come from `spec.asset_names`, so they cannot lead out of it. Links in it are the
    administrator's own, and are followed."""

    root: Path

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def datasets(self) -> Path:
        return self.root / "datasets"

    def model_names(self) -> list[str]:
        marks = ("*/config.json", "*/*/config.json")
        folders = (mark.parent for pattern in marks for mark in self.models.glob(pattern))
        ggufs = (file for depth in range(3) for file in self.models.glob("*/" * depth + "*.gguf"))
        return sorted(str(path.relative_to(self.models)) for path in (*folders, *ggufs))

    def dataset_names(self) -> list[str]:
        return sorted(one.name for one in self.datasets.glob("*") if one.suffix.lower() in SUFFIXES)

    def model(self, name: str) -> Asset | None:
        path = self.models / name
        with _reading(name):
            if path.is_dir():
                listed = (one for one in sorted(path.iterdir()) if one.is_file())
                wanted = (one for one in listed if is_wanted(one.name) or one.suffix == ".gguf")
                found = Asset(name, "", Format.SAFETENSORS, tuple(_file(one) for one in wanted))
                return _pinned(safetensors_model(found, lambda one: (path / one.name).read_bytes()))
            if not path.is_file():
                return None
            if path.suffix != ".gguf":
                raise AssetError(f"{name} is neither a GGUF file nor a folder of safetensors.")
            parts = gguf_parts(path.name, [one.name for one in path.parent.iterdir()])
            files = tuple(_file(path.with_name(part)) for part in parts)
            return _pinned(Asset(name, "", Format.GGUF, files, quantized=True))

    def dataset(self, name: str) -> Asset | None:
        """The suffix may be left out, where only one file has the name."""
        with _reading(name):
            names = (name, *(name + suffix for suffix in SUFFIXES))
            if not (found := [one for one in names if (self.datasets / one).is_file()]):
                return None
            if len(found) > 1 and found[0] != name:
                raise AssetError(f"Say which: {' or '.join(found)}.")
            path = self.datasets / found[0]
            if path.suffix.lower() not in SUFFIXES:
                raise AssetError(f"A data set is a file that ends in {', '.join(SUFFIXES)}.")
            if path.stat().st_size > MOST_HASHED_BYTES:
                raise AssetError(f"A data set may have {size(MOST_HASHED_BYTES)} at most.")
            file = _file(path)
            count = _count_prompts(path, file.digest)
            return _pinned(Asset(found[0], "", Format.DATASET, (file,), prompts=count))

    def chunks(self, asset: Asset, file: AssetFile) -> Iterator[bytes]:
        named = (self.datasets if asset.format == Format.DATASET else self.models) / asset.name
        path = (named if asset.format == Format.SAFETENSORS else named.parent) / file.name
        with _reading(f"{path} on this host"), path.open("rb") as opened:
            _check_unchanged(path, file)
            yield from iter(partial(opened.read, _CHUNK_BYTES), b"")
            _check_unchanged(path, file)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AssetError(f"Cannot read {name} in the lab's folder: {error.strerror}.") from None


def _check_unchanged(path: Path, file: AssetFile) -> None:
    if _file(path) != file:
        raise AssetError(
            f"{path} has changed since the request was submitted, or this host's copy of the "
            "lab's folder differs from the portal's."
        )


def _file(path: Path) -> AssetFile:
    status = path.stat()
    if status.st_size > MOST_HASHED_BYTES:
        return AssetFile(path.name, status.st_size, f"modified:{int(status.st_mtime)}")
    digest = _digest(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return AssetFile(path.name, status.st_size, f"sha256:{digest}")


@lru_cache(maxsize=1000)
def _digest(path: Path, version: tuple[int, ...]) -> str:
    """Cached, because a form's preview asks at every key."""
    with path.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


@lru_cache(maxsize=100)
def _count_prompts(path: Path, digest: str) -> int:
    return len(prompts_in(path.name, path.read_bytes()))


def _pinned(asset: Asset) -> Asset:
    listing = "".join(f"{one.name} {one.size_bytes} {one.digest}\n" for one in asset.files)
    return replace(asset, revision=hashlib.sha256(listing.encode()).hexdigest()[:_REVISION_DIGITS])
