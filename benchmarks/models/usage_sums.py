"""Sums of past days and months, from which the dashboard adds up a long period quickly.

They only save work: whatever they do not cover is read from the ledger and the runs.
"""

from datetime import datetime, timedelta

from django.db import models

from accounts.models import User
from benchmarks.models import clock
from benchmarks.models.hosts import Device
from benchmarks.models.money import DIGITS, PLACES
from benchmarks.models.queues import Queue
from benchmarks.models.teams import Team

SUMMED_AFTER = timedelta(hours=1)  # from a span's end
UP_TO_DATE = models.Q(summed_version=models.F("version"))


class Span(models.Model):
    """A day or a month in UTC. Its sums hold only while `summed_version` is its `version`."""

    since = models.DateTimeField()
    until = models.DateTimeField()
    is_month = models.BooleanField()
    version = models.PositiveIntegerField(default=0)
    summed_version = models.PositiveIntegerField(null=True)
    earliest_start = models.DateTimeField(null=True, help_text="Of the trials that ended in it.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["is_month", "since"], name="summed_once")]

    def __str__(self) -> str:
        return f"{self.since:%Y-%m}" if self.is_month else f"{self.since:%Y-%m-%d}"

    @classmethod
    def outdate(cls, first: datetime | None, last: datetime | None = None) -> None:
        """Call it under the scheduling lock, with any change to a ledger entry that ended, or to
        the wait of a run that started, at `first` or between `first` and `last`."""
        if first and first < clock.now() - SUMMED_AFTER / 2:  # the half is for unequal clocks
            touched = cls.objects.filter(since__lte=last or first, until__gt=first)
            touched.update(version=models.F("version") + 1)


class UsageSum(models.Model):
    """The ledger's entries of one span that are alike in all columns but the figures."""

    span = models.ForeignKey(Span, models.CASCADE, related_name="usage_sums")
    user = models.ForeignKey(User, models.SET_NULL, null=True, related_name="+", db_index=False)
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+", db_index=False)
    device = models.ForeignKey(Device, models.PROTECT, related_name="+", db_index=False)
    ran_here = models.BooleanField()
    has_energy = models.BooleanField()

    trials = models.PositiveIntegerField()
    failed_trials = models.PositiveIntegerField()
    trials_led = models.PositiveIntegerField(help_text="With this as their first device.")
    used_s = models.FloatField()
    held_s = models.FloatField(help_text="Of the trials that started.")
    cost = models.DecimalField(max_digits=DIGITS, decimal_places=PLACES)
    energy_j = models.FloatField(null=True)

    def __str__(self) -> str:
        return f"Usage of {self.device_id} in span {self.span_id}"


class WaitList(models.Model):
    """The waits of one queue's runs that first started in a span. A median needs every one."""

    span = models.ForeignKey(Span, models.CASCADE, related_name="wait_lists")
    queue = models.ForeignKey(Queue, models.CASCADE, related_name="+", db_index=False)
    waits_s = models.BinaryField(help_text="Little-endian doubles.")

    def __str__(self) -> str:
        return f"Waits in queue {self.queue_id} in span {self.span_id}"
