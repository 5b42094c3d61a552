"""Requests, and the runs that they expand into."""

import hashlib
import json
from typing import TYPE_CHECKING, Any

from django.db import models
from django.urls import reverse
from django.utils import timezone

from accounts.models import User
from benchmarks.models.catalogue import Install, Stack
from benchmarks.models.hosts import Device
from benchmarks.models.states import Explained, Stateful
from benchmarks.workloads.frameworks import FRAMEWORKS
from benchmarks.workloads.topologies import TOPOLOGIES

if TYPE_CHECKING:
    from benchmarks.models.trials import Trial

FINAL = ("succeeded", "failed", "cancelled")
UNIT = "images/s"


class RequestQuerySet(models.QuerySet["Request"]):
    def visible_to(self, user: User) -> "RequestQuerySet":
        if user.is_superuser:
            return self
        return self.filter(models.Q(private=False) | models.Q(owner=user))


class Request(Stateful):
    OPEN = ("queued", "running")
    MOVES = {"running": ("queued",), **dict.fromkeys(FINAL, OPEN)}

    state = models.CharField(max_length=16, default="queued")
    owner = models.ForeignKey(User, models.PROTECT, related_name="requests")
    name = models.CharField(max_length=200)
    private = models.BooleanField(default=False)
    asked = models.JSONField(help_text="The request fields as they were submitted.")
    notes = models.JSONField(default=list)
    chosen_model = models.CharField(max_length=200, blank=True, help_text='What "any" became.')
    cancel_asked = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=timezone.now)
    finished_at = models.DateTimeField(null=True)
    mail_owed = models.BooleanField(default=False)

    objects = RequestQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=models.Q(mail_owed=True), name="owed_a_mail")
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("request", args=[self.pk])

    def may_be_cancelled_by(self, user: User) -> bool:
        return user.is_superuser or user.pk == self.owner_id

    def settle(self) -> None:
        """Ends the request if its last run has ended. Call it under the scheduling lock."""
        states = set(self.runs.order_by().values_list("state", flat=True).distinct())
        if not states <= set(FINAL):
            return
        self.refresh_from_db(fields=["cancel_asked"])
        state = "failed" if "failed" in states else "succeeded"
        if self.cancel_asked or states == {"cancelled"}:
            state = "cancelled"
        self.move(state, finished_at=timezone.now(), mail_owed=True)


class RunQuerySet(models.QuerySet["Run"]):
    def visible_to(self, user: User) -> "RunQuerySet":
        if user.is_superuser:
            return self
        return self.filter(models.Q(request__private=False) | models.Q(request__owner=user))

    def for_display(self) -> "RunQuerySet":
        return self.select_related("request__owner", "stack", "device__host").defer(
            "request__asked", "stack__script", "stack__docker_recipe", "stack__local_recipe"
        )


class Run(Stateful, Explained):
    WAITING = ("queued", "preparing")
    OPEN = (*WAITING, "running")
    MOVES = {
        "queued": OPEN,
        "preparing": WAITING,
        "running": WAITING,
        "succeeded": OPEN,  # a measured run still succeeds if its profile cannot be had
        "failed": OPEN,
        "cancelled": OPEN,
    }

    state = models.CharField(max_length=16, default="queued", db_index=True)
    request = models.ForeignKey(Request, models.CASCADE, related_name="runs")

    # As it was asked for. Empty iterations and warm-up mean "auto".
    asked = models.JSONField(help_text="Request fields that give this run alone.")
    demand = models.JSONField(help_text="The stacks and devices that will do.")
    framework = models.CharField(max_length=20)
    topology = models.CharField(max_length=60)
    batch_size = models.PositiveIntegerField()
    iterations = models.PositiveIntegerField(null=True)
    warmup = models.PositiveIntegerField(null=True)
    profiling = models.BooleanField(default=False)
    wall_time = models.DurationField(null=True)

    # As it was placed.
    waiting_for = models.CharField(max_length=200, blank=True)
    install = models.ForeignKey(Install, models.PROTECT, null=True, related_name="runs")
    stack = models.ForeignKey(Stack, models.PROTECT, null=True, related_name="runs")
    engine = models.CharField(max_length=16, blank=True)
    device = models.ForeignKey(Device, models.PROTECT, null=True, related_name="runs")
    configuration_key = models.CharField(max_length=32, blank=True, db_index=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    # The summary of its trials.
    parameters = models.BigIntegerField(null=True)
    forward_throughput = models.FloatField(null=True)
    training_throughput = models.FloatField(null=True)
    energy_j = models.FloatField(null=True)

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.CheckConstraint(
                condition=~models.Q(state="succeeded", training_throughput=None),
                name="success_has_a_result",
            ),
            models.CheckConstraint(
                condition=~models.Q(state__in=["failed", "cancelled"], reason=""),
                name="anything_else_has_a_reason",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.topology_title} on {self.framework_title}, batch {self.batch_size}"

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @property
    def topology_title(self) -> str:
        return TOPOLOGIES[self.topology].title

    @property
    def framework_title(self) -> str:
        return FRAMEWORKS[self.framework]

    @property
    def measured(self) -> bool:
        return self.training_throughput is not None

    @property
    def measured_trial(self) -> "Trial | None":
        return next((trial for trial in self.trials.all() if trial.measurement), None)

    def trial_numbered(self, number: int | None) -> "Trial | None":
        """The latest one, if no number is given."""
        return (self.trials.all() if number is None else self.trials.filter(number=number)).last()

    def key_on(self, device: Device) -> str:
        """Equal for runs that measure the same thing, whatever their stack, driver or engine."""
        parts = [self.framework, self.topology, self.batch_size, device.model]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]

    def fields_to_repeat(self) -> dict[str, Any]:
        """A run that was measured repeats on the same model, stack and engine."""
        fields = {**self.asked, "private": self.request.private}
        if self.measured and self.device and self.stack:
            fields.update(stack=self.stack.name, engine=self.engine)
            if fields["gpu_model"] == "any":
                fields["gpu_model"] = self.device.view().gpu_model
        return fields
