"""What the database says about itself."""

import secrets
from functools import cache
from importlib import metadata

from django.db import models


@cache
def own_version() -> str:
    """Of the code that runs, also once another version has been installed in its place."""
    return metadata.version("benchyard")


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
        changes = {"version": own_version()} | (
            {"epoch": secrets.token_hex(8)} if new_epoch else {}
        )
        cls.objects.update_or_create(pk=1, defaults=changes)
