"""Builds the stand-in library, and steers it."""

import json
import subprocess
import sys
import time
from dataclasses import astuple, dataclass, replace
from pathlib import Path

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Card:
    uuid: str
    name: str
    major: int
    minor: int
    gib: int
    idle_w: float
    load_w: float
    idle_c: float
    load_c: float
    clock_mhz: int
    flags: str = ""


V100 = Card(
    "GPU-11111111-aaaa-4aaa-8aaa-000000000001",
    "Tesla V100-PCIE-32GB",
    7,
    0,
    32,
    25,
    230,
    33,
    88,
    1380,
)
A100 = Card(
    "GPU-22222222-bbbb-4bbb-8bbb-000000000002",
    "NVIDIA A100-SXM4-80GB",
    8,
    0,
    80,
    60,
    380,
    28,
    64,
    1410,
)
BLIND = Card(
    "GPU-33333333-cccc-4ccc-8ccc-000000000003",
    "Quadro P1000",
    6,
    1,
    4,
    0,
    0,
    38,
    72,
    1480,
    "no-power no-energy",
)
M40 = Card("GPU-44444444-dddd-4ddd-8ddd-000000000004", "Tesla M40", 5, 2, 12, 17, 220, 30, 80, 1114)


def build_library(folder):
    library = Path(folder, "libnvidia-ml.so.1")
    flags = ["-shared", "-fPIC", "-O1", "-Wall", f"-Wl,-soname,{library.name}"]
    subprocess.run(["cc", *flags, "-o", library, HERE / "nvml.c", "-lm"], check=True)
    return library


class Lab:
    def __init__(self, folder, library, cards):
        self.folder, self.library, self.cards = Path(folder), library, list(cards)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._write()

    @property
    def environment(self):
        return {"STANDIN_NVML": str(self.folder), "LD_LIBRARY_PATH": str(self.library.parent)}

    def change(self, card, **changes):
        self.cards = [replace(c, **changes) if c.uuid == card.uuid else c for c in self.cards]
        self._write()

    def load(self, card, *, since_s=0):
        """Makes the card busy from some seconds ago, without a workload."""
        now = time.time()
        (self.folder / f"{card.uuid}.load").write_text(f"0 {now - since_s} {now + 3600}")

    def intrude(self, card, pid=0, mib=0, busy_pct=0):
        """Somebody else's use of the card. With no arguments, that ends."""
        draft = self.folder / "other.draft"
        draft.write_text(f"{pid} {mib} {busy_pct}")
        draft.replace(self.folder / f"{card.uuid}.other")

    def settings(self, card):
        """What has been set on it, as nvml.c lists it. None if nothing ever was."""
        path = self.folder / f"{card.uuid}.set"
        return list(map(int, path.read_text().split())) if path.exists() else None

    def script(self, step_s=None, speed=1):
        speeds = {V100.uuid: speed, A100.uuid: 2.2 * speed, BLIND.uuid: 0.15 * speed}
        settings = {
            "folder": str(self.folder),
            "step_s": step_s,
            "speeds": speeds,
            "library": str(self.library),
            "most_values": 4e9,
        }
        source = (HERE / "workload.py").read_text()
        return source.replace('json.loads("{}")', f"json.loads({json.dumps(settings)!r})")

    def stack(self, step_s=None, **fields):
        """The fields of a catalogue entry whose workload is the stand-in."""
        return {
            "name": "simulated",
            "framework": "tensorflow",
            "source": "stand-in",
            "version": "99",
            "device_kind": "gpu",
            "cuda": "12",
            "cudnn": "9",
            "local_recipe": {"prefix": sys.prefix},
            "script": self.script(step_s),
            **fields,
        }

    def _write(self):
        draft = self.folder / "cards.draft"
        draft.write_text("".join("|".join(map(str, astuple(c))) + "\n" for c in self.cards))
        draft.replace(self.folder / "cards")
