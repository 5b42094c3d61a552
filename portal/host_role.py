"""The PostgreSQL role of GPU hosts, which can do a host's work and nothing else.

A table that is not named here is closed to it. Of two tables that hold secrets it sees a view with
those blanked. The views are in a schema with the role's own name, which PostgreSQL searches before
`public`, so a host's queries need no change.
"""

import secrets
from collections.abc import Iterator
from urllib.parse import quote

from django.apps import apps
from django.db import ProgrammingError, connection
from django.db.models import Field, Model
from psycopg import errors, sql

from benchmarks.models.transitions import scheduling_lock
from portal.config import ConfigError

_LONGEST_NAME = 63
_SUFFIX = "_host"

# What a host keeps of its devices, installs and trials.
_WRITTEN = (
    *("Host", "Device", "Install", "AssetCopy", "Checkout", "PackageList"),
    *("Trial", "Lease", "Chunk", "TelemetryBlock", "HealthRecord"),
    *("TrialMetric", "RunMetric", "WorkHistory", "Usage"),
)
# What it needs to dispatch the next trial, and to run it. It cannot change whose code runs.
_READ = (
    *("Lab", "Stack", "Queue", "Queue_devices", "Pool", "Team", "Request", "Run", "Definition"),
    *("PinnedAsset", "ProjectCommit", "ProjectFile", "Acceptance", "CardVerdict"),
    *("Gate", "Bisection", "Span"),
)
_UPDATED = {
    "benchmarks.Lab": ("passes",),
    "benchmarks.Span": ("version",),
    "benchmarks.Stack": ("untried",),
    "benchmarks.Team": ("device_seconds", "counted_at"),
    "benchmarks.Request": (
        *("state", "cost", "chosen_hosts", "chosen_model", "last_start", "finished_at"),
    ),
    "accounts.User": ("device_seconds", "counted_at"),
}
_FIXED_IN_A_RUN = ("id", "request", "spec", "topology", "definition", "words", "searched_title")
_BLANKED = {
    "accounts.User": ("password", "email", "name"),
    "benchmarks.Project": ("url", "credential"),
}


def make(given_password: str | None, *, replaces_password: bool) -> str:
    """Makes the role, or renews its rights. Returns what to tell the administrator."""
    if connection.vendor != "postgresql":
        raise ConfigError("Hosts share a PostgreSQL database. Set DATABASE_URL to the portal’s.")
    if given_password == "":
        raise ConfigError("Standard input holds no password.")
    told, shown = "Put its password in place of PASSWORD", "PASSWORD"
    if given_password:
        _set_password(given_password)
    elif replaces_password or not _exists():
        told, shown = "Its password is shown only now", secrets.token_urlsafe(24)
        _set_password(shown)
    grant()
    server = connection.settings_dict
    place = f"{server['HOST'] or 'PORTAL'}:{server['PORT'] or 5432}/{quote(server['NAME'])}"
    return (
        f"The role {role_name()} can do a host’s work, and nothing else. {told}.\n"
        "Give each GPU host this, with a name for the server that the host can resolve:\n"
        f"DATABASE_URL=postgres://{quote(role_name())}:{shown}@{place}"
    )


def role_name() -> str:
    database: str = connection.settings_dict["NAME"]
    return database[: _LONGEST_NAME - len(_SUFFIX)] + _SUFFIX


def _exists() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [role_name()])
        return cursor.fetchone() is not None


def is_in_use() -> bool:
    """Whether `benchyard host-role` has been run on this database."""
    if connection.vendor != "postgresql":
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [role_name()])
        return cursor.fetchone() is not None and _exists()


def refuse_to_act_as_portal() -> None:
    if is_connected_as():
        raise ConfigError(
            "DATABASE_URL names the hosts’ role, which can only run a worker. Run this on the "
            "portal, with the portal’s DATABASE_URL."
        )


def is_connected_as() -> bool:
    if connection.vendor != "postgresql":
        return False
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_user = %s", [role_name()])
        return bool(cursor.fetchone()[0])


def _set_password(password: str) -> None:
    """Creates the role if it is missing. Only the password's hash is sent, or logged."""
    role, verb = sql.Identifier(role_name()), "ALTER" if _exists() else "CREATE"
    hashed = connection.connection.pgconn.encrypt_password(password.encode(), role_name().encode())
    try:
        _execute(sql.SQL(verb + " ROLE {} LOGIN PASSWORD {}").format(role, hashed.decode()))
    except ProgrammingError as error:
        if not isinstance(error.__cause__, errors.InsufficientPrivilege):
            raise
        raise ConfigError(
            "The user in DATABASE_URL may not manage roles. As PostgreSQL's superuser, run "
            f"`createuser --pwprompt {role_name()}`. Then run this again, with no options."
        ) from None


def grant() -> None:
    """Gives the role exactly the rights that this version needs."""
    role = sql.Identifier(role_name())
    with scheduling_lock():  # so that no host is in the middle of a change
        _execute(sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(role))
        _execute(sql.SQL("CREATE SCHEMA {}").format(role))
        _execute(sql.SQL("GRANT USAGE ON SCHEMA {} TO {}").format(role, role))
        everything = sql.SQL(", ").join(map(_table, apps.get_models(include_auto_created=True)))
        _execute(sql.SQL("REVOKE ALL ON {} FROM {}").format(everything, role))
        for label, blanked in _BLANKED.items():
            _execute(_view(apps.get_model(label), blanked))
        for rights, target in _rights():
            _execute(sql.SQL("GRANT {} ON {} TO {}").format(rights, target, role))


def grant_if_in_use() -> None:
    if is_in_use():
        grant()


def withdraw_views() -> None:
    """Before a migration, since PostgreSQL cannot change a column that a view shows."""
    if is_in_use():
        for label in _BLANKED:
            _execute(sql.SQL("DROP VIEW IF EXISTS {}").format(_seen_as(apps.get_model(label))))


def _rights() -> Iterator[tuple[sql.Composable, sql.Identifier]]:
    yield sql.SQL("SELECT"), sql.Identifier("django_migrations")
    for name in _WRITTEN:
        yield sql.SQL("SELECT, INSERT, UPDATE, DELETE"), _table(apps.get_model("benchmarks", name))
    for label in (*(f"benchmarks.{name}" for name in _READ), *_BLANKED):
        yield sql.SQL("SELECT"), _seen_as(apps.get_model(label))
    yield sql.SQL("INSERT, SELECT (id)"), _table(apps.get_model("accounts.Notice"))
    of_a_run = (field.name for field in apps.get_model("benchmarks.Run")._meta.concrete_fields)
    updated = {**_UPDATED, "benchmarks.Run": tuple(set(of_a_run).difference(_FIXED_IN_A_RUN))}
    for label, names in updated.items():
        model = apps.get_model(label)
        columns = [_column(field) for field in model._meta.concrete_fields if field.name in names]
        yield sql.SQL("UPDATE ({})").format(sql.SQL(", ").join(columns)), _seen_as(model)


def _view(model: type[Model], blanked: tuple[str, ...]) -> sql.Composed:
    columns = sql.SQL(", ").join(
        sql.SQL("''::text AS {}").format(_column(field))
        if field.name in blanked
        else _column(field)
        for field in model._meta.concrete_fields
    )
    return sql.SQL("CREATE VIEW {} AS SELECT {} FROM {}").format(
        _seen_as(model), columns, _table(model)
    )


def _seen_as(model: type[Model]) -> sql.Identifier:
    if model._meta.label in _BLANKED:
        return sql.Identifier(role_name(), model._meta.db_table)
    return _table(model)


def _table(model: type[Model]) -> sql.Identifier:
    return sql.Identifier(model._meta.db_table)


def _column(field: "Field[object, object]") -> sql.Identifier:
    return sql.Identifier(field.column or "")


def _execute(statement: sql.Composed) -> None:
    with connection.cursor() as cursor:
        cursor.execute(statement.as_string())
