"""Stacks, and their installs on hosts."""

import tomllib
from importlib.resources import files

from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models

from benchmarks.engines.base import ENGINES
from benchmarks.engines.recipe import KINDS_BY_ENGINE, Recipe
from benchmarks.models.hosts import Host
from benchmarks.models.states import Stateful
from benchmarks.scheduling.fleet import StackView
from benchmarks.workloads.frameworks import FRAMEWORKS


def _version_field(name: str | None = None) -> "models.CharField[str, str]":
    numbers = RegexValidator(r"^\d+(\.\d+)*$", "Write numbers and dots, such as 12.6.")
    return models.CharField(name, max_length=20, blank=True, validators=[numbers])


class Stack(models.Model):
    name = models.CharField(
        max_length=80,
        unique=True,
        validators=[RegexValidator(r"^[a-z0-9][a-z0-9._-]*$", "Use a-z, 0-9, '.', '_' and '-'.")],
    )
    framework = models.CharField(max_length=20, choices=list(FRAMEWORKS.items()))
    source = models.SlugField(max_length=40, help_text="Whose build it is, such as bvlc.")
    version = models.CharField(max_length=40)
    device_kind = models.CharField(max_length=3, choices=[("gpu", "GPU"), ("cpu", "CPU")])
    cuda = _version_field("CUDA")
    cudnn = _version_field("cuDNN")
    machine = models.CharField("architecture", max_length=32, blank=True)
    min_capability = _version_field("lowest compute capability")
    max_capability = _version_field("highest compute capability")
    min_driver = _version_field("oldest driver")
    docker_recipe = models.JSONField(
        null=True, blank=True, help_text='{"image": "NAME"}, {"pip": […]} or {"conda": […]}'
    )
    local_recipe = models.JSONField(
        null=True, blank=True, help_text='{"prefix": "/PATH"}, {"pip": […]} or {"conda": […]}'
    )
    script = models.TextField(
        blank=True, help_text="Python that runs in place of the framework's built-in workload."
    )
    enabled = models.BooleanField(default=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if not self.engines:
            raise ValidationError("Give a recipe for at least one engine.")
        for engine in self.engines:
            try:
                self.recipe(engine)
            except ValueError as error:
                raise ValidationError({f"{engine}_recipe": str(error)}) from None

    @property
    def engines(self) -> tuple[str, ...]:
        return tuple(name for name in ENGINES if getattr(self, f"{name}_recipe"))

    def recipe(self, engine: str) -> Recipe:
        return Recipe.parse(getattr(self, f"{engine}_recipe"), engine)

    def view(self) -> StackView:
        copied = set(StackView.__dataclass_fields__)
        return StackView(**{name: getattr(self, name) for name in copied})


def add_shipped_stacks() -> None:
    shipped = tomllib.loads(files("benchmarks.workloads").joinpath("stacks.toml").read_text())
    for name, fields in shipped.items():
        recipe = fields.pop("recipe")
        for engine, kinds in KINDS_BY_ENGINE.items():
            fields[f"{engine}_recipe"] = recipe if recipe.keys() <= set(kinds) else None
        Stack.objects.get_or_create(name=name, defaults=fields)


class Install(Stateful):
    """A further attempt is a new row, so that a failed run keeps the log that explains it."""

    MOVES = {
        "building": ("pending",),
        "pending": ("building",),
        "ready": ("building",),
        "failed": ("pending", "building"),
        "gone": ("ready",),  # its folder or image was removed
    }
    OPEN = ("pending", "building")

    state = models.CharField(max_length=16, default="pending")
    stack = models.ForeignKey(Stack, models.PROTECT, related_name="installs")
    host = models.ForeignKey(Host, models.PROTECT, related_name="installs")
    engine = models.CharField(max_length=16)
    recipe = models.JSONField()
    recipe_key = models.CharField(max_length=40)
    digest = models.CharField(max_length=400, blank=True)
    log = models.TextField(blank=True)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["stack", "host", "engine", "recipe_key"],
                condition=models.Q(state__in=["pending", "building", "ready"]),
                name="one_live_install",
            )
        ]

    def __str__(self) -> str:
        return f"{self.stack} on {self.host} ({self.engine})"

    @property
    def job(self) -> str:
        return f"install-{self.pk}"

    @property
    def parsed_recipe(self) -> Recipe:
        return Recipe.parse(self.recipe, self.engine)
