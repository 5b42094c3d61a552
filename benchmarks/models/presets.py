"""Saved requests, which may repeat by themselves."""

import calendar
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

from cronsim import CronSim
from django.db import models
from django.urls import reverse

from accounts.idempotency import CreatedOnce, one_row_for_each_key
from accounts.models import User
from benchmarks.models import clock


class Repeat(models.TextChoices):
    NEVER = "never", "Never"
    NIGHTLY = "nightly", "Every night"
    WEEKLY = "weekly", "Every week"


WEEKDAYS = {day.lower(): day for day in calendar.day_name}


class Preset(CreatedOnce):
    owner = models.ForeignKey(User, models.CASCADE, related_name="presets")
    name = models.CharField(max_length=200)
    fields = models.JSONField(help_text="Request fields, without a deadline.")
    repeat = models.CharField(max_length=10, choices=Repeat, default=Repeat.NEVER)
    weekday = models.CharField(max_length=10, choices=WEEKDAYS, default="sunday")
    at = models.TimeField(default=time(2), help_text="In the owner's time zone.")
    due_at = models.DateTimeField(null=True, db_index=True)
    problem = models.TextField(blank=True, help_text="Why its last turn submitted nothing.")

    class Meta:
        ordering = ["name", "pk"]
        constraints = [
            models.UniqueConstraint(
                "owner", models.functions.Lower("name"), name="presets_differ_by_name"
            ),
            one_row_for_each_key("a_key_saves_one_preset"),
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("preset", args=[self.pk])

    @property
    def schedule(self) -> str:
        day = WEEKDAYS[self.weekday] if self.repeat == Repeat.WEEKLY else "night"
        return "" if self.repeat == Repeat.NEVER else f"Every {day} at {self.at:%H:%M}"

    def reschedule(self) -> None:
        """For its owner's present time zone. A turn that is already due is still taken."""
        now = clock.now()
        Preset.objects.filter(pk=self.pk, due_at__gt=now).update(due_at=self.next_turn(now))

    def next_turn(self, after: datetime) -> datetime | None:
        """A time that a clock change skips comes an hour later; one that it repeats comes once."""
        if self.repeat == Repeat.NEVER:
            return None
        zone, day = (
            ZoneInfo(self.owner.time_zone),
            self.weekday[:3] if self.repeat == Repeat.WEEKLY else "*",
        )
        # On the bare wall clock, because cron itself would take a skipped turn as the clock jumps.
        wall_clock = after.astimezone(zone).replace(tzinfo=None)
        turns = CronSim(f"{self.at.minute} {self.at.hour} * * {day}", wall_clock)
        moments = (turn.replace(tzinfo=zone, fold=0).astimezone(UTC) for turn in turns)
        return next(moment for moment in moments if moment > after)
