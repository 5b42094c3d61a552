"""Each card's health, trial by trial."""

from django.db import models

from benchmarks.hardware.health import TrialHealth
from benchmarks.models.hosts import Device
from benchmarks.models.trials import Trial
from benchmarks.models.typed_json import TypedJSONField


class HealthRecord(models.Model):
    """One card in one ended trial. It is the card's history, so it outlives a deleted trial."""

    trial = models.ForeignKey(Trial, models.SET_NULL, null=True, related_name="health_records")
    # Copied, because finding a card's runs through its trials would read each of their wide rows.
    run_id = models.BigIntegerField(null=True)
    device = models.ForeignKey(
        Device, models.PROTECT, related_name="health_records", db_index=False
    )
    position = models.PositiveSmallIntegerField(help_text="Among the trial's cards: its rank.")
    # Copied, because a card can be moved and a host renamed.
    host_name = models.CharField(max_length=255)
    index = models.PositiveIntegerField(help_text="The card's number on that host.")
    read_at = models.DateTimeField()
    eventful = models.BooleanField(help_text="Its health has an incident.")
    health = TypedJSONField(TrialHealth, omit_defaults=True)

    class Meta:
        indexes = [
            models.Index(fields=["device", "id"], name="health_by_card"),
            models.Index(
                fields=["device", "position", "run_id"],
                condition=models.Q(position__gt=0),
                name="further_cards",
            ),
            models.Index(
                fields=["device", "id"], condition=models.Q(eventful=True), name="incidents_by_card"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.device_id} in trial {self.trial_id}"

    @property
    def place(self) -> str:
        return f"{self.host_name}, GPU {self.index}"
