"""Queues, and what the scheduler has learnt from past trials."""

import statistics
from collections.abc import Iterable
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models.functions import Coalesce

from accounts.models import User
from benchmarks.models.hosts import Device
from benchmarks.models.pools import Pool
from benchmarks.models.teams import Team
from benchmarks.scheduling.policies import POLICIES
from benchmarks.scheduling.snapshot import Past, QueueView
from benchmarks.spec.terms import DEFAULT_QUEUE

_TRIALS_REMEMBERED = 5
_SHIPPED = (
    ("fast", "round_robin", timedelta(minutes=30), timedelta(hours=1)),
    (DEFAULT_QUEUE, "fair", timedelta(hours=6), timedelta(days=7)),
    ("batch", "first_come", timedelta(hours=24), None),
)


class Queue(models.Model):
    name = models.CharField(
        max_length=40,
        unique=True,
        validators=[RegexValidator(r"^[a-z0-9][a-z0-9_-]*\Z", "Use a-z, 0-9, '_' and '-'.")],
    )
    policy = models.CharField(
        max_length=20, choices=[(name, policy.title) for name, policy in POLICIES.items()]
    )
    max_wall_time = models.DurationField("longest wall time", null=True, blank=True)
    default_wall_time = models.DurationField()
    max_memory_bytes = models.BigIntegerField("most host memory", null=True, blank=True)
    default_memory_bytes = models.BigIntegerField("default host memory", null=True, blank=True)
    devices = models.ManyToManyField(
        Device, blank=True, related_name="queues", help_text="With none chosen, it may use all."
    )
    pool = models.ForeignKey(
        Pool,
        models.PROTECT,
        null=True,
        blank=True,
        related_name="queues",
        help_text="Where its requests go unless they choose. Blank is the portal's own workers.",
    )
    share_pct = models.PositiveSmallIntegerField(
        "share (%)",
        default=100,
        validators=[MinValueValidator(1), MaxValueValidator(100)],
        help_text="Of the lab's GPUs, or CPUs, that it may hold at once; always at least one.",
    )
    accepting = models.BooleanField(default=True, help_text="If not, its waiting runs still run.")

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        for field in ("wall_time", "memory_bytes"):
            usual, most = getattr(self, f"default_{field}"), getattr(self, f"max_{field}")
            if usual and most and usual > most:
                raise ValidationError({f"default_{field}": "This is above the queue's own limit."})

    def view(self, device_ids: Iterable[str] | None = None) -> QueueView:
        if device_ids is None:
            device_ids = (device.pk for device in self.devices.all())
        return QueueView(
            name=self.name,
            policy=self.policy,
            default_wall_s=self.default_wall_time.total_seconds(),
            max_wall_s=self.max_wall_time.total_seconds() if self.max_wall_time else None,
            default_memory_bytes=self.default_memory_bytes,
            max_memory_bytes=self.max_memory_bytes,
            devices=frozenset(device_ids),
            share=self.share_pct / 100,
        )


def add_shipped_queues() -> None:
    """Only into an empty table, so that one which an administrator removed stays away."""
    if not Queue.objects.exists():
        Queue.objects.bulk_create(
            [
                Queue(name=name, policy=policy, default_wall_time=usual, max_wall_time=most)
                for name, policy, usual, most in _SHIPPED
            ],
            ignore_conflicts=True,
        )


class WorkHistory(models.Model):
    """The latest successful trials of one kind of work on one device model."""

    work_key = models.CharField(max_length=32)
    purpose = models.CharField(max_length=16)
    model = models.CharField(max_length=200)
    private_to = models.ForeignKey(
        User,
        models.CASCADE,
        null=True,
        related_name="+",
        help_text="Whose private trials these are. Blank for the public ones.",
    )
    private_to_team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="+")
    trials = models.JSONField(default=list, help_text="Seconds, peak memory bytes and joules.")

    class Meta:
        verbose_name_plural = "work histories"
        constraints = [
            models.UniqueConstraint(
                *("work_key", "purpose", "model"),
                Coalesce("private_to", 0),
                Coalesce("private_to_team", 0),
                name="learnt_once",
            )
        ]

    def __str__(self) -> str:
        return f"{self.purpose} {self.work_key[:8]} on {self.model}"

    def remember(
        self, seconds: float, peak_memory_bytes: int | None, energy_j: float | None
    ) -> None:
        latest = [max(round(seconds, 3), 0.001), peak_memory_bytes, energy_j]
        self.trials = [*self.trials, latest][-_TRIALS_REMEMBERED:]

    def view(self) -> Past:
        seconds, peaks, joules = (
            [one for one in column if one] for column in zip(*self.trials, strict=True)
        )
        energy_j = statistics.median(joules) if joules else None
        return Past(statistics.median(seconds), max(seconds), max(peaks, default=None), energy_j)
