"""Acceptances of hosts, what they found of each card, and their weekly repeats."""

from datetime import datetime, time, timedelta

from django.db import models
from django.urls import reverse

from accounts.idempotency import CreatedOnce, one_row_for_each_key
from accounts.models import User
from benchmarks.acceptance.checks import RULES, title_of
from benchmarks.acceptance.evidence import Card, Level, Observation, Task
from benchmarks.acceptance.findings import Finding, Verdict
from benchmarks.acceptance.results import JudgedFigure
from benchmarks.models import clock
from benchmarks.models.due_times import WEEKDAYS, next_due
from benchmarks.models.hosts import Device, Host
from benchmarks.models.prepared import Prepared
from benchmarks.models.requests import Request
from benchmarks.models.transitions import Stateful
from benchmarks.models.typed_json import TypedJSONField
from benchmarks.states import State

LEVELS = {level.value: level.capitalize() for level in Level}


class AcceptanceTerms(models.Model):
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    level = models.CharField(max_length=10, choices=LEVELS, default=Level.QUICK.value)
    stack = models.CharField(max_length=200, blank=True, help_text="Blank: PyTorch's usual one.")
    engine = models.CharField(max_length=16, blank=True)

    class Meta:
        abstract = True


class AcceptanceQuerySet(models.QuerySet["Acceptance"]):
    def in_brief(self) -> "AcceptanceQuerySet":
        """The newest first, without their evidence."""
        return self.defer("cards", "tasks", "observations", "environment").order_by("-pk")


class Acceptance(AcceptanceTerms, Stateful, CreatedOnce):
    """It runs in rounds, each an ordinary request. It copies what it learns from their runs, so
    its report outlives them. `succeeded` means that it came to its end, whatever the verdict."""

    OPEN = (State.RUNNING,)
    MOVES = dict.fromkeys((State.SUCCEEDED, State.CANCELLED), OPEN)

    state = models.CharField(max_length=16, default=State.RUNNING)
    host = models.ForeignKey(Host, models.PROTECT, related_name="acceptances")
    host_name = models.CharField(max_length=255)
    cards = TypedJSONField(list[Card], omit_defaults=True)
    host_problem = models.TextField(blank=True, help_text="Such as a card that NVML cannot list.")
    notes = models.JSONField(default=list)

    rounds = models.PositiveSmallIntegerField(default=0)
    request = models.ForeignKey(Request, models.SET_NULL, null=True, related_name="+")
    tasks = TypedJSONField(list[Task], default=list, help_text="Those of the present round.")
    observations = TypedJSONField(list[Observation], omit_defaults=True, default=list)
    environment = models.JSONField(default=dict, help_text="The fingerprint of its first trial.")
    cancel_asked = models.BooleanField(default=False)

    verdict = models.CharField(max_length=12, blank=True)
    created_at = models.DateTimeField(default=clock.now)
    finished_at = models.DateTimeField(null=True)

    objects = AcceptanceQuerySet.as_manager()

    class Meta:
        constraints = [
            one_row_for_each_key("a_key_accepts_once"),
            models.UniqueConstraint(
                fields=["host"],
                condition=models.Q(state=State.RUNNING),
                name="one_open_acceptance_per_host",
            ),
        ]

    def __str__(self) -> str:
        return f"Acceptance {self.pk} of {self.host_name}"

    def get_absolute_url(self) -> str:
        return reverse("acceptance", args=[self.pk])

    @property
    def took(self) -> timedelta | None:
        return self.finished_at - self.created_at if self.finished_at else None


class CardVerdictQuerySet(models.QuerySet["CardVerdict"]):
    def standing(self) -> "CardVerdictQuerySet":
        """Each card's latest. Of an acceptance that was cancelled, only a failure counts."""
        counted = self.filter(
            models.Q(acceptance__state=State.SUCCEEDED) | models.Q(verdict=Verdict.FAIL)
        )
        latest = counted.order_by().values("device").annotate(last=models.Max("pk"))
        return self.filter(pk__in=latest.values("last")).defer("figures")


class CardVerdict(models.Model):
    acceptance = models.ForeignKey(Acceptance, models.CASCADE, related_name="verdicts")
    device = models.ForeignKey(Device, models.PROTECT, related_name="verdicts")
    verdict = models.CharField(max_length=12)
    findings = TypedJSONField(list[Finding], omit_defaults=True)
    figures = TypedJSONField(list[JudgedFigure], omit_defaults=True)

    objects = CardVerdictQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["acceptance", "device"], name="one_verdict_a_card")
        ]

    def __str__(self) -> str:
        return f"{self.device_id}: {self.verdict}"

    @property
    def adverse_findings(self) -> list[Finding]:
        return [one for one in self.findings if one.verdict is not Verdict.PASS]

    @property
    def main_figures(self) -> list[tuple[str, float, str]]:
        """The title, value and unit of its first GEMM and of its memory bandwidth."""
        first = {one.figure.check.metric: one.figure for one in reversed(self.figures)}
        return [
            (title_of(first[name].check), first[name].value, RULES[name].unit)
            for name in ("compute", "device_bandwidth")
            if name in first
        ]


class WeeklyAcceptance(AcceptanceTerms):
    host = models.OneToOneField(Host, models.CASCADE, related_name="weekly_acceptance")
    weekday = models.CharField(max_length=10, choices=WEEKDAYS, default="sunday")
    at = models.TimeField(default=time(2), help_text="In the owner's time zone.")
    due_at = models.DateTimeField()
    problem = models.TextField(blank=True, help_text="Why its last turn started nothing.")

    def __str__(self) -> str:
        return f"Every {WEEKDAYS[self.weekday]} at {self.at:%H:%M} ({self.owner.time_zone})"

    def next_turn(self, after: datetime) -> datetime:
        return next_due(after, self.at, self.owner.time_zone, self.weekday)


@Prepared
def _failed() -> models.QuerySet[CardVerdict, tuple[str, int]]:
    failed = CardVerdict.objects.standing().filter(verdict=Verdict.FAIL)
    return failed.values_list("device", "acceptance")


def failed_cards() -> dict[str, int]:
    """The acceptance, by card, of those whose standing verdict is a failure."""
    return dict(_failed.raw_rows())
