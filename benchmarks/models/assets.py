"""The models that are allowed, those that requests have pinned, and the hosts' copies of them."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from django.core.validators import RegexValidator
from django.db import models

from benchmarks.models import clock
from benchmarks.models.host_jobs import HostJob
from benchmarks.models.hosts import Host
from benchmarks.models.typed_json import TypedJSONField
from benchmarks.scheduling.demand import CopyKey
from benchmarks.states import InstallState
from benchmarks.workloads.assets import Asset

_LIVE = (InstallState.PENDING, InstallState.BUILDING, InstallState.READY)


class AllowedModel(models.Model):
    """Of the hub. What an administrator has put into the lab's folder is always allowed."""

    pattern = models.CharField(
        "models",
        max_length=200,
        unique=True,
        validators=[
            RegexValidator(r"\A[\w.*-]+/[\w.*-]+\Z", "Write publisher/model, or publisher/*.")
        ],
        help_text="On Hugging Face, such as Qwen/Qwen2.5-7B-Instruct. A * stands for anything, so "
        "Qwen/* allows a publisher.",
    )
    max_size_bytes = models.BigIntegerField("largest download", null=True, blank=True)

    class Meta:
        ordering = ["pattern"]

    def __str__(self) -> str:
        return self.pattern

    def covers(self, repository: str) -> bool:
        return fnmatchcase(repository.lower(), self.pattern.lower())


class PinnedAsset(models.Model):
    """A model or a data set at one revision. With this, no hub is needed to ask for it again."""

    key = models.CharField(primary_key=True, max_length=32)
    name = models.CharField(max_length=200, db_index=True)
    asset = TypedJSONField(Asset, omit_defaults=True)

    def __str__(self) -> str:
        return str(self.asset)


class AssetAlias(models.Model):
    """What the hub last said that a name, with or without a branch or tag, stands for."""

    name = models.CharField(primary_key=True, max_length=200)
    pinned = models.ForeignKey(PinnedAsset, models.CASCADE, related_name="aliases")
    asked_at = models.DateTimeField(default=clock.now)

    class Meta:
        verbose_name_plural = "asset aliases"

    def __str__(self) -> str:
        return self.name


class AssetCopy(HostJob):
    """An asset in a host's store. As with an install, a further attempt is a new row."""

    KIND = "asset"
    MOVES = {
        InstallState.BUILDING: (InstallState.PENDING,),
        InstallState.PENDING: (InstallState.BUILDING,),
        InstallState.READY: (InstallState.BUILDING, InstallState.REMOVING),
        InstallState.FAILED: (InstallState.BUILDING,),
        InstallState.REMOVING: (InstallState.READY,),
        InstallState.GONE: (InstallState.BUILDING, InstallState.READY, InstallState.REMOVING),
    }
    OPEN = (InstallState.PENDING, InstallState.BUILDING, InstallState.REMOVING)
    LIVE = _LIVE

    state = models.CharField(max_length=16, default=InstallState.PENDING)
    pinned = models.ForeignKey(PinnedAsset, models.PROTECT, related_name="copies")
    host = models.ForeignKey(Host, models.PROTECT, related_name="asset_copies")
    fetched_bytes = models.BigIntegerField(default=0)
    error = models.TextField(blank=True)
    created_at = models.DateTimeField(default=clock.now)
    started_at = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    used_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name_plural = "asset copies"
        constraints = [
            models.UniqueConstraint(
                fields=["pinned", "host"], condition=models.Q(state__in=_LIVE), name="one_live_copy"
            )
        ]

    def __str__(self) -> str:
        return f"{self.pinned.name} on {self.host}"


def current_copies(keys: Iterable[str] | None = None) -> dict[CopyKey, AssetCopy]:
    """The latest attempt at each of these assets, or at every one, on each host."""
    rows = AssetCopy.objects.select_related("pinned", "host").order_by("pk")
    rows = rows if keys is None else rows.filter(pinned__in=list(keys))
    latest = {CopyKey(copy.pinned_id, copy.host_id): copy for copy in rows}
    return {key: copy for key, copy in latest.items() if copy.state != InstallState.GONE}


def copies_awaited(keys: Iterable[str], host_id: int) -> list[AssetCopy]:
    """Those of these assets that the host is fetching, or is about to."""
    rows = AssetCopy.objects.filter(pinned__in=list(keys), host=host_id, state__in=AssetCopy.OPEN)
    return list(rows.exclude(state=InstallState.REMOVING).select_related("pinned", "host"))
