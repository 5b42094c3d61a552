"""What the database says about itself."""

import secrets
from functools import cache
from importlib import metadata
from pathlib import Path

from django.apps import apps
from django.db import models

_OWN_APPS = ("accounts", "benchmarks")


@cache
def own_version() -> str:
    """Of the code that runs, also once another version has been installed in its place."""
    return metadata.version("benchyard")


@cache
def lab_version() -> str:
    """What a portal and its hosts must agree on. Two installs from git can have one version number
    and different tables, so it also counts the migrations."""
    folders = [Path(app.path, "migrations") for app in map(apps.get_app_config, _OWN_APPS)]
    migrations = [file for folder in folders for file in folder.glob("[0-9]*.py")]
    return f"{own_version()} (schema {len(migrations)})"


class Lab(models.Model):
    """The lab as a whole. The table has one row."""

    version = models.CharField(max_length=40, help_text="Of the portal that last started on it.")
    epoch = models.CharField(max_length=16, help_text="Changes when a backup is restored.")
    passes = models.BigIntegerField(default=0, help_text="Of the scheduler.")

    class Meta:
        constraints = [models.CheckConstraint(condition=models.Q(id=1), name="one_lab")]

    def __str__(self) -> str:
        return f"Benchyard {self.version}"

    @classmethod
    def stamp(cls, *, new_epoch: bool = False) -> None:
        changes = {"version": lab_version()} | (
            {"epoch": secrets.token_hex(8)} if new_epoch else {}
        )
        cls.objects.update_or_create(pk=1, defaults=changes)
