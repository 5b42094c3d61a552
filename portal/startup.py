"""What a command needs before it can work: Django, and a database with the right tables."""

import fcntl
import os

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from portal.config import ConfigError


def prepare(*, migrate: bool) -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()
    from benchmarks.models.catalogue import add_shipped_stacks

    with (settings.BENCHYARD_HOME / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if _unapplied_migrations():
            if not migrate:
                raise ConfigError(
                    "The database is not set up for this version. Start `benchyard up` first."
                )
            call_command("migrate", verbosity=0, interactive=False)
        elif migrate:
            add_shipped_stacks()


def _unapplied_migrations() -> bool:
    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        cause = str(error).strip().partition("\n")[0]
        raise ConfigError(f"Cannot open the database (see DATABASE_URL): {cause}") from None
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))
