"""A job's folder on local disk. The runner only appends to it; the uploader only reads.

Whoever works on the job holds the spool's lock. The kernel frees it when that process dies,
which is how a dead worker is told from a slow one.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.hardware.health import TrialHealth
from benchmarks.hardware.nvml_control import Undo
from benchmarks.runner.plan import Outcome

LOG, EVENTS, SAMPLES, PROFILE = "log", "events", "samples", "profile"
IN_FLIGHT = "in_flight"


def samples_of(position: int) -> str:
    """The stream of the device that has this position in the trial's allocation."""
    return f"{SAMPLES}.{position}" if position else SAMPLES


class Busy(Exception):
    """A living process holds the spool."""


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.lock = -1  # the descriptor that holds it, inside `held`
        self._path = cache(folder.joinpath)  # the same few are opened many times a second

    @contextmanager
    def held(self) -> Iterator[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(self.folder, os.O_RDONLY)
        except FileNotFoundError:
            raise Busy(self.folder) from None
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Busy(self.folder) from None
            if os.fstat(descriptor).st_nlink == 0:  # its last holder removed it meanwhile
                raise Busy(self.folder)
            self.lock = descriptor
            yield
        finally:
            os.close(descriptor)

    def remove(self) -> None:
        """Not while it holds the only record of a card's former settings."""
        if not self.undos():
            shutil.rmtree(self.folder, ignore_errors=True)

    def append(self, stream: str, data: bytes) -> None:
        with self._path(stream).open("ab") as file:
            file.write(data)

    def append_json(self, stream: str, *records: object) -> None:
        lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in records)
        self.append(stream, "".join(lines).encode())

    def read(self, stream: str, offset: int, limit: int) -> bytes:
        try:
            with self._path(stream).open("rb") as file:
                file.seek(offset)
                return file.read(limit)
        except FileNotFoundError:
            return b""

    def records(self, stream: str, offset: int = 0) -> Iterator[tuple[Any, int]]:
        """Each whole JSON line from `offset`, with the offset after it."""
        if not self._path(stream).exists():
            return
        with self._path(stream).open("rb") as file:
            file.seek(offset)
            for line in file:
                try:
                    record = json.loads(line) if line.endswith(b"\n") else None
                except ValueError:
                    record = None
                if record is None:  # still being written, or torn by a crash
                    return
                offset += len(line)
                yield record, offset

    def write_progress(self, progress: dict[str, object]) -> None:
        self._replace("progress.json", progress)

    def progress(self) -> dict[str, object]:
        return dict(self._load("progress.json") or {})

    def request_stop(self, reason: str) -> None:
        if not self.stop_reason():
            self._replace("stop.json", reason)

    def stop_reason(self) -> str:
        return str(self._load("stop.json") or "")

    def pay_for(self, seconds: float) -> None:
        self._replace("paid.json", seconds)

    def paid_s(self) -> float:
        return float(self._load("paid.json") or 0)

    def write_undos(self, uuid: str, undos: list[Undo]) -> None:
        self._replace(f"undos.{uuid}.json", [uuid, undos])

    def undos(self) -> dict[str, list[Undo]]:
        """By card whose settings the job has changed, what would put them back."""
        return {uuid: undos for _, uuid, undos in self._undo_files() if undos}

    def forget_undos(self, uuid: str) -> None:
        for path, card, _ in self._undo_files():
            if card == uuid:
                path.unlink()  # unlike a write, this works on a full disk

    def _undo_files(self) -> list[tuple[Path, str, list[Undo]]]:
        written = ((path, self._load(path.name)) for path in self.folder.glob("undos*.json"))
        return [(path, journal[0], journal[1]) for path, journal in written if journal]

    def write_health(self, health: Mapping[str, TrialHealth]) -> None:
        self._replace("health.json", {card: asdict(seen) for card, seen in health.items()})

    def health(self) -> dict[str, TrialHealth]:
        """What the runner had seen of each card by its last word."""
        from pydantic import TypeAdapter  # as in `outcome`

        return TypeAdapter(dict[str, TrialHealth]).validate_python(self._load("health.json") or {})

    def write_outcome(self, outcome: Outcome) -> None:
        self._replace("outcome.json", asdict(outcome))

    def outcome(self) -> Outcome | None:
        """None too if it cannot be read. The trial is then lost, and is run again."""
        from pydantic import TypeAdapter  # a bare machine lacks it, and never reads an outcome

        try:
            return TypeAdapter(Outcome).validate_python(self._load("outcome.json"))
        except ValueError:
            return None

    def _replace(self, name: str, value: object) -> None:
        draft = self.folder / f"{name}.{os.getpid()}"
        draft.write_text(json.dumps(value))
        draft.replace(self.folder / name)

    def _load(self, name: str) -> Any:
        try:
            return json.loads(self._path(name).read_bytes())
        except (FileNotFoundError, ValueError):  # a power cut can leave it empty
            return None
