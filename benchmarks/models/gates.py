"""Gates and bisections of a project's commits. Their trials are those of ordinary requests."""

from typing import Self, TypeVar

from django.db import models
from django.urls import reverse

from accounts.idempotency import CreatedOnce, one_row_for_each_key
from accounts.models import User
from benchmarks.analysis.bisection import Finding, Outcome, Step, Task
from benchmarks.analysis.commit_comparisons import CommitInBrief, Compared
from benchmarks.analysis.sequential import StoppingRule
from benchmarks.metrics import Metric
from benchmarks.models import clock
from benchmarks.models.projects import Project
from benchmarks.models.requests import Request, request_ids_hidden_from
from benchmarks.models.transitions import Stateful
from benchmarks.models.typed_json import TypedJSONField
from benchmarks.states import State

_Row = TypeVar("_Row", bound=models.Model)


class CommitTestQuerySet(models.QuerySet[_Row]):
    def visible_to(self, user: User) -> Self:
        """Whoever may see its request may see it."""
        of_projects = self.filter(project__in=Project.objects.visible_to(user))
        return of_projects.exclude(request__in=request_ids_hidden_from(user))


class CommitTest(Stateful):
    """`succeeded` means that it came to its end, whatever it found."""

    OPEN = (State.RUNNING,)
    MOVES = dict.fromkeys((State.SUCCEEDED, State.CANCELLED), OPEN)

    state = models.CharField(max_length=16, default=State.RUNNING, db_index=True)
    owner = models.ForeignKey(User, models.PROTECT, related_name="+")
    project = models.ForeignKey(Project, models.CASCADE, related_name="%(class)ss")
    notes = models.JSONField(default=list)
    created_at = models.DateTimeField(default=clock.now)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        abstract = True


class GateQuerySet(CommitTestQuerySet["Gate"]):
    pass


class BisectionQuerySet(CommitTestQuerySet["Bisection"]):
    pass


class Gate(CommitTest, CreatedOnce):
    # It has none if a commit's manifest settled the matter.
    request = models.OneToOneField(Request, models.CASCADE, null=True, related_name="gate")
    base = TypedJSONField(CommitInBrief)
    head = TypedJSONField(CommitInBrief)
    verdict = models.CharField(max_length=12, blank=True)  # a `GateVerdict`
    compared = TypedJSONField(list[Compared], omit_defaults=True, default=list)

    objects = GateQuerySet.as_manager()

    class Meta:
        constraints = [one_row_for_each_key("a_key_gates_once")]

    def __str__(self) -> str:
        return f"Gate {self.pk} of {self.project}"

    def get_absolute_url(self) -> str:
        return reverse("gate", args=[self.pk])


class Bisection(CommitTest, CreatedOnce):
    """It copies what each step shows, so its page outlives the requests of those."""

    # That of its first step. The later ones take their team, privacy and queue from it.
    request = models.OneToOneField(Request, models.CASCADE, related_name="bisection")
    commits = TypedJSONField(list[CommitInBrief], help_text="From the good one to the bad one.")
    terms = TypedJSONField(StoppingRule)

    # What the first step found to have regressed.
    metric = TypedJSONField[Metric | None](Metric, null=True)
    fields = models.JSONField(default=dict, help_text="That configuration, on that card.")

    steps = TypedJSONField(list[Step], omit_defaults=True, default=list)
    task = TypedJSONField[Task | None](Task, null=True, help_text="Of the step that is under way.")
    step_request = models.ForeignKey(Request, models.SET_NULL, null=True, related_name="+")
    moves = models.PositiveIntegerField(default=0)  # so that two portals never both make one
    moved_at = models.DateTimeField(default=clock.now)
    due_at = models.DateTimeField(default=clock.now)
    refused = models.TextField(blank=True, help_text="Why its next step is not submitted yet.")
    cancel_asked = models.BooleanField(default=False)

    ends = TypedJSONField[Compared | None](Compared, omit_defaults=True, null=True)
    latest_pair = TypedJSONField[Compared | None](Compared, omit_defaults=True, null=True)
    finding = TypedJSONField[Finding | None](Finding, null=True)

    objects = BisectionQuerySet.as_manager()

    class Meta:
        constraints = [one_row_for_each_key("a_key_bisects_once")]

    def __str__(self) -> str:
        return f"Bisection {self.pk} of {self.project}"

    def get_absolute_url(self) -> str:
        return reverse("bisection", args=[self.pk])

    @property
    def last(self) -> int:
        """The position of the bad commit."""
        return len(self.commits) - 1

    @property
    def first_bad(self) -> CommitInBrief | None:
        if self.finding and self.finding.outcome is Outcome.FOUND:
            return self.commits[self.finding.first_known_bad]
        return None
