"""Downloads that are so large that they are made in the background."""

import secrets
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Literal

from django.conf import settings
from django.db import models, transaction
from django.urls import reverse

from accounts.models import User
from benchmarks.models.background_jobs import BackgroundJob
from benchmarks.models.typed_json import TypedJSONField

KEPT_FOR = timedelta(days=1)


@dataclass(frozen=True)
class Order:
    """What a download of runs is to hold."""

    kind: Literal["request", "history", "comparison"]
    name: str
    extension: str
    sources: list[list[int]]  # ids of runs, in order; only a comparison has more than one list
    request_ids: list[int]  # of those runs
    about: list[tuple[str, str]]  # for a workbook's last sheet
    across: str = ""  # as in a comparison

    @property
    def run_ids(self) -> list[int]:
        return [pk for source in self.sources for pk in source]


def new_stored_name() -> str:
    """It is not the row's id, which a restored database may give to another export."""
    return secrets.token_hex(16)


def exports_folder() -> Path:
    return Path(settings.BENCHYARD_HOME, "exports")


class Export(BackgroundJob):
    owner = models.ForeignKey(User, models.CASCADE, related_name="exports")
    file_name = models.CharField(max_length=100)
    runs = models.PositiveIntegerField()
    order = TypedJSONField(Order)
    order_digest = models.CharField(max_length=64, help_text="To know the same order again.")
    stored_name = models.CharField(max_length=32, default=new_stored_name)
    expires_at = models.DateTimeField(null=True, help_text="Set when it ends.")

    def __str__(self) -> str:
        return self.file_name

    def get_absolute_url(self) -> str:
        return reverse("large-export", args=[self.pk])

    @property
    def path(self) -> Path:
        return exports_folder() / self.stored_name

    def discard(self) -> None:
        self.delete()
        transaction.on_commit(partial(self.path.unlink, missing_ok=True))
