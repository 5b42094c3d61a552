"""Hosts and their devices. Agents register both."""

from datetime import timedelta

from django.db import models
from django.utils import timezone

from benchmarks.scheduling.fleet import DeviceView

OFFLINE_AFTER = timedelta(seconds=30)


class Host(models.Model):
    installation = models.CharField(max_length=32, unique=True)
    name = models.CharField(max_length=255)
    machine = models.CharField("architecture", max_length=32)
    memory_bytes = models.BigIntegerField()
    engines = models.JSONField(default=list)
    gpu_problem = models.TextField("GPU problem", blank=True)
    # Empty after a clean stop.
    seen_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    @property
    def online(self) -> bool:
        return self.seen_at is not None and timezone.now() - self.seen_at < OFFLINE_AFTER

    @property
    def install_queue(self) -> str:
        return f"installs.{self.installation}"


class Device(models.Model):
    id = models.CharField(primary_key=True, max_length=100)
    host = models.ForeignKey(Host, models.PROTECT, related_name="devices")
    kind = models.CharField(max_length=3, choices=[("gpu", "GPU"), ("cpu", "CPU")])
    index = models.PositiveIntegerField()
    model = models.CharField(max_length=200)
    memory_bytes = models.BigIntegerField(null=True)
    capability = models.CharField("compute capability", max_length=8, blank=True)
    driver = models.CharField(max_length=80, blank=True)
    problem = models.TextField(blank=True)
    reading = models.JSONField(default=dict)
    enabled = models.BooleanField(default=True, help_text="A disabled device takes no new work.")

    class Meta:
        ordering = ["host__name", "host_id", "-kind", "index"]

    def __str__(self) -> str:
        return f"{self.model} ({self.place})"

    @property
    def place(self) -> str:
        return f"{self.host.name}, {f'GPU {self.index}' if self.kind == 'gpu' else 'CPU'}"

    @property
    def queue(self) -> str:
        return f"device.{self.id}"

    def view(self) -> DeviceView:
        return DeviceView(
            id=self.id,
            kind=self.kind,
            model=self.model,
            host_id=self.host_id,
            host=self.host.name,
            host_memory_bytes=self.host.memory_bytes,
            machine=self.host.machine,
            engines=tuple(self.host.engines),
            capability=self.capability,
            driver=self.driver,
            usable=self.host.online and not self.problem,
            enabled=self.enabled,
        )
