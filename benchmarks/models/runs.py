"""Runs: each configuration of a request, and the summary of its trials."""

from collections.abc import Mapping

from django.db import models
from django.urls import reverse
from django.utils.functional import cached_property  # the only kind that a prefetch can fill

from accounts.models import User
from benchmarks.access_policy import Audience
from benchmarks.analysis.fingerprints import cards_in, same_machine
from benchmarks.analysis.intervals import Results
from benchmarks.hardware.settings import Setting
from benchmarks.models.catalogue import Stack
from benchmarks.models.hosts import Device
from benchmarks.models.installs import Install
from benchmarks.models.money import DIGITS, PLACES
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.projects import ProjectCommit
from benchmarks.models.requests import Definition, Request, request_ids_hidden_from
from benchmarks.models.results import Result
from benchmarks.models.run_indexes import INDEXES, WORDS, Mostly
from benchmarks.models.searched_titles import SearchedTitle
from benchmarks.models.transitions import Explained, Stateful
from benchmarks.models.trials import Trial
from benchmarks.models.typed_json import TypedJSONField
from benchmarks.reasons import Fault, Reason
from benchmarks.scheduling.demand import Demand
from benchmarks.spec import configuration, titles
from benchmarks.spec.schema import RunSpec
from benchmarks.spec.values import MAX_TEXT
from benchmarks.states import Purpose, State
from benchmarks.workloads.job import IMAGES
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.registry import named

_trials_of = Prepared(lambda: Trial.objects.filter(run=Given("run")))


class RunQuerySet(models.QuerySet["Run"]):
    def visible_to(self, user: User) -> "RunQuerySet":
        return self.exclude(request__in=request_ids_hidden_from(user))

    def informing(self, private_to: Audience | None) -> "RunQuerySet":
        """Those that a request with this `private_to` may draw on."""
        return self.exclude(request__in=Request.objects.hidden_from_work_of(private_to))

    def comparable(self) -> "RunQuerySet":
        return self.filter(Mostly(models.Q(state=State.SUCCEEDED)), excluded="")

    def for_display(self) -> "RunQuerySet":
        return (
            self.select_related(
                "request__owner", "request__queue", "request__team", "stack", "device__host"
            )
            .prefetch_related("definition")
            .defer(
                "words",
                "request__asked",
                "request__left_out",
                "stack__script",
                "stack__docker_recipe",
                "stack__local_recipe",
                "device__ranges",
                "device__links",
                "device__health",
            )
        )


class Run(Stateful, Explained, Result):
    WAITING = (State.QUEUED, State.PREPARING)
    OPEN = (*WAITING, State.RUNNING)
    MOVES = {
        State.QUEUED: OPEN,
        State.PREPARING: WAITING,
        State.RUNNING: WAITING,
        State.SUCCEEDED: OPEN,  # a measured run still succeeds if its profile cannot be had
        State.FAILED: OPEN,
        State.CANCELLED: OPEN,
    }

    state = models.CharField(max_length=16, default=State.QUEUED)
    request = models.ForeignKey(Request, models.CASCADE, related_name="runs")

    # As it was asked for. A field of the spec also has a column only if lists filter or sort by it,
    # or if the scheduler's snapshot reads it of every waiting run.
    spec = TypedJSONField(RunSpec, omit_defaults=True)
    demand = models.JSONField(help_text="The stacks and devices that will do.")
    open_demand = models.JSONField(null=True, help_text="As it was before a trial fixed its card.")
    label = models.CharField(max_length=200, blank=True, help_text="Its variant's own name.")
    framework = models.CharField(max_length=20)
    topology = models.CharField(max_length=60)
    topology_title = models.CharField(max_length=100)
    definition = models.ForeignKey(Definition, models.CASCADE, null=True, related_name="runs")
    unit = models.CharField(max_length=20, default=IMAGES)
    search_from = models.PositiveIntegerField(null=True, help_text='For a batch size of "max".')
    batch_size = models.PositiveIntegerField(null=True)  # none until it is found
    precision = models.CharField(max_length=4, default="fp32")
    iterations = models.PositiveIntegerField(null=True)
    repeats = models.PositiveSmallIntegerField(null=True, default=1)
    soak = models.DurationField(null=True)
    interleave_group = models.PositiveIntegerField(
        null=True, help_text="Its request's runs with this number interleave their trials."
    )
    eco = models.BooleanField(default=False)
    setting = models.JSONField(null=True, help_text="Of its card. Empty until eco has chosen.")
    eco_note = models.TextField(blank=True)
    imported = models.BooleanField(default=False)
    profiling = models.BooleanField(default=False)
    wall_time = models.DurationField(null=True)
    retried_in = models.ForeignKey(Request, models.SET_NULL, null=True, related_name="retries")

    work_key = models.CharField(max_length=32)
    network_key = models.CharField(max_length=32, blank=True)
    cohort = models.PositiveIntegerField(
        null=True,
        help_text="Its request's runs with this number differ to the scheduler only in their "
        "history. A run leaves its cohort when its turn comes.",
    )
    # Limits for its next trial, in place of ones that ran out.
    next_wall_time = models.DurationField(null=True)
    next_memory_bytes = models.BigIntegerField(null=True)
    doublings = models.PositiveSmallIntegerField(default=0)

    # As it was placed.
    waiting_for = models.TextField(blank=True)
    turn_came_at = models.DateTimeField(null=True, help_text="Since then, devices are kept for it.")
    install = models.ForeignKey(Install, models.PROTECT, null=True, related_name="runs")
    stack = models.ForeignKey(Stack, models.PROTECT, null=True, related_name="runs")
    engine = models.CharField(max_length=16, blank=True)
    device = models.ForeignKey(Device, models.PROTECT, null=True, related_name="runs")
    device_model = models.CharField(max_length=200, blank=True)
    device_kind = models.CharField(max_length=3, blank=True)
    configuration_key = models.CharField(max_length=32, blank=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    cancelled_by = models.ForeignKey(
        User, models.PROTECT, null=True, related_name="+", db_index=False
    )

    cost = models.DecimalField(max_digits=DIGITS, decimal_places=PLACES, default=0)

    words = models.GeneratedField(
        expression=WORDS,
        output_field=models.TextField(),
        db_persist=True,
    )
    # Empty until upkeep has stored it. Whatever changes a stored title must empty it.
    searched_title = models.ForeignKey(
        SearchedTitle, models.PROTECT, null=True, related_name="runs"
    )

    objects = RunQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]
        indexes = INDEXES
        constraints = [
            models.CheckConstraint(
                condition=~models.Q(state=State.SUCCEEDED, trials_counted=0),
                name="success_has_a_result",
            ),
            models.CheckConstraint(
                condition=~models.Q(state__in=[State.FAILED, State.CANCELLED], reason=""),
                name="anything_else_has_a_reason",
            ),
        ]

    def __str__(self) -> str:
        return self.title_at_any_batch.at(self.batch_size)

    @property
    def title_at_any_batch(self) -> titles.Title:
        return self._title(self.measured_spec)

    @property
    def configuration_title(self) -> str:
        """Its title without its commit."""
        return self._title(self.measured_spec.but(commit="")).at(self.batch_size)

    def _title(self, spec: RunSpec) -> titles.Title:
        if spec.gpus > 1 and (self.device_kind or self.spec.gpu_model) == "cpu":
            spec = spec.but(gpu_model="cpu")  # so that the title speaks of ranks
        return titles.run_title(self.topology_title, spec, self.workload)

    @property
    def primary_metrics(self) -> Results:
        """Those that decide whether it has enough trials, and whether it is steady."""
        return {name: one for name, one in self.metrics.items() if self.workload.is_primary(name)}

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @cached_property
    def all_trials(self) -> list[Trial]:
        trials = _trials_of.instances(run=self.pk)
        for trial in trials:
            trial.run = self
        return trials

    @property
    def workload(self) -> Workload:
        """As it was when the request was submitted. For a title, use `topology_title`."""
        if self.definition:
            return self.definition.restored
        return named(self.topology, self.topology_title)

    @property
    def commit(self) -> ProjectCommit | None:
        """None unless it is a project's. Its hash alone is in `spec`."""
        return self.definition.commit if self.definition else None

    @property
    def may_be_baseline(self) -> bool:
        return not self.imported and (self.commit is None or self.commit.on_main_line)

    @property
    def headline(self) -> str:
        """The name of the metric that lists show."""
        return next(iter(self.metrics), None) or self.workload.metrics[0].name

    @property
    def measured_spec(self) -> RunSpec:
        """Its spec with the batch size, the device model and the card's setting that it got."""
        setting = self.card_setting._asdict() if self.eco else {}
        return self.spec.but(batch_size=self.batch_size, gpu_model=self.device_model, **setting)

    @property
    def cards(self) -> tuple[str, ...]:
        """The ids of the devices that its result is from. Until it has one, only the first."""
        return (self.device_id, *cards_in(self.fingerprint)[1:]) if self.device_id else ()

    @property
    def global_batch_size(self) -> int | None:
        """`batch_size` is for each GPU."""
        if not (self.batch_size and self.workload.has_batch):
            return None
        return self.batch_size * self.spec.gpus

    @property
    def purposes_left(self) -> list[str]:
        due = {
            Purpose.SEARCH: not self.batch_size,
            Purpose.MEASURE: self.trials_left,
            Purpose.PROFILE: self.profiling,
        }
        return [purpose for purpose, count in due.items() for _ in range(count)]

    @property
    def final_verdict(self) -> str | None:
        """Until it has succeeded, `verdict` speaks only of its trials so far."""
        return self.verdict if self.state == State.SUCCEEDED else None

    @property
    def provisional(self) -> bool:
        """It has a figure, but not all the trials that were to make its result."""
        return self.measured and self.state != State.SUCCEEDED

    @property
    def card_setting(self) -> Setting:
        return Setting(*self.setting or ())

    def interleaved_with(self, other: "Run") -> bool:
        """Whether the two really took turns. They did not if a new driver or kernel made one begin
        again after the other's end."""
        return self.shares_interleave_group(other) and same_machine(
            self.fingerprint, other.fingerprint
        )

    def shares_interleave_group(self, other: "Run") -> bool:
        where = [(one.request_id, one.interleave_group, one.device_id) for one in (self, other)]
        return self.interleave_group is not None and where[0] == where[1]

    @property
    def author(self) -> Fault:
        """Who answers for an error of the workload's own."""
        return self.workload.author

    @property
    def fault(self) -> Fault | None:
        return self.cause.fault(self.author) if self.cause else None

    @property
    def explanation(self) -> str:
        """A name is looked up when it is shown, so that a removed user's does not stay."""
        if self.state == State.CANCELLED and self.cancelled_by:
            return f"Cancelled by {self.cancelled_by}."
        return self.detail

    @property
    def advice(self) -> str | None:
        if self.cause and self.cause.wants_smaller_batch and not self.half_batch:
            more = (
                "a higher memory limit"
                if self.reason == Reason.OUT_OF_HOST_MEMORY
                else "a larger card"
            )
            if not self.workload.has_batch:
                return f"It needs {more}, or less work: a smaller size, model or load."
            return f"The batch cannot be smaller, so it needs {more} or a smaller network."
        return self.cause.advice if self.cause else None

    @property
    def half_batch(self) -> int | None:
        """A batch to try next, where this one was too large."""
        if not (self.cause and self.cause.wants_smaller_batch and self.batch_size):
            return None
        return (self.batch_size // 2 or None) if self.workload.takes("batch_size") else None

    def trial_numbered(self, number: int | None) -> Trial | None:
        """The latest one, if no number is given."""
        return (self.trials.all() if number is None else self.trials.filter(number=number)).last()

    def key_on(self, device_model: str) -> str:
        """Its `configuration_key` on a device of this model."""
        measured = self.measured_spec.but(gpu_model=device_model)
        return configuration.configuration_key(measured, self.workload)

    def key_of_work(self) -> str:
        """Its `work_key`, which changes when eco chooses a setting."""
        return configuration.work_key(self.spec.but(**self.card_setting._asdict()), self.workload)

    def fields_to_repeat(self, by: User | None = None) -> Mapping[str, object]:
        """A run that was measured, or did not fit, repeats on the same model, stack and engine."""
        pinned = (
            self.resolved_fields({}) if self.measured or self.half_batch else self.spec.as_fields()
        )
        names = filter(None, [self.request.asked.get("name"), self.label])
        name = ": ".join(dict.fromkeys(map(str, names)))[:MAX_TEXT]
        terms = self.request.terms_to_repeat(by)
        return {**pinned, "name": name or None, **terms, **self.workload.request_fields}

    def fields_at_half_batch(self, by: User | None = None) -> Mapping[str, object] | None:
        return (
            {**self.fields_to_repeat(by), "batch_size": self.half_batch}
            if self.half_batch
            else None
        )

    def resolved_fields(self, stack_names: Mapping[int, str]) -> Mapping[str, object]:
        """With the model, stack and engine that it got, or is sure to get."""
        fields, demand = self.spec.as_fields(), Demand.from_json(self.demand)
        settled = stack_names.get(demand.stacks[0]) if len(demand.stacks) == 1 else None
        if stack := self.stack.name if self.stack else settled:
            fields.update(stack=stack, source=None, cuda=None, cudnn=None)
        fields["engine"] = self.engine or None
        if self.spec.gpu_model == "any":
            only = demand.models[0] if len(demand.models) == 1 else "any"
            model = self.device_model or self.request.chosen_model or only
            fields["gpu_model"] = "cpu" if demand.kind == "cpu" else model
        return fields
