"""Hosts and their devices. Agents register both."""

import math
from dataclasses import asdict
from datetime import datetime

from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models.functions import Now
from django.urls import reverse
from pydantic import TypeAdapter

from accounts.models import User
from benchmarks.hardware.health import Health
from benchmarks.hardware.links import Links
from benchmarks.hardware.readings import DeviceFacts
from benchmarks.hardware.settings import Ranges
from benchmarks.models import clock
from benchmarks.models.money import price_field
from benchmarks.models.pools import Pool
from benchmarks.models.typed_json import TypedJSONField
from benchmarks.scheduling.fleet import DeviceView
from benchmarks.states import Availability

COOL_WITHIN_C = 5
_NO_RANGES, _RANGES = Ranges(), TypeAdapter(Ranges)
_SUSPECT = "its last runs failed, so it rests while another card tries the same work"


def is_online(seen_at: datetime | None, now: datetime) -> bool:
    return seen_at is not None and now - seen_at < settings.BENCHYARD_OFFLINE_AFTER


def queue_of_device(device_id: str) -> str:
    return f"device.{device_id}"


class Steered(models.Model):
    """What administrators decide about a host or a device."""

    enabled = models.BooleanField(default=True, help_text="If not, requests for it are refused.")
    draining = models.BooleanField(default=False, help_text="It takes no new work, which waits.")
    reserved_for = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+")
    removed = models.BooleanField(default=False, help_text="It is kept only for its results.")

    class Meta:
        abstract = True


class Host(Steered):
    installation = models.CharField(max_length=300, unique=True)
    name = models.CharField(max_length=255)
    machine = models.CharField("architecture", max_length=32)
    memory_bytes = models.BigIntegerField()
    engines = models.JSONField(default=list)
    allows_settings = models.BooleanField(
        "may change power limits and clocks",
        default=False,
        help_text="For the runs that ask for it. Its worker must run as root.",
    )
    gpu_problem = models.TextField("GPU problem", blank=True)
    drained = models.BooleanField(default=False, help_text="Its agent has let go of NVML.")
    stopping = models.BooleanField(default=False, help_text="Its agent ends with its last trial.")
    under_acceptance = models.BooleanField(default=False, help_text="It takes no other work.")
    problem = models.TextField(blank=True, help_text="What keeps all its devices from work.")
    told_of = models.TextField(blank=True, help_text="The trouble that administrators know of.")
    pool = models.ForeignKey(Pool, models.PROTECT, null=True, related_name="hosts")
    is_node = models.BooleanField(default=False, help_text="Of its pool. Slurm places work there.")
    # Empty after a clean stop.
    seen_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["name", "pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("host", args=[self.pk])

    @property
    def online(self) -> bool:
        return is_online(self.seen_at, clock.now())

    @property
    def state(self) -> Availability:
        states = {
            Availability.OFFLINE: not self.online,
            Availability.FAULTY: self.problem,
            Availability.DRAINED: self.drained,
            Availability.DRAINING: self.draining or self.stopping,
            Availability.DISABLED: not self.enabled,
        }
        return next((state for state, holds in states.items() if holds), Availability.ONLINE)

    @property
    def install_queue(self) -> str:
        return f"installs.{self.installation}"


class Device(Steered):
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
    ranges = models.JSONField(default=dict, help_text="Of its power limit and clocks.")
    links = TypedJSONField(Links, omit_defaults=True, default=dict)
    health = TypedJSONField[Health | None](
        Health, omit_defaults=True, null=True, help_text="As it was last read."
    )

    # Its utilisation is of the time between these two.
    added_at = models.DateTimeField(db_default=Now(), help_text="When it joined the lab.")
    removed_at = models.DateTimeField(null=True, help_text="When it was last removed.")

    price = price_field()
    purchase_price = models.DecimalField(
        max_digits=12,
        decimal_places=2,
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text="What it cost to buy, for the leaderboard.",
    )
    idle_memory_mib = models.PositiveIntegerField(
        "idle up to (MiB)", default=512, help_text="Memory in use, less what the driver reserves."
    )
    idle_utilization_pct = models.PositiveSmallIntegerField(
        "idle up to (% busy)", default=10, validators=[MaxValueValidator(100)]
    )
    cool_down = models.DurationField(null=True, blank=True)

    failures = models.PositiveIntegerField(
        default=0, help_text="In a row, and not the user's fault."
    )
    suspect = models.BooleanField(default=False, help_text="Another card is trying the same work.")
    quarantine = models.TextField(blank=True, help_text="Why. Re-enabling the card ends it.")

    blocked = models.CharField(max_length=200, blank=True)
    blocked_at = models.DateTimeField(null=True)
    administrators_told = models.BooleanField(default=False)
    idle_temperature_c = models.FloatField("idle temperature (°C)", null=True)
    released_at = models.DateTimeField(null=True, help_text="When a trial last let go of it.")
    used_s = models.FloatField("seconds used", default=0)
    queue_served_at = models.JSONField(
        default=dict, help_text="When each queue last started a trial on it."
    )

    class Meta:
        ordering = ["host__name", "host_id", "-kind", "index"]

    def __str__(self) -> str:
        return f"{self.model} ({self.place})"

    def get_absolute_url(self) -> str:
        return reverse("device", args=[self.pk])

    @staticmethod
    def columns_of(facts: DeviceFacts) -> dict[str, object]:
        """What its host has found out about it. Health that could not be read stays as it was."""
        columns = {**asdict(facts), "links": facts.links, "health": facts.health}
        if facts.health is None:
            del columns["health"]
        return columns

    @property
    def place(self) -> str:
        if self.is_slot:
            return f"{self.host.name}, job {self.index + 1}"
        return f"{self.host.name}, {f'GPU {self.index}' if self.kind == 'gpu' else 'CPU'}"

    @property
    def is_slot(self) -> bool:
        return self.host.pool_id is not None and not self.host.is_node

    @property
    def takes_settings(self) -> bool:
        return self.kind == "gpu" and self.host.allows_settings and not self.host.pool_id

    @property
    def hindrance(self) -> str:
        return self.blocked or (_SUSPECT if self.suspect else "")

    @property
    def cooling(self) -> str:
        if not (self.cool_down and self.released_at and self.idle_temperature_c is not None):
            return ""
        cool_c = math.floor(self.idle_temperature_c) + COOL_WITHIN_C
        read_since = self.host.seen_at is not None and self.host.seen_at > self.released_at
        is_cool = read_since and (self.reading.get("temperature_c") or 0) <= cool_c
        waited_enough = clock.now() >= self.released_at + self.cool_down
        return "" if is_cool or waited_enough else f"it is cooling down to {cool_c} °C"

    def view(self, host_online: bool | None = None) -> DeviceView:
        """`host_online` is for a caller that has already looked at the clock."""
        host = self.host
        # Only its acceptance can run on such a host, and that tests the cards that are set aside.
        in_testing = host.under_acceptance
        quarantined = bool(self.quarantine) and not in_testing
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
            memory_bytes=self.memory_bytes,
            usable=(host.online if host_online is None else host_online)
            and not (host.stopping or host.problem or self.problem or quarantined),
            host_problem=host.problem,
            quarantined=quarantined,
            under_acceptance=in_testing,
            pool=host.pool.name if host.pool else "",
            node_gpus=host.pool.node_gpus if host.pool else 0,
            enabled=self.enabled and self.host.enabled,
            index=self.index,
            price=float(self.price),
            drained=(self.draining and not in_testing) or host.draining or host.drained,
            reserved_for=None if in_testing else self.reserved_for_id or host.reserved_for_id,
            blocked=self.hindrance,
            cooling=self.cooling,
            used_s=self.used_s,
            allows_settings=self.takes_settings,
            ranges=_RANGES.validate_python(self.ranges) if self.takes_settings else _NO_RANGES,
            links=self.links,
            queue_served_at=self.queue_served_at,
        )
