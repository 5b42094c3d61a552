"""The catalogue of stacks."""

import tomllib
from importlib.resources import files

from django.core.validators import RegexValidator
from django.db import models
from django.urls import reverse

from benchmarks.engines.base import ENGINES
from benchmarks.engines.recipe import KINDS_BY_ENGINE, Recipe
from benchmarks.scheduling.fleet import StackView
from benchmarks.workloads.frameworks import STACK_FRAMEWORKS

VERSION = RegexValidator(r"^\d+(\.\d+)*$", "Write numbers and dots, such as 12.6.")


def _version_field(name: str | None = None) -> "models.CharField[str, str]":
    return models.CharField(name, max_length=20, blank=True, validators=[VERSION])


class Stack(models.Model):
    name = models.CharField(
        max_length=80,
        unique=True,
        validators=[RegexValidator(r"^[a-z0-9][a-z0-9._-]*\Z", "Use a-z, 0-9, '.', '_' and '-'.")],
    )
    title = models.CharField(max_length=80, blank=True, help_text="Such as NVIDIA Caffe 20.03.")
    framework = models.CharField(max_length=20, choices=list(STACK_FRAMEWORKS.items()))
    source = models.SlugField(max_length=40, help_text="Whose build it is, such as bvlc.")
    version = models.CharField(max_length=40)
    device_kind = models.CharField(
        max_length=3, choices=[("gpu", "GPU"), ("cpu", "CPU"), ("any", "CPU or GPU")]
    )
    cuda = _version_field("CUDA")
    cudnn = _version_field("cuDNN")
    machine = models.CharField("architecture", max_length=32, blank=True)
    min_capability = _version_field("lowest compute capability")
    max_capability = _version_field("highest compute capability")
    min_driver = _version_field("oldest driver")
    # As `Recipe.parse` reads them.
    docker_recipe = models.JSONField(null=True, blank=True)
    local_recipe = models.JSONField(null=True, blank=True)
    script = models.TextField(blank=True)  # runs in place of the framework's built-in workload
    caution = models.CharField(max_length=300, blank=True, help_text="Told to all who choose it.")
    untried = models.BooleanField(default=True, help_text="Until a run succeeds on it.")
    enabled = models.BooleanField(default=True)
    removed = models.BooleanField(default=False, help_text="It is kept only for its results.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("stack", args=[self.name])

    @property
    def scripted(self) -> bool:
        return bool(self.script)

    @property
    def engines(self) -> tuple[str, ...]:
        return tuple(name for name in ENGINES if getattr(self, f"{name}_recipe"))

    def recipe(self, engine: str) -> Recipe:
        return Recipe.parse(getattr(self, f"{engine}_recipe"), engine)

    def view(self) -> StackView:
        copied = set(StackView.__dataclass_fields__)
        return StackView(**{name: getattr(self, name) for name in copied})


def shipped_stacks() -> dict[str, dict[str, object]]:
    folder = files("benchmarks.workloads") / "stacks"
    shipped = tomllib.loads(
        "".join((folder / f"{kind}.toml").read_text() for kind in ("cpu", "gpu", "servers"))
    )
    for fields in shipped.values():
        recipe = fields.pop("recipe")
        if "dockerfile" in recipe:
            recipe["dockerfile"] = (folder / recipe["dockerfile"]).read_text().strip()
        for engine, kinds in KINDS_BY_ENGINE.items():
            fields[f"{engine}_recipe"] = recipe if recipe.keys() & set(kinds) else None
    return shipped


def add_shipped_stacks() -> None:
    present = set(Stack.objects.values_list("name", flat=True))
    for name, fields in shipped_stacks().items():
        if name not in present:
            Stack.objects.get_or_create(name=name, defaults=fields)
