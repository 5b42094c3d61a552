"""The workloads that administrators register."""

from dataclasses import fields, replace
from typing import Any

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from benchmarks.models.catalogue import Stack
from benchmarks.spec import values
from benchmarks.spec.arguments import argument
from benchmarks.spec.fields import MAX_STEPS
from benchmarks.workloads.job import IMAGES, JOB_FIELDS, MAX_BATCH, PRECISIONS
from benchmarks.workloads.parameters import Kind, Parameter
from benchmarks.workloads.registered.definition import OUTPUTS, Registered
from benchmarks.workloads.registry import on_offer

_NAME = RegexValidator(r"^[a-z][a-z0-9_]*\Z", "Use a-z, 0-9 and '_', and start with a letter.")


class Workload(models.Model):
    name = models.CharField(
        max_length=60, unique=True, validators=[_NAME], help_text="What requests give as topology."
    )
    title = models.CharField(max_length=80)
    description = models.CharField(max_length=300, blank=True, help_text="Shown in the form.")
    stacks = models.ManyToManyField(Stack, related_name="workloads")
    command = models.CharField(
        max_length=2000,
        help_text="Split into words as a shell would, and run without one. It may hold "
        f"{', '.join(f'{{{name}}}' for name in JOB_FIELDS)}, and {{NAME}} for a parameter. Other "
        "parameters are added as --NAME=VALUE. Pass job.json to be told all of these in a file.",
    )
    script = models.TextField(blank=True)
    output = models.CharField(max_length=20, choices=list(OUTPUTS.items()), default="events")
    unit = models.CharField(
        max_length=20,
        default=IMAGES,
        validators=[RegexValidator(r"^\w[\w -]*/s\Z", "Write a rate, such as tokens/s.")],
    )
    usual_batch = models.PositiveIntegerField(
        default=1, validators=[MinValueValidator(1), MaxValueValidator(MAX_BATCH)]
    )
    usual_iterations = models.PositiveIntegerField(
        null=True,
        blank=True,
        validators=[MinValueValidator(1), MaxValueValidator(MAX_STEPS)],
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

    def __str__(self) -> str:
        return self.title

    def clean(self) -> None:
        errors = {}
        others = Workload.objects.exclude(pk=self.pk).values_list("name", flat=True)
        taken = [*on_offer({}), "all", *others]
        if values.squeezed(self.name) in map(values.squeezed, taken):
            errors["name"] = "A topology or another workload already answers to this name."
        if not _listed(self.precisions) or not set(_listed(self.precisions)) <= set(PRECISIONS):
            errors["precisions"] = f"Choose from: {', '.join(PRECISIONS)}."
        told = Registered(name=self.name, title=self.title, command=self.command).takes
        for field, placeholder, varies in (
            ("precisions", "precision", len(_listed(self.precisions)) > 1),
            ("weight_update", "weight_update", self.weight_update == "optional"),
            ("profiles", "profile", self.profiles),
        ):
            if varies and not told(placeholder):
                errors[field] = f"For this, the command must hold {{{placeholder}}} or job.json."
        if errors:
            raise ValidationError(errors)

    def view(self) -> Registered:
        derived: dict[str, Any] = {
            "stacks": tuple(sorted(stack.pk for stack in self.stacks.all())),
            "parameters": tuple(parameter.view() for parameter in self.parameters.all()),
            "precisions": _listed(self.precisions),
        }
        own = {f.name: vars(self)[f.name] for f in fields(Registered) if f.name in vars(self)}
        return Registered(**own | derived)


class WorkloadParameter(models.Model):
    workload = models.ForeignKey(Workload, models.CASCADE, related_name="parameters")
    name = models.CharField(max_length=40, validators=[_NAME])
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

    def clean(self) -> None:
        if self.name in JOB_FIELDS:
            raise ValidationError({"name": "Requests have a field of this name already."})
        if (self.kind == "choice") != bool(_listed(self.choices)):
            raise ValidationError({"choices": "A choice needs these, and no other kind has any."})
        bounds = [bound for bound in (self.minimum, self.maximum) if bound is not None]
        if bounds and (self.kind not in ("integer", "number") or bounds != sorted(bounds)):
            raise ValidationError({"minimum": "Only numbers have bounds, the lower one first."})
        try:
            if self.default:
                argument(self.view(), self.default)
        except ValueError as error:
            raise ValidationError({"default": str(error)}) from None

    def view(self) -> Parameter:
        copied = {field.name: getattr(self, field.name) for field in fields(Parameter)}
        return replace(Parameter(**copied), kind=Kind(self.kind), choices=_listed(self.choices))


def registered_workloads() -> dict[str, Registered]:
    enabled = Workload.objects.filter(enabled=True).prefetch_related("stacks", "parameters")
    return {workload.name: workload.view() for workload in enabled}


def _listed(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
