"""The checks that put each idle device to work, through each engine."""

import secrets
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from benchmarks.analysis import verdicts
from benchmarks.checkup.cards import Survey, label
from benchmarks.checkup.findings import FAULT, NOTE, OK, REPORT_IT, Finding
from benchmarks.checkup.health import under_load
from benchmarks.checkup.readings import Marks
from benchmarks.checkup.trials import Evidence, Stack, try_stack
from benchmarks.engines.base import Engine, EngineError, EngineSettings
from benchmarks.engines.installer import install
from benchmarks.engines.recipe import Recipe
from benchmarks.engines.registry import engine_named
from benchmarks.hardware import cpu, cuda, nvml, smi
from benchmarks.hardware.clock_locks import lock_on
from benchmarks.hardware.occupancy import other_use
from benchmarks.hardware.readings import DeviceFacts, DeviceLost, Reading
from benchmarks.reasons import Reason
from benchmarks.runner.doctor_lock import Reserved, reserved
from benchmarks.wording import figure

# A framework that the host already holds for that device and engine, if any.
StackFor = Callable[[DeviceFacts, str], Stack | None]

SETTLES_WITHIN_SECONDS = 3.0  # utilisation lags behind the last work
_RECHECK_SECONDS = 0.1
_PULL_SECONDS = 600.0
_LOAD = "The built-in load"
_TOLD_AS_NOTES = ("thermal", "hardware", "foreign_process", "host_bound", "not_finite")
# Elsewhere the advice is for a user, and says to ask an administrator.
_REMEDIES = {
    Reason.NO_GPU_RUNTIME: "Install the NVIDIA Container Toolkit, and restart Docker.",
    Reason.CPU_FALLBACK: "Install a CUDA build of it, with the libraries that it names.",
    Reason.UNSUPPORTED_GPU: "Install a build of it for a newer CUDA.",
    Reason.DRIVER_MISMATCH: "Upgrade the driver and reboot, or use a build for an older CUDA.",
    Reason.NO_FABRIC_MANAGER: "Start nvidia-fabricmanager, in the driver's own version.",
    Reason.CUDA_INIT: "Check that the engine gives a workload the card and the driver's libraries.",
    Reason.CUDNN_INIT: "Remove any other cuDNN from the host's library path.",
    Reason.DEVICE_LOST: "Reset the card, or reboot.",
}


class Checkup:
    """`home` is that of this host's worker, if it may have one."""

    def __init__(
        self,
        survey: Survey,
        engines: Sequence[str],
        stack_for: StackFor,
        home: Path | None = None,
        base_image: str = "",
    ) -> None:
        self._survey, self._engine_names, self._stack_for = survey, engines, stack_for
        self._home, self._base_image = home, base_image
        self._pythons: dict[Engine, str] = {}  # where each engine has one, for the built-in load
        self._a_card_is_in_use = False

    def examine(self) -> Iterator[Finding]:
        # A name and a cache of its own, so that it and a worker never clear up after each other.
        with tempfile.TemporaryDirectory(prefix="benchyard-checkup-") as cache:
            settings = EngineSettings(secrets.token_hex(8), Path(cache), self._base_image)
            yield from self._prepare_engines(settings)
            if self._survey.sound:
                yield _witness()
            for device in (*self._survey.sound, cpu.facts("cpu")):
                for finding in self._examine_if_free(device):
                    yield replace(finding, device=label(device))

    def _prepare_engines(self, settings: EngineSettings) -> Iterator[Finding]:
        for name in self._engine_names:
            location = sys.executable
            if name == "docker":
                image = Recipe("image", (self._base_image,))
                try:
                    ready = install(name, settings, image, "pull", lambda _: None, _PULL_SECONDS)
                except EngineError as error:
                    remedy = "Pull it by hand, or name another in BENCHYARD_BASE_IMAGE."
                    yield Finding(FAULT, "Base image", f"{self._base_image}: {error} {remedy}")
                    continue
                location = ready.installed.location
            self._pythons[engine_named(name, settings)] = location

    def _examine_if_free(self, device: DeviceFacts) -> Iterator[Finding]:
        try:
            with self._reserved(device):
                if device.kind == "gpu":
                    with nvml.session():
                        yield from self._examine_card(device)
                elif self._a_card_is_in_use:
                    yield _not_tried("that would disturb the work on this host's cards")
                else:
                    yield from self._try_engines(device, None)
        except Reserved:
            yield _not_tried("that would disturb a trial of this host's worker")
        except (DeviceLost, nvml.NvmlUnavailable) as error:
            yield Finding(FAULT, "NVML", f"{error}. {_REMEDIES[Reason.DEVICE_LOST]}")

    def _reserved(self, device: DeviceFacts) -> AbstractContextManager[None]:
        if self._home is None:
            return nullcontext()
        return reserved(self._home, device.id, whole_host=device.kind == "cpu", wait=False)

    def _examine_card(self, card: DeviceFacts) -> Iterator[Finding]:
        if why := _use_of(card):
            self._a_card_is_in_use = True
            yield _not_tried(why)
            return
        rest = nvml.GpuSensor(card.id).read()
        if lock := lock_on(card.id, core=True, memory=False):
            yield Finding(NOTE, "Clocks", f"{lock} A run that sets its clock would be refused.")
        try:
            cuda.start(card.id, with_context=True)
        except cuda.CudaUnavailable as error:
            yield Finding(FAULT, "CUDA", str(error))
            return
        yield from self._try_engines(card, rest)

    def _try_engines(self, device: DeviceFacts, rest: Reading | None) -> Iterator[Finding]:
        for engine, python in self._pythons.items():
            for finding in self._try_engine(device, engine, python, rest):
                yield replace(finding, engine=engine.name)

    def _try_engine(
        self, device: DeviceFacts, engine: Engine, python: str, rest: Reading | None
    ) -> Iterator[Finding]:
        """The load tries the device and the engine, so that a framework's fault is its own."""
        framework = None
        with suppress(EngineError):  # the load will meet this too, and explain it
            framework = self._stack_for(device, engine.name)
        for stack in filter(None, (Stack(_LOAD, "", python), framework)):
            if device.kind == "gpu" and (why := _use_of(device)):
                yield _not_tried(why)
                return
            evidence = try_stack(device, engine, stack)
            yield from _trial_findings(stack, evidence)
            for seen in evidence.outcome.health.values():
                yield from under_load(seen)
            if rest and evidence.outcome.measurement:
                labels = {card.id: label(card) for card in self._survey.cards}
                yield from Marks(device.id, evidence, rest).findings(labels)
                rest = None  # once for each engine
        if not framework:
            yield Finding(NOTE, "Framework", "None is installed for it yet, so none was tried.")


def _witness() -> Finding:
    try:
        return Finding(OK, "nvidia-smi", f"It reads {len(smi.read())} of this host's cards.")
    except smi.SmiUnavailable as error:
        return Finding(NOTE, "nvidia-smi", f"{error} Put it on PATH for a second opinion.")


def _use_of(card: DeviceFacts) -> str:
    sensor, give_up = nvml.GpuSensor(card.id), time.monotonic() + SETTLES_WITHIN_SECONDS
    while (why := other_use(sensor.read(), sensor.processes())) and time.monotonic() < give_up:
        time.sleep(_RECHECK_SECONDS)
    return why


def _not_tried(why: str) -> Finding:
    return Finding(NOTE, "Trial", f"Not tried, because {why}. Check again when it is idle.")


def _trial_findings(stack: Stack, evidence: Evidence) -> Iterator[Finding]:
    job, outcome = evidence.job, evidence.outcome
    if not (measured := outcome.measurement):
        reason = Reason(outcome.reason)
        said = (f"{stack.title} failed as {reason}.", outcome.detail)
        text = " ".join([*filter(None, said), _REMEDIES.get(reason, REPORT_IT)])
        yield Finding(FAULT, "Trial", text, excerpt=outcome.excerpt)
        return
    rate = figure(outcome.metrics["training_throughput"])
    text = f"{stack.title} ran at {rate} steps/s."
    if stack.framework:
        facts = (("framework_version", "version"), ("cuda", "CUDA"), ("cudnn", "cuDNN"))
        told = [f"{name} {value}" for key, name in facts if (value := outcome.environment.get(key))]
        work = ", ".join([job.workload.name, f"batch {job.batch_size}", *told])
        text = f"{stack.title} trained at {rate} images/s ({work})."
    yield Finding(OK, "Trial", text)
    for doubt in verdicts.doubts(measured, outcome.environment):
        if doubt.reason in _TOLD_AS_NOTES and (stack.framework or doubt.reason != "host_bound"):
            yield Finding(NOTE, "Trial", doubt.text)
