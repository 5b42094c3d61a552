"""Builds the stand-in library, and steers it."""

import json
import math
import os
import shlex
import subprocess
import sys
import time
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from tests.standin.boards import Board, Faults, board_line
from tests.standin.work import Work, figures_of

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Model:
    """What a model of card reports of itself. A clock of 0 is one that it lacks."""

    mib: int
    reserved_mib: int
    least_w: int
    default_w: int
    most_w: int
    lowest_mhz: int
    idle_mhz: int
    memory_mhz: int
    application_mhz: int = 0
    slow_memory_mhz: int = 0
    slow_top_mhz: int = 0  # the highest core clock beside the slow memory
    step_mhz: float = 15
    driver: str = ""  # of the host that it was seen in


@dataclass(frozen=True)
class Other:
    """Somebody else's process on a card."""

    pid: int
    mib: int = 0
    busy_pct: int = 0
    kind: str = "C"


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
    model: Model | None = None
    desktop: tuple[Other, ...] = ()
    board: Board = field(default_factory=Board)
    faults: Faults = field(default_factory=Faults)
    work: Work = field(default_factory=Work)

    def line(self):
        heat = (self.idle_w, self.load_w, self.idle_c, self.load_c)
        model = astuple(self.model or self._invented_model())[:-1]
        fields = (self.uuid, self.name, self.major, self.minor, *heat, self.clock_mhz, *model)
        return "|".join(map(str, (*fields, self.flags))) + "\n"

    def _invented_model(self):
        limit_w = 50 * math.ceil(self.load_w / 50)
        return Model(
            *(1024 * self.gib, 300, limit_w * 2 // 5, limit_w, limit_w),
            lowest_mhz=400,
            idle_mhz=210,
            memory_mhz=877,
            application_mhz=self.clock_mhz - 150,
            slow_memory_mhz=0 if self.major == 7 else 405,
            slow_top_mhz=self.clock_mhz,
        )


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
    board=Board(serial="none", pcie_generation=3, ecc=False),
)
M40 = Card("GPU-44444444-dddd-4ddd-8ddd-000000000004", "Tesla M40", 5, 2, 12, 17, 220, 30, 80, 1114)


def build_library(folder):
    return _compile("nvml.c", Path(folder, "libnvidia-ml.so.1"))


def _compile(source, target):
    shared = ["-shared", "-fPIC", f"-Wl,-soname,{target.name}"] if ".so" in target.name else []
    target.parent.mkdir(exist_ok=True)
    subprocess.run(["cc", *shared, "-O1", "-Wall", "-o", target, HERE / source, "-lm"], check=True)
    return target


class Lab:
    def __init__(self, folder, library, cards):
        self.folder, self.library, self.cards = Path(folder), library, list(cards)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._write()
        for card in self.cards:
            if card.desktop:
                self.host(card, *card.desktop)
            if card.model and card.model.driver:
                (self.folder / "driver").write_text(card.model.driver)

    @property
    def environment(self):
        libraries = f"{self.library.parent}:{self.folder}"
        return {"STANDIN_NVML": str(self.folder), "LD_LIBRARY_PATH": libraries}

    def add_cuda(self):
        """Puts libcuda and nvidia-smi in its folder. Returns an environment that finds them."""
        for source, name in (("cuda.c", "libcuda.so.1"), ("smi.c", "nvidia-smi")):
            if not (built := self.library.parent / "more" / name).exists():
                _compile(source, built)
            (self.folder / name).symlink_to(built)
        return {**self.environment, "PATH": f"{self.folder}:{os.environ['PATH']}"}

    def break_cuda(self, card, code, call="cuInit"):
        """After `add_cuda`, that call fails on that card. A code of 0 mends it."""
        (self.folder / f"{card.uuid}.cuda").write_text(f"{call} {code}")

    def with_only(self, *cards):
        """Each card that a portal finds costs it a worker."""
        self.cards = list(cards)
        self._write()
        return self

    def change(self, card, **changes):
        self.cards = [replace(c, **changes) if c.uuid == card.uuid else c for c in self.cards]
        self._write()

    def plant(self, card, **faults):
        """Gives the card these `Faults`, and no others."""
        self.change(card, faults=Faults(**faults))

    def xid(self, card, code):
        with (self.folder / f"{card.uuid}.xid").open("a") as events:
            events.write(f"{code}\n")

    def load(self, card, *, since_s=0):
        """Makes the card busy from some seconds ago, without a workload."""
        now = time.time()
        (self.folder / f"{card.uuid}.load").write_text(f"0 {now - since_s} {now + 3600}")

    def intrude(self, card, pid=0, mib=0, busy_pct=0):
        """Somebody else's use of the card. With no arguments, that ends."""
        self.host(card, Other(pid, mib, busy_pct))

    def host(self, card, *others):
        draft = self.folder / "other.draft"
        draft.write_text("".join(" ".join(map(str, astuple(one))) + "\n" for one in others))
        draft.replace(self.folder / f"{card.uuid}.other")

    def settings(self, card):
        """What has been set on it, as nvml.c lists it. None if nothing ever was."""
        path = self.folder / f"{card.uuid}.set"
        return list(map(int, path.read_text().split())) if path.exists() else None

    def script(self, step_s=None, speed=1):
        speeds = {card.uuid: speed * card.work.speed for card in self.cards}
        speeds |= {V100.uuid: speed, A100.uuid: 2.2 * speed, BLIND.uuid: 0.15 * speed}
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

    def pytorch_stack(self, **fields):
        """One whose Python also stands in for the hardware workloads."""
        python = self.folder / "pytorch" / "bin" / "python3"
        python.parent.mkdir(parents=True, exist_ok=True)
        command = (sys.executable, "-u", "-S", HERE / "probes.py", self.folder, self.library)
        python.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, command))} "$@"\n')
        python.chmod(0o755)
        own = {"name": "simulated-pytorch", "framework": "pytorch"}
        return self.stack(**own | fields, local_recipe={"prefix": str(python.parents[1])})

    def serving_script(self, speed=1, **behaviour):
        """`behaviour` is that of `model_server`, on a card with a speed of 1."""
        speeds = {card.uuid: speed * card.work.speed for card in self.cards}
        speeds |= {V100.uuid: speed, A100.uuid: 2.2 * speed, BLIND.uuid: 0.15 * speed}
        return (
            f"import sys\nsys.path.insert(0, {str(HERE)!r})\nimport served_model\n"
            f"served_model.serve({str(self.folder)!r}, {speeds!r}, {behaviour!r})\n"
        )

    def serving_stack(self, **fields):
        """One that passes for vLLM, and serves any model with `model_server`."""
        own = {"name": "simulated-server", "framework": "vllm", "script": self.serving_script()}
        return self.stack(**own | fields)

    def _write(self):
        draft = self.folder / "cards.draft"
        for index, card in enumerate(self.cards):
            draft.write_text(board_line(card, index))
            draft.replace(self.folder / f"{card.uuid}.board")
            draft.write_text(figures_of(card))
            draft.replace(self.folder / f"{card.uuid}.work")
        draft.write_text("".join(card.line() for card in self.cards))
        draft.replace(self.folder / "cards")
