"""Requests, and the networks and workloads that they bring along."""

from functools import cached_property, lru_cache, reduce
from operator import or_

from django.db import models
from django.db.models.expressions import RawSQL
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils import timezone

from accounts.idempotency import CreatedOnce, one_row_for_each_key
from accounts.models import Notice, NoticeKind, User
from benchmarks import access_policy
from benchmarks.access_policy import Audience
from benchmarks.analysis.sequential import StoppingRule
from benchmarks.models import clock
from benchmarks.models.money import DIGITS, PLACES
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.presets import Preset
from benchmarks.models.projects import Project, ProjectCommit
from benchmarks.models.queues import Queue
from benchmarks.models.teams import Team
from benchmarks.models.transitions import Stateful
from benchmarks.models.typed_json import TypedJSONField
from benchmarks.scheduling.snapshot import Affinity, RequestView
from benchmarks.states import State
from benchmarks.workloads.protocol import Stored, Workload
from benchmarks.workloads.registered.definition import Registered
from benchmarks.workloads.registry import restored

FINAL = (State.SUCCEEDED, State.FAILED, State.CANCELLED)


class RequestQuerySet(models.QuerySet["Request"]):
    def visible_to(self, user: User) -> "RequestQuerySet":
        return self.exclude(reduce(or_, access_policy.requests_hidden_from(user)))

    def hidden_from_work_of(self, private_to: Audience | None) -> "RequestQuerySet":
        return self.filter(access_policy.requests_hidden_from_work_of(private_to))


def request_ids_hidden_from(user: User) -> RawSQL:
    """A subquery. It reads the user's teams and projects each time that it is run."""
    return RawSQL(*_hidden_ids_sql(access_policy.Reader.of(user)))


@lru_cache(maxsize=1000)
def _hidden_ids_sql(reader: access_policy.Reader) -> tuple[str, tuple[object, ...]]:
    """Django takes about 5 ms to build and compile it, and most pages of `scripts/bench stored`
    need it several times."""
    hiding = access_policy.requests_hidden_from(reader.as_user())
    first, *others = (Request.objects.filter(one).values("pk") for one in hiding)
    return (first.union(*others, all=True) if others else first).query.sql_with_params()


class Request(Stateful, CreatedOnce):
    OPEN = (State.QUEUED, State.RUNNING)
    MOVES = {
        State.RUNNING: (State.QUEUED,),
        State.QUEUED: (State.RUNNING,),
        **dict.fromkeys(FINAL, OPEN),
    }

    state = models.CharField(max_length=16, default=State.QUEUED)
    owner = models.ForeignKey(User, models.PROTECT, related_name="requests")
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="requests")  # it pays
    project = models.ForeignKey(Project, models.PROTECT, null=True, related_name="requests")
    name = models.CharField(max_length=200)
    lower_name = models.GeneratedField(  # a search that lowers each name takes five times as long
        expression=Lower("name"), output_field=models.TextField(), db_persist=True
    )
    private = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False, help_text="Hidden, while its rows are removed.")
    asked = models.JSONField(help_text="The request fields as submitted, but for a prototxt.")
    notes = models.JSONField(default=list)
    left_out = models.JSONField(
        default=list, help_text="Combinations that cannot exist, by reason."
    )
    preset = models.ForeignKey(Preset, models.SET_NULL, null=True, related_name="requests")
    chosen_hosts = models.JSONField(default=dict, help_text="Where it keeps to, for each model.")
    chosen_model = models.CharField(max_length=200, blank=True, help_text='What "any" became.')
    queue = models.ForeignKey(Queue, models.PROTECT, related_name="requests")
    pool = models.CharField(max_length=40, blank=True)  # by name; blank is the portal's own workers
    deadline = models.DateTimeField(null=True)
    budget = models.DecimalField(max_digits=DIGITS, decimal_places=PLACES, null=True)
    cost = models.DecimalField(max_digits=DIGITS, decimal_places=PLACES, default=0)  # so far
    cost_limit = models.DecimalField(
        max_digits=DIGITS,
        decimal_places=PLACES,
        null=True,
        help_text='The "up to" of its quote, if that had one. It is never billed more.',
    )
    imported = models.BooleanField(default=False, help_text="From old logs.")
    import_digest = models.CharField(max_length=64, blank=True)  # to know the same logs again
    sweeps_settings = models.BooleanField(default=False, help_text="Power limits or clocks.")
    for_acceptance = models.BooleanField(default=False, help_text="It is one of its rounds.")
    for_bisection = models.BooleanField(default=False, help_text="It is one of its steps.")
    stopping_rule = TypedJSONField[StoppingRule | None](
        StoppingRule, null=True, help_text="For the two commits of a gate or a bisection."
    )
    held = models.BooleanField(default=False)
    promoted_at = models.DateTimeField(null=True)
    last_start = models.DateTimeField(null=True)
    cancel_asked = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=clock.now)
    finished_at = models.DateTimeField(null=True)

    objects = RequestQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=models.Q(deleted=True), name="deleted_ones"),
            models.Index(fields=["lower_name", "id"], name="names_of_requests"),
            models.Index(
                fields=["owner", "id"], condition=models.Q(private=True), name="private_ones"
            ),
        ]
        constraints = [one_row_for_each_key("a_key_submits_once")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("request", args=[self.pk])

    @property
    def private_to(self) -> Audience | None:
        """Its team or else its owner, if it is private.

        A request's page shows its estimates, limits and baselines to all who may see it. So only a
        private request draws on private results, and only on those of the same audience.
        """
        return access_policy.audience_of(self.private, self.owner_id, self.team_id)

    @property
    def is_open_to_all(self) -> bool:
        return not (self.private or self.project_id)

    @property
    def affinity(self) -> Affinity:
        return Affinity(self.chosen_model, tuple(self.chosen_hosts.items()))

    def counts(self) -> dict[str, int]:
        """Of its runs, by state."""
        return dict(self.runs.order_by("state").values_list("state").annotate(models.Count("pk")))

    def view(self) -> RequestView:
        return RequestView(
            id=self.pk,
            user_id=self.owner_id,
            team_id=self.team_id,
            queue=self.queue.name,
            submitted_at=self.created_at.timestamp(),
            deadline=self.deadline.timestamp() if self.deadline else None,
            affinity=self.affinity,
            held=self.held,
            for_acceptance=self.for_acceptance,
            promoted_at=self.promoted_at.timestamp() if self.promoted_at else None,
            last_start=self.last_start.timestamp() if self.last_start else 0.0,
        )

    def terms_to_repeat(self, by: User | None = None) -> dict[str, object]:
        """A deadline that has passed is dropped, and so is a team that `by` cannot work for."""
        team = self.team
        if team and by and not Team.objects.visible_to(by).contains(team):
            team = None
        ahead = self.deadline if self.deadline and self.deadline > clock.now() else None
        return {
            "private": self.private,
            "team": team.name if team else None,
            "queue": self.queue.name,
            "pool": self.pool or ("none" if self.queue.pool_id else None),
            "deadline": ahead and timezone.localtime(ahead).isoformat(" ", "seconds"),
            "budget": None if self.budget is None else f"{self.budget.normalize():f}",
        }

    @property
    def prototxt(self) -> str | None:
        return self.definitions.exclude(prototxt="").values_list("prototxt", flat=True).first()

    def fields_to_repeat(self, by: User | None = None) -> dict[str, object]:
        return {**self.asked, **self.terms_to_repeat(by), "prototxt": self.prototxt}

    def settle(self) -> None:
        """Ends the request if its last run has ended. Call it under the scheduling lock."""
        if _open_run.raw_rows(request=self.pk):
            return
        states = set(self.runs.order_by().values_list("state", flat=True).distinct())
        self.refresh_from_db(fields=["cancel_asked"])
        state = State.FAILED if State.FAILED in states else State.SUCCEEDED
        if self.cancel_asked or states == {State.CANCELLED}:
            state = State.CANCELLED
        has_its_own_notice = not (self.for_acceptance or self.for_bisection or self.stopping_rule)
        if self.move(state, finished_at=clock.now()) and has_its_own_notice:
            Notice.post(NoticeKind.REQUEST_FINISHED, self.pk)


@Prepared
def _open_run() -> models.QuerySet[Request, tuple[int]]:
    is_open = (State.QUEUED, State.PREPARING, State.RUNNING)
    with_one = Request.objects.filter(pk=Given("request"), runs__state__in=is_open)
    return with_one.values_list("pk")[:1]


class Definition(models.Model):
    """An upload, a registered workload as it was when the request was submitted, or a workload of
    a project's commit."""

    request = models.ForeignKey(Request, models.CASCADE, related_name="definitions")
    prototxt = models.TextField(blank=True)
    workload = TypedJSONField[Registered | None](Registered, null=True)
    commit = models.ForeignKey(ProjectCommit, models.PROTECT, null=True, related_name="definitions")

    def __str__(self) -> str:
        return f"Definition {self.pk}: {self.restored.title}"

    @cached_property
    def restored(self) -> Workload:
        return restored(Stored(self.prototxt, self.workload))
