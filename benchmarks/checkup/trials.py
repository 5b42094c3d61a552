"""One short trial through the product's own runner, with nvidia-smi looking on."""

import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.engines.base import Engine
from benchmarks.hardware import host, smi
from benchmarks.hardware.readings import READING_FIELDS, DeviceFacts, Reading
from benchmarks.runner.plan import Outcome, Plan
from benchmarks.runner.spool import SAMPLES, Spool
from benchmarks.runner.trial import run_trial
from benchmarks.workloads.job import Job
from benchmarks.workloads.registry import BUILT_IN
from benchmarks.workloads.script_stage import script_text

TIMED_SECONDS = {"gpu": 6.0, "cpu": 3.0}
_WALL_SECONDS = 600
_SMI_EVERY_SECONDS = 0.3
_ROOMY_CARD_BYTES = 12 * 2**30

Series = list[tuple[float, Reading]]  # by seconds since the trial's start


@dataclass(frozen=True)
class Stack:
    """What a trial runs in. Without a framework it is any Python, and runs the built-in load."""

    title: str
    framework: str
    location: str
    source: str = ""
    script: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Evidence:
    job: Job
    outcome: Outcome
    own: Series
    witnessed: Mapping[str, Series]  # nvidia-smi's readings of every card, by UUID


def try_stack(device: DeviceFacts, engine: Engine, stack: Stack) -> Evidence:
    job = _job(device, stack)
    memory_bytes = host.total_and_used_bytes()[0]
    place = ((device.id,), stack.location)
    plan = Plan(job, "checkup", *place, _WALL_SECONDS, memory_bytes, environment=stack.environment)
    with tempfile.TemporaryDirectory(prefix="benchyard-checkup-") as folder:
        spool = Spool(Path(folder))
        with ExitStack() as beside:
            witnessed = beside.enter_context(_witness()) if device.kind == "gpu" else {}
            outcome = run_trial(plan, engine, spool)
        own = [
            (sample["time"], Reading(**{name: sample[name] for name in READING_FIELDS}))
            for sample, _ in spool.records(SAMPLES)
        ]
    return Evidence(job, outcome, own, dict(witnessed))


def _job(device: DeviceFacts, stack: Stack) -> Job:
    kind, seconds = device.kind, TIMED_SECONDS[device.kind]
    if not stack.framework:
        load = script_text("steady_load.py")
        return Job("other", BUILT_IN["lenet"], 1, kind, warmup=3, auto_s=seconds, script=load)
    topology, batch_size = "lenet", 64
    if kind == "gpu":
        topology = "resnet_50"
        batch_size = 64 if (device.memory_bytes or 0) >= _ROOMY_CARD_BYTES else 8
    return Job(
        *(stack.framework, BUILT_IN[topology], batch_size, kind),
        auto_s=seconds,
        source=stack.source,
        script=stack.script,
    )


@contextmanager
def _witness() -> Iterator[dict[str, Series]]:
    """Its first reading is from before the trial."""
    seen: dict[str, Series] = defaultdict(list)
    done = threading.Event()
    with suppress(smi.SmiUnavailable):
        for uuid, reading in smi.read().items():
            seen[uuid].append((0.0, reading))
    began = time.monotonic()

    def watch() -> None:
        with suppress(smi.SmiUnavailable):
            while not done.wait(_SMI_EVERY_SECONDS):
                asked = time.monotonic()
                for uuid, reading in smi.read().items():
                    seen[uuid].append(((asked + time.monotonic()) / 2 - began, reading))

    thread = threading.Thread(target=watch, name="nvidia-smi", daemon=True)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()
