"""Finding this host's devices, and keeping their rows and readings current."""

import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict

import psutil
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from benchmarks.engines.registry import available_engines
from benchmarks.hardware import cpu, nvml
from benchmarks.hardware.readings import DeviceFacts, DeviceLost, Sensor
from benchmarks.models import Device, Host


def report_engines(host: Host) -> None:
    host.engines = available_engines()
    host.save(update_fields=["engines"])


class Inventory:
    def __init__(self, gpus: list[DeviceFacts], gpu_problem: str) -> None:
        installation = settings.BENCHYARD_ENGINES.installation
        self.facts = [*gpus, cpu.facts(f"cpu-{installation}")]
        self._sensors: dict[str, Sensor] = {self.facts[-1].id: cpu.CpuSensor()}
        self.host = self._register(installation, gpu_problem)

    def report(self) -> None:
        """A heartbeat, with each device's reading."""
        states = {facts.id: self._state(facts) for facts in self.facts}
        with transaction.atomic():
            for device_id, state in states.items():
                self.host.devices.filter(pk=device_id).update(**state)
            self._update_host(seen_at=timezone.now())

    def sign_off(self) -> None:
        self._update_host(seen_at=None)

    def _register(self, installation: str, gpu_problem: str) -> Host:
        described = {
            "name": settings.BENCHYARD_HOST_NAME,
            "machine": platform.machine(),
            "memory_bytes": psutil.virtual_memory().total,
            "engines": available_engines(),
            "gpu_problem": gpu_problem,
        }
        with transaction.atomic():
            host, _ = Host.objects.update_or_create(installation=installation, defaults=described)
            host.devices.update(problem="Not found when its host last started.", reading={})
            for facts in self.facts:
                Device.objects.update_or_create(
                    pk=facts.id, defaults={**asdict(facts), "host": host}
                )
        return host

    def _state(self, facts: DeviceFacts) -> dict[str, object]:
        try:
            if facts.id not in self._sensors:
                self._sensors[facts.id] = nvml.GpuSensor(facts.id)
            return {"reading": asdict(self._sensors[facts.id].read()), "problem": facts.problem}
        except DeviceLost as error:
            return {"reading": {}, "problem": f"{error}."}

    def _update_host(self, **changes: object) -> None:
        Host.objects.filter(pk=self.host.pk).update(**changes)


@contextmanager
def open_inventory() -> Iterator[Inventory]:
    gpus: list[DeviceFacts] = []
    problems: list[str] = []
    with ExitStack() as stack:
        try:
            with suppress(nvml.NoDriver):
                stack.enter_context(nvml.session())
                gpus, problems = nvml.discover()
        except nvml.NvmlUnavailable as error:
            problems = [str(error)]
        yield Inventory(gpus, " ".join(problems))
