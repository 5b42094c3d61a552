"""A host's own copies of models and data sets. Each is finished, or absent."""

import fcntl
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchmarks.assets.errors import AssetError
from benchmarks.assets.prompt_files import as_stored, prompts_in
from benchmarks.wording import size
from benchmarks.workloads.assets import PROMPTS_FILE, Asset, AssetFile, Format

SPARE_BYTES = 2**30  # left free, for the trials that are running
_TICK_SECONDS = 0.5

# Called often with the bytes so far. It may raise, to stop the fetch.
OnProgress = Callable[[int], None]


class Source(Protocol):
    def chunks(self, asset: Asset, file: AssetFile) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Store:
    root: Path

    def folder(self, key: str) -> Path:
        return self.root / key

    def holds(self, key: str) -> bool:
        """Not if anything has touched its files, as a workload on the local engine could."""
        try:
            return self._mark(key).read_text() == _listing(self.folder(key))
        except OSError:
            return False

    def fetch(self, asset: Asset, source: Source, on_progress: OnProgress) -> None:
        """Raises AssetError. The source is not asked for what the store holds already."""
        while not self.holds(asset.key):
            with self._locked(asset.key, fcntl.LOCK_EX | fcntl.LOCK_NB) as ours:
                if ours and not self.holds(asset.key):
                    self._fetch(asset, source, on_progress)
            if not ours:
                on_progress(0)
                time.sleep(_TICK_SECONDS)

    @contextmanager
    def using(self, key: str) -> Iterator[bool]:
        """Yields whether it is there. If so, nothing removes it meanwhile."""
        if not self.holds(key):
            yield False
            return
        with self._locked(key, fcntl.LOCK_SH):
            yield self.holds(key)

    def remove(self, key: str) -> None:
        with self._locked(key, fcntl.LOCK_EX | fcntl.LOCK_NB) as ours:
            if not ours:
                raise AssetError("A trial is using it.")
            self._clear(key)

    def clear_unfinished(self) -> None:
        """Frees the disk of what a killed fetch has left."""
        for draft in self.root.glob("*.draft"):
            with self._locked(draft.stem, fcntl.LOCK_EX | fcntl.LOCK_NB) as ours:
                if ours:
                    _delete(draft)

    def _fetch(self, asset: Asset, source: Source, on_progress: OnProgress) -> None:
        self._clear(asset.key)
        self.clear_unfinished()
        self._check_room(asset)
        draft = self.root / f"{asset.key}.draft"
        try:
            draft.mkdir()
            _copy(asset, source, draft, on_progress)
            for file in draft.iterdir():
                file.chmod(0o444)
            draft.chmod(0o555)
            draft.rename(self.folder(asset.key))
            self._mark(asset.key).write_text(_listing(self.folder(asset.key)))
        except OSError as error:
            self._clear(asset.key)
            raise AssetError(f"Cannot write to {self.root}: {error.strerror}.") from None
        finally:
            _delete(draft)

    def _check_room(self, asset: Asset) -> None:
        if (free := shutil.disk_usage(self.root).free) < asset.size_bytes + SPARE_BYTES:
            raise AssetError(
                f"It takes {size(asset.size_bytes)}, and {size(SPARE_BYTES)} must stay free, but "
                f"the disk of {self.root} has {size(free)}. An administrator can prune it."
            )

    def _clear(self, key: str) -> None:
        self._mark(key).unlink(missing_ok=True)
        _delete(self.folder(key))
        _delete(self.root / f"{key}.draft")

    def _mark(self, key: str) -> Path:
        return self.root / f"{key}.finished"

    @contextmanager
    def _locked(self, key: str, how: int) -> Iterator[bool]:
        """Other installations, and other Slurm jobs, may share the store."""
        self.root.mkdir(parents=True, exist_ok=True)
        with (self.root / f"{key}.lock").open("a+") as lock:
            try:
                fcntl.flock(lock, how)
                taken = True
            except BlockingIOError:
                taken = False
            yield taken


def _copy(asset: Asset, source: Source, draft: Path, on_progress: OnProgress) -> None:
    done = 0
    for file in asset.files:
        digest, start = file.new_digest(), done
        with (draft / file.name).open("wb") as copy:
            for chunk in source.chunks(asset, file):
                copy.write(chunk)
                digest.update(chunk)
                on_progress(done := done + len(chunk))
            copy.flush()
            os.fsync(copy.fileno())  # or a power cut could leave the mark without the bytes
        if not file.matches(done - start, digest.hexdigest()):
            raise AssetError(f"{file.path} arrived damaged: its size or checksum is wrong.")
    if asset.format == Format.DATASET:
        original = draft / asset.files[0].name
        prompts = prompts_in(original.name, original.read_bytes())
        original.unlink()
        (draft / PROMPTS_FILE).write_bytes(as_stored(prompts))


def _listing(folder: Path) -> str:
    found = ((path.name, path.lstat()) for path in sorted(folder.iterdir()))
    return "".join(f"{name} {one.st_size} {one.st_mtime_ns}\n" for name, one in found)


def _delete(folder: Path) -> None:
    with suppress(FileNotFoundError):
        folder.chmod(0o755)
        shutil.rmtree(folder)
