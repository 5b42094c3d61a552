"""What a command needs before it can work: Django, and a database with the right tables."""

import fcntl
import os
import sys

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from benchmarks.wording import first_line
from portal.config import ConfigError, OtherVersion


def set_up_django() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "portal.settings")
    django.setup()


def prepare(*, migrate: bool, as_portal: bool = False, as_host: bool = False) -> None:
    """Sets up Django, and migrates the database or checks that it has this version. The portal's
    version is recorded as the lab's."""
    set_up_django()
    from benchmarks.models import Lab
    from benchmarks.models.catalogue import add_shipped_stacks
    from portal import host_role

    with (settings.BENCHYARD_HOME / "migrate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        is_behind = unapplied_migrations()
        if not as_host:
            host_role.refuse_to_act_as_portal()
        if is_behind:
            if not migrate:
                raise OtherVersion(
                    f"The database {connection.settings_dict['NAME']} is not set up for this "
                    "version. Start `benchyard up` first, or mend DATABASE_URL or BENCHYARD_HOME."
                )
            apply_migrations()
        elif migrate:
            add_shipped_stacks()
            host_role.grant_if_in_use()  # this version may need other rights than the last
        if as_portal or (migrate and not Lab.objects.exists()):
            Lab.stamp()
        elif not migrate and (problem := version_problem()):
            raise OtherVersion(problem)


def apply_migrations() -> None:
    """An upgrade can take minutes, so it names each step. A new database is made in silence."""
    from portal import host_role
    from portal.upgrade import hosts_held_back

    if upgrading := bool(migration_executor().loader.applied_migrations):
        print("Upgrading the database. If this is interrupted, start it again.", file=sys.stderr)
    with hosts_held_back():
        host_role.withdraw_views()
        call_command("migrate", verbosity=int(upgrading), interactive=False, stdout=sys.stderr)
        host_role.grant_if_in_use()


def version_problem() -> str:
    from benchmarks.models import Lab

    return version_mismatch(Lab.objects.values_list("version", flat=True).first())


def version_mismatch(theirs: str | None) -> str:
    """`theirs` is the database's version, if it has one yet."""
    from benchmarks.models.lab import lab_version

    if theirs in (None, ours := lab_version()):
        return ""
    cause = f"This is Benchyard {ours}, and the database belongs to {theirs}"
    return f"{cause}. Install {theirs} here, or start the portal with {ours}."


def unapplied_migrations() -> bool:
    executor = migration_executor()
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def migration_executor() -> MigrationExecutor:
    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        cause = first_line(error)
        raise ConfigError(f"Cannot open the database (see DATABASE_URL): {cause}") from None
    if unknown := executor.loader.applied_migrations.keys() - executor.loader.graph.nodes.keys():
        raise OtherVersion(
            f"The database is from a later version of Benchyard: it has {'.'.join(min(unknown))}. "
            "Install that version here. The database is unchanged."
        )
    return executor
