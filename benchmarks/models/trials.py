"""Trials, and their hold on devices."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypeVar

from django.db import models

from benchmarks.analysis.measurements import Measurement
from benchmarks.analysis.verdicts import Doubt, Neighbour, named
from benchmarks.models import clock
from benchmarks.models.host_jobs import HostJob
from benchmarks.models.hosts import Device
from benchmarks.models.installs import Install
from benchmarks.models.metrics import TrialMetric
from benchmarks.models.money import DIGITS, PLACES
from benchmarks.models.transitions import Explained
from benchmarks.models.typed_json import TypedJSONField
from benchmarks.states import Purpose, State
from benchmarks.workloads.events import LayerTime

_Row = TypeVar("_Row", bound=models.Model)


def _place_field(model: type[_Row]) -> "models.ForeignKey[_Row, _Row]":
    """Empty only for an imported trial, which no code that runs trials ever meets."""
    return models.ForeignKey(model, models.PROTECT, null=True, related_name="trials")  # type: ignore[return-value]


class Trial(HostJob, Explained):
    KIND = "trial"
    OPEN = (State.ASSIGNED, State.RUNNING)
    MOVES = {
        State.RUNNING: (State.ASSIGNED,),
        State.SUCCEEDED: (State.RUNNING,),
        State.FAILED: OPEN,
        State.CANCELLED: OPEN,
        State.LOST: OPEN,
    }

    state = models.CharField(max_length=16, default=State.ASSIGNED, db_index=True)
    run = models.ForeignKey("Run", models.CASCADE, related_name="trials")
    number = models.PositiveIntegerField()
    purpose = models.CharField(max_length=16)  # a `Purpose`
    device = _place_field(Device)  # the first of its allocation, whose worker runs it
    further_devices = models.JSONField(
        null=True, help_text="The ids of any other cards that it runs on."
    )
    faulty_devices = models.JSONField(
        null=True, help_text="The ids of the cards that caused its failure, where that is known."
    )
    install = _place_field(Install)
    batch_size = models.PositiveIntegerField(null=True)  # none for a search
    wall_time = models.DurationField()
    wall_time_from = models.CharField(max_length=10)  # as in `Limits`
    memory_bytes = models.BigIntegerField()
    memory_from = models.CharField(max_length=10)
    exclusive = models.BooleanField(default=False, help_text="No install starts beside it.")
    expected_s = models.FloatField(null=True)
    price = models.DecimalField(
        "price an hour", max_digits=DIGITS, decimal_places=PLACES, default=0
    )
    reserved = models.DecimalField(max_digits=DIGITS, decimal_places=PLACES, null=True)
    cancel_asked = models.BooleanField(default=False)
    slurm_job = models.CharField(max_length=20, blank=True)
    in_slurm = models.BooleanField(default=False, help_text="Until its job is known to be gone.")
    assigned_at = models.DateTimeField(default=clock.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    used_s = models.FloatField(null=True)
    energy_j = models.FloatField(null=True, help_text="From its start to its end.")
    cpu_s = models.FloatField(null=True)
    peak_memory_bytes = models.BigIntegerField(null=True)
    cost = models.DecimalField(max_digits=DIGITS, decimal_places=PLACES, null=True)

    progress = models.JSONField(default=dict)
    measurement = TypedJSONField[Measurement | None](Measurement, null=True)
    environment = models.JSONField(default=dict)
    layers = models.JSONField(default=list)
    notes = models.JSONField(default=list)
    doubts = TypedJSONField(list[Doubt], default=list)
    neighbours = TypedJSONField(
        list[Neighbour], default=list, help_text="Other trials and installs on its host."
    )
    set_aside = models.CharField(max_length=200, blank=True, help_text="Why it does not count.")
    log_digest = models.CharField(max_length=64, blank=True, help_text="Of an imported log.")
    log_thinned = models.BooleanField(null=True)  # empty until retention has looked at it
    telemetry_thinned = models.BooleanField(null=True)

    class Meta:
        ordering = ["run_id", "number"]
        indexes = [
            models.Index(fields=["finished_at"], name="trials_by_end"),
            models.Index(fields=["id"], condition=models.Q(in_slurm=True), name="trials_in_slurm"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["run", "number"], name="trials_are_numbered"),
            models.UniqueConstraint(
                fields=["run"],
                condition=models.Q(state__in=[State.ASSIGNED, State.RUNNING]),
                name="one_open_trial_per_run",
            ),
            models.CheckConstraint(
                condition=models.Q(purpose=Purpose.IMPORTED)
                | models.Q(device__isnull=False, install__isnull=False),
                name="a_trial_has_a_place",
            ),
        ]

    def __str__(self) -> str:
        return f"Trial {self.number} of run {self.run_id}"

    @cached_property
    def metrics(self) -> Mapping[str, float]:
        """For many trials, `with_trials` fills this in one query."""
        return TrialMetric.read([self.pk])[self.pk]

    def keep_metrics(self, values: Mapping[str, float]) -> None:
        TrialMetric.objects.bulk_create(
            TrialMetric(trial=self, name=name, value=value) for name, value in values.items()
        )

    @property
    def device_ids(self) -> tuple[str, ...]:
        """Those that it runs on. A lease on any other device only keeps that one idle."""
        return (self.device_id, *(self.further_devices or ())) if self.device_id else ()

    @property
    def cards_read(self) -> list[str]:
        """Its `device_ids`, with the card that a pool gave it in place of the pool's slot."""
        return [self.environment.get("device_id", self.device_id), *self.device_ids[1:]]

    @property
    def counts(self) -> bool:
        """Whether it counts towards its run's result."""
        return bool(self.measurement) and not self.set_aside

    @property
    def beside(self) -> str:
        return named(one.name for one in self.neighbours)

    @property
    def paid_s(self) -> float | None:
        """How long its part of the budget lasts."""
        return (
            None
            if self.reserved is None or not self.price
            else float(3600 * self.reserved / self.price)
        )

    @property
    def cores_used(self) -> float | None:
        return self.cpu_s / self.used_s if self.cpu_s is not None and self.used_s else None

    @property
    def phases(self) -> list[dict[str, str | float | None]]:
        return list(self.progress.get("phases", []))

    @property
    def slowest_first(self) -> list[LayerTime]:
        return sorted(self.layers, key=lambda layer: -layer["step_s"])


class Lease(models.Model):
    trial = models.ForeignKey(Trial, models.CASCADE, related_name="leases")
    device = models.ForeignKey(Device, models.PROTECT, related_name="leases")
    taken_at = models.DateTimeField(default=clock.now)
    released_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["device"],
                condition=models.Q(released_at=None),
                name="one_open_lease_per_device",
            )
        ]

    def __str__(self) -> str:
        return f"Trial {self.trial_id} on {self.device_id}"
