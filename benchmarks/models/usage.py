"""The lab's accounts."""

from django.db import models

from accounts.models import User
from benchmarks.models.hosts import Device
from benchmarks.models.money import DIGITS, PLACES
from benchmarks.models.teams import Team
from benchmarks.states import State

TRIAL_FAILED = models.Q(state=State.FAILED) | models.Q(state=State.LOST)
TRIAL_DID_NOT_SUCCEED = models.Q(ran_here=True, position=0) & ~models.Q(state=State.SUCCEEDED)


class Usage(models.Model):
    """One device's part in one ended trial. It outlives the trial, its request and its user."""

    trial_id = models.BigIntegerField(db_index=True)  # no foreign key, for that reason
    run = models.ForeignKey("Run", models.SET_NULL, null=True, related_name="+", db_index=False)
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+")
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+", db_index=False)
    device = models.ForeignKey(Device, models.PROTECT, related_name="+")
    ran_here = models.BooleanField(help_text="If not, the trial only kept this device from others.")
    position = models.PositiveSmallIntegerField(
        default=0, help_text="Among the devices that the trial ran on. Count trials by the first."
    )
    state = models.CharField(max_length=16)
    reason = models.CharField(max_length=32, blank=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField()
    used_s = models.FloatField()
    # These two are only in the rows of the devices that it ran on.
    cost = models.DecimalField(max_digits=DIGITS, decimal_places=PLACES, default=0)
    energy_j = models.FloatField(null=True)

    class Meta:
        verbose_name_plural = "usage"
        indexes = [
            models.Index(fields=["finished_at"], name="usage_by_end"),
            models.Index(fields=["run", "finished_at", "ran_here"], name="usage_by_run"),
            models.Index(
                fields=["finished_at", "reason", "ran_here", "position"],
                condition=TRIAL_FAILED,
                name="failed_usage",
            ),
            models.Index(
                fields=["state", "reason"], condition=TRIAL_DID_NOT_SUCCEED, name="usage_by_ending"
            ),
            models.Index(
                fields=["team", "finished_at"],
                condition=models.Q(team__isnull=False),
                name="usage_by_team",
            ),
        ]

    def __str__(self) -> str:
        return f"Trial {self.trial_id} on {self.device_id}"
