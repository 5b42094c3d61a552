"""The workloads that administrators register."""

from collections.abc import Iterable
from typing import Any

from django.db import models
from django.forms.models import model_to_dict

from accounts.idempotency import CreatedOnce, one_row_for_each_key
from benchmarks.metrics import DEFAULT_THRESHOLD, LONGEST_NAME, LONGEST_UNIT, Better, Metric
from benchmarks.models.catalogue import Stack
from benchmarks.models.prepared import Prepared
from benchmarks.workloads.job import IMAGES, JOB_FIELDS, PRECISIONS
from benchmarks.workloads.parameters import Kind, Parameter, listed
from benchmarks.workloads.registered.definition import OUTPUTS, Registered


class RegisteredWorkload(CreatedOnce):
    """The admin and the API check it by the rules in `benchmarks.workload_registration`."""

    PARTS = ("stacks", "parameters", "metrics")

    name = models.CharField(max_length=60, unique=True, help_text="What requests give as topology.")
    title = models.CharField(max_length=80)
    description = models.CharField(max_length=300, blank=True, help_text="Shown in the form.")
    stacks = models.ManyToManyField(Stack, related_name="workloads")
    command = models.CharField(
        max_length=2000,
        help_text="Split into words as a shell would, and run without one. It may hold "
        f"{', '.join(f'{{{name}}}' for name in JOB_FIELDS)}, and {{NAME}} for a parameter. Other "
        "parameters are added as --NAME=VALUE. Pass job.json to be told all of these in a file. "
        "With {gpus}, it can run on several GPUs.",
    )
    script = models.TextField(blank=True)
    output = models.CharField(max_length=20, choices=list(OUTPUTS.items()), default="events")
    unit = models.CharField(
        max_length=20,
        default=IMAGES,
        help_text="Of its throughput, if it declares no metrics.",
    )
    usual_batch = models.PositiveIntegerField(default=1)
    usual_iterations = models.PositiveIntegerField(
        null=True,
        blank=True,
        help_text='What it is told in place of "auto".',
    )
    precisions = models.CharField(
        max_length=40,
        default="fp32",
        help_text=f"Of {', '.join(PRECISIONS)}, with commas between and the default first.",
    )
    weight_update = models.CharField(
        max_length=10,
        default="never",
        choices=[("never", "Never"), ("optional", "If asked"), ("always", "Always")],
    )
    profiles = models.BooleanField(
        default=False, help_text="It prints layers when told to profile."
    )
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["name"]
        verbose_name = "workload"
        constraints = [one_row_for_each_key("one_workload_for_each_key")]

    def __str__(self) -> str:
        return self.title

    def as_entry(self) -> dict[str, object]:
        """Its own fields, as they are registered."""
        own = model_to_dict(self, exclude=["id", "stacks", "idempotency_key", "body_digest"])
        return own | {"precisions": listed(self.precisions)}

    def as_registered(self) -> dict[str, object]:
        return self.as_entry() | {
            "stacks": [stack.name for stack in self.stacks.all()],
            "parameters": [parameter.as_entry() for parameter in self.parameters.all()],
            "metrics": [metric.as_entry() for metric in self.metrics.all()],
        }

    def view(
        self,
        stack_ids: Iterable[int],
        parameters: Iterable["WorkloadParameter"],
        metrics: Iterable["WorkloadMetric"],
    ) -> Registered:
        return Registered(
            name=self.name,
            title=self.title,
            description=self.description,
            command=self.command,
            script=self.script,
            output=self.output,
            stacks=tuple(sorted(stack_ids)),
            parameters=tuple(parameter.view() for parameter in parameters),
            metrics=tuple(metric.view() for metric in metrics),
            unit=self.unit,
            usual_batch=self.usual_batch,
            usual_iterations=self.usual_iterations,
            precisions=listed(self.precisions),
            weight_update=self.weight_update,
            profiles=self.profiles,
        )


class WorkloadParameter(models.Model):
    workload = models.ForeignKey(RegisteredWorkload, models.CASCADE, related_name="parameters")
    name = models.CharField(max_length=40)
    kind = models.CharField(max_length=10, choices=[(kind.value, kind.value) for kind in Kind])
    default = models.CharField(max_length=200, blank=True, help_text="Without one, it is required.")
    minimum = models.FloatField(null=True, blank=True)
    maximum = models.FloatField(null=True, blank=True)
    choices = models.CharField(max_length=1000, blank=True, help_text="With commas between.")
    help = models.CharField(max_length=200, blank=True)

    class Meta:
        ordering = ["pk"]
        verbose_name = "parameter"
        constraints = [models.UniqueConstraint(fields=["workload", "name"], name="named_once")]

    def __str__(self) -> str:
        return self.name

    def as_entry(self) -> dict[str, object]:
        return model_to_dict(self, exclude=["id", "workload"]) | {"choices": listed(self.choices)}

    def view(self) -> Parameter:
        bounds = (self.minimum, self.maximum)
        return Parameter(
            self.name, Kind(self.kind), self.default, *bounds, listed(self.choices), self.help
        )


class WorkloadMetric(models.Model):
    workload = models.ForeignKey(RegisteredWorkload, models.CASCADE, related_name="metrics")
    name = models.CharField(max_length=LONGEST_NAME, help_text="The first is the headline.")
    unit = models.CharField(max_length=LONGEST_UNIT, blank=True)
    better = models.CharField(max_length=6, choices=[(way.value, way.value) for way in Better])
    threshold = models.FloatField(
        "threshold in %", default=100 * DEFAULT_THRESHOLD, help_text="The change that matters."
    )

    class Meta:
        ordering = ["pk"]
        verbose_name = "metric"
        constraints = [
            models.UniqueConstraint(fields=["workload", "name"], name="metric_named_once")
        ]

    def __str__(self) -> str:
        return self.name

    def as_entry(self) -> dict[str, object]:
        own = model_to_dict(self, exclude=["id", "workload"])
        return own | {"threshold": f"{self.threshold:.12g}%"}

    def view(self) -> Metric:
        return Metric(self.name, self.unit, Better(self.better), self.threshold / 100)


@Prepared
def _enabled() -> models.QuerySet[RegisteredWorkload]:
    return RegisteredWorkload.objects.filter(enabled=True)


@Prepared
def _stack_ids() -> models.QuerySet[Any, tuple[int, int]]:
    return RegisteredWorkload.stacks.through.objects.values_list("registeredworkload", "stack")


@Prepared
def _parameters() -> models.QuerySet[WorkloadParameter]:
    return WorkloadParameter.objects.filter(workload__enabled=True)


@Prepared
def _metrics() -> models.QuerySet[WorkloadMetric]:
    return WorkloadMetric.objects.filter(workload__enabled=True)


def registered_workloads() -> dict[str, Registered]:
    """Every submission reads them."""
    if not (enabled := _enabled.instances()):
        return {}
    stacks, parameters, metrics = (
        _stack_ids.raw_rows(),
        _parameters.instances(),
        _metrics.instances(),
    )
    return {
        workload.name: workload.view(
            [stack_id for own, stack_id in stacks if own == workload.pk],
            [one for one in parameters if one.workload_id == workload.pk],
            [one for one in metrics if one.workload_id == workload.pk],
        )
        for workload in enabled
    }
