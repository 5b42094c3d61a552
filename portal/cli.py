"""The `benchyard` command. Django is imported only by the commands that need it."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer._click import Command, Context
from typer.core import TyperGroup

from portal.client import accepting, commands, load_test, read_log, results, simulate
from portal.client.errors import BAD_INPUT, FAILED, BadInput
from portal.config import ConfigError, OtherVersion

_ALONE = "Without a portal"
_CLIENT = "Use a portal (at BENCHYARD_URL, with BENCHYARD_TOKEN)"
_SERVER = "Run a portal"


class _Commands(TyperGroup):
    """Loads the commands that need the request's model only when they are wanted: it is slow."""

    _LATE = ("submit", "check", "gate", "bisect")

    def list_commands(self, ctx: Context) -> list[str]:
        return [*self._LATE, *super().list_commands(ctx)]

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        if cmd_name not in self._LATE:
            return super().get_command(ctx, cmd_name)
        from portal.client import field_options, gating, submitting

        late = typer.Typer()
        for command in (submitting.submit, gating.gate, gating.bisect):
            late.command(cls=field_options.LenientCommand, rich_help_panel=_CLIENT)(command)
        late.command(rich_help_panel=_ALONE)(submitting.check)
        return typer.main.get_group(late).commands[cmd_name]


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib import metadata

        print(f"benchyard {metadata.version('benchyard')}")
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A benchmark portal for a GPU lab."""


app.command(rich_help_panel=_ALONE)(read_log.read_log)
app.command(rich_help_panel=_ALONE)(simulate.simulate)
app.command(rich_help_panel=_ALONE)(load_test.load_test)
app.command("import", rich_help_panel=_CLIENT)(results.import_logs)
app.command("list", rich_help_panel=_CLIENT)(commands.list_requests)
for _command in (
    commands.show,
    commands.logs,
    commands.cancel,
    commands.download,
    commands.devices,
    results.compare,
    results.baseline,
    accepting.accept,
):
    app.command(rich_help_panel=_CLIENT)(_command)


@app.command(rich_help_panel=_SERVER)
def up(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port. 0 picks a free one.")
    ] = 8000,
    bind: Annotated[
        str, typer.Option(help="The address. 0.0.0.0 serves other machines too.")
    ] = "127.0.0.1",
    worker: Annotated[bool, typer.Option(help="Run benchmarks on this machine.")] = True,
) -> None:
    """Run the whole portal until it is interrupted."""
    from portal import services, startup

    with services.listen(bind, port) as listener:
        os.environ.update(BENCHYARD_BIND=bind, BENCHYARD_PORT=str(listener.getsockname()[1]))
        startup.prepare(migrate=True, as_portal=True)
        services.run_portal(listener, worker=worker)


@app.command(rich_help_panel=_SERVER)
def worker() -> None:
    """Run this host's agent and workers, for a portal that runs elsewhere."""
    from portal import startup

    startup.set_up_django()
    from portal.host_agent import report_other_version, run_worker

    try:
        startup.prepare(migrate=False, as_host=True)
        run_worker()
    except OtherVersion as refusal:
        report_other_version(refusal)
        raise


@app.command(rich_help_panel=_SERVER)
def adduser(
    email: str,
    admin: Annotated[bool, typer.Option("--admin", help="Make an administrator.")] = False,
    password_stdin: Annotated[
        bool, typer.Option("--password-stdin", help="Read a password from standard input.")
    ] = False,
) -> None:
    """Create a verified user. The last line printed is an API token."""
    from portal import startup

    startup.prepare(migrate=True)
    from django.conf import settings
    from django.core.exceptions import ValidationError

    from accounts import audit
    from accounts.enrolment import create_verified_user
    from accounts.models import ApiToken

    password = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
    try:
        user = create_verified_user(email, password, administrator=admin)
    except ValidationError as error:
        raise ConfigError(f"Cannot add {email}: {' '.join(error.messages)}") from None
    audit.record(
        user, user, f"Added on the command line{', as an administrator' if admin else ''}."
    )
    print(f"Created {'the administrator' if admin else 'the user'} {user.email}.")
    if password is None and settings.BENCHYARD_PASSWORDS:
        print('There is no password yet; "Forgot your password?" on the sign-in page sets one.')
    print("API token, shown only now:")
    print(ApiToken.issue(user, "adduser"))


@app.command(rich_help_panel=_SERVER)
def sign_in_link(
    email: str,
    admin: Annotated[
        bool, typer.Option("--admin", help="Also make the account an active administrator.")
    ] = False,
) -> None:
    """Print a link that signs a user in once, without password, provider or second factor."""
    from portal import startup

    startup.prepare(migrate=False)
    from accounts.models import User
    from accounts.sign_in_links import VALID_FOR, link_for

    user = User.objects.filter(email=email.strip().lower(), removed=False).first()
    if user is None:
        raise ConfigError(f"There is no account for {email}. `benchyard adduser` creates one.")
    if not (user.is_active or admin):
        raise ConfigError(f"The account of {email} is not active.")
    print(f"This link signs in {user.email} once, within {VALID_FOR.seconds // 60} minutes:")
    print(link_for(user, make_administrator=admin))


@app.command(rich_help_panel=_SERVER)
def host_role(
    new_password: Annotated[
        bool, typer.Option("--new-password", help="Replace the role's password by a random one.")
    ] = False,
    password_stdin: Annotated[
        bool, typer.Option("--password-stdin", help="Read its password from standard input.")
    ] = False,
) -> None:
    """Make the database role for GPU hosts. The last line printed is their DATABASE_URL."""
    from portal import startup

    startup.prepare(migrate=True)
    from portal.host_role import make

    given = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
    print(make(given, replaces_password=new_password))


@app.command(hidden=True)
def slurm_job(trial: int) -> None:
    """Run one trial inside a Slurm job. The portal submits this."""
    from portal import config, startup, stopping

    job, stop = config.slurm_job(), stopping.Stop()
    startup.prepare(migrate=False, as_host=True)
    from benchmarks.slurm.job import run_job

    run_job(trial, *job, stop.asked)


@app.command(rich_help_panel=_SERVER)
def doctor(
    full: Annotated[
        bool, typer.Option("--full", help="Also run and check short trials on each idle device.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Say what works on this host, and how to mend what does not. Exits 1 on a fault."""
    from portal import startup

    startup.set_up_django()
    from portal.doctor import examine

    raise typer.Exit(0 if examine(full=full, as_json=as_json) else FAILED)


@app.command(rich_help_panel=_SERVER)
def backup(file: Path) -> None:
    """Write the whole lab, as it is at one moment, to a new file. The portal may be running."""
    from portal import startup

    startup.prepare(migrate=False)
    from portal.backups import write_backup

    print(f"Wrote {write_backup(file):,} rows to {file}.")


@app.command(rich_help_panel=_SERVER)
def restore(
    file: Path,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace what the database holds.")
    ] = False,
) -> None:
    """Load a backup into the database, whether that is SQLite or PostgreSQL."""
    from portal import startup

    startup.set_up_django()
    from portal.backups import restore_backup

    restored = restore_backup(file, replace=replace)
    print(f"Restored {restored.rows:,} rows from {file}.", *restored.notes, sep="\n")


def main() -> None:
    try:
        app()
    except (ConfigError, BadInput) as error:
        print(error, file=sys.stderr)
        sys.exit(BAD_INPUT)
