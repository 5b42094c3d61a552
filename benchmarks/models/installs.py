"""Stacks as hosts hold them."""

from django.db import models

from benchmarks.engines.base import Engine
from benchmarks.engines.recipe import Recipe
from benchmarks.models import clock
from benchmarks.models.catalogue import Stack
from benchmarks.models.host_jobs import HostJob
from benchmarks.models.hosts import Host
from benchmarks.states import InstallState

_LIVE = (InstallState.PENDING, InstallState.BUILDING, InstallState.READY)


class Install(HostJob):
    """A further attempt is a new row, so that a failed run keeps the log that explains it."""

    KIND = "install"
    MOVES = {
        InstallState.BUILDING: (InstallState.PENDING,),
        InstallState.PENDING: (InstallState.BUILDING,),
        InstallState.READY: (InstallState.BUILDING, InstallState.REMOVING),
        InstallState.FAILED: (InstallState.PENDING, InstallState.BUILDING),
        InstallState.OUTDATED: (InstallState.READY, InstallState.REMOVING),
        InstallState.REMOVING: (InstallState.READY, InstallState.OUTDATED),
        InstallState.GONE: (InstallState.READY, InstallState.OUTDATED, InstallState.REMOVING),
    }
    OPEN = (InstallState.PENDING, InstallState.BUILDING, InstallState.REMOVING)
    LIVE = _LIVE
    REMOVABLE = (InstallState.READY, InstallState.OUTDATED)

    state = models.CharField(max_length=16, default=InstallState.PENDING)
    stack = models.ForeignKey(Stack, models.PROTECT, related_name="installs")
    host = models.ForeignKey(Host, models.PROTECT, related_name="installs")
    engine = models.CharField(max_length=16)
    recipe = models.JSONField()
    recipe_key = models.CharField(max_length=40)
    name = models.CharField("folder or tag", max_length=1000, blank=True)
    digest = models.CharField(max_length=400, blank=True)
    built = models.BooleanField(
        default=False, help_text="By this portal, which removes nothing that it only found."
    )
    size_bytes = models.BigIntegerField(null=True)
    log = models.TextField(blank=True)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=clock.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["stack", "host", "engine", "recipe_key"],
                condition=models.Q(state__in=_LIVE),
                name="one_live_install",
            )
        ]

    def __str__(self) -> str:
        return f"{self.stack} on {self.host} ({self.engine})"

    @classmethod
    def of(cls, stack: Stack, host_id: int, engine: str) -> "Install":
        """A new, unsaved install of the stack's present recipe."""
        recipe, key = getattr(stack, f"{engine}_recipe"), stack.recipe(engine).key()
        return cls(stack=stack, host_id=host_id, engine=engine, recipe=recipe, recipe_key=key)

    @property
    def parsed_recipe(self) -> Recipe:
        return Recipe.parse(self.recipe, self.engine)

    @property
    def superseded(self) -> bool:
        """Whether its recipe or base has changed, so that no run would be given it any more."""
        return self.state == InstallState.OUTDATED or self.recipe != getattr(
            self.stack, f"{self.engine}_recipe"
        )

    def live_equal(self) -> "Install | None":
        """For one that is not yet saved: the same install, where it is ready or under way."""
        same = {name: getattr(self, name) for name in ("stack", "host_id", "engine", "recipe_key")}
        return Install.objects.filter(**same, state__in=self.LIVE).defer("log").first()

    def lose(self, engine: Engine) -> None:
        """Marks an install that the engine no longer finds. What is left on disk can still be
        pruned."""
        state = (
            InstallState.OUTDATED if self.built and engine.holds(self.name) else InstallState.GONE
        )
        Install.move_all(Install.objects.filter(pk=self.pk, state=InstallState.READY), state)

    def twins(self) -> "models.QuerySet[Install]":
        """Itself, and the installs of other stacks with the same recipe, which share its files."""
        same = {"host": self.host_id, "engine": self.engine, "name": self.name}
        return Install.objects.filter(**same, state__in=(*self.REMOVABLE, InstallState.REMOVING))


class PackageList(models.Model):
    """What an environment held when a trial ran in it. The trial records the digest."""

    digest = models.CharField(primary_key=True, max_length=80)
    packages = models.JSONField()

    def __str__(self) -> str:
        return self.digest
