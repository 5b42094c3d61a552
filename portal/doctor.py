"""`benchyard doctor`: what works on this host, and how to mend what does not."""

import platform
import shutil
from collections.abc import Iterator
from functools import partial
from itertools import chain

from django import db
from django.conf import settings
from django.core import mail

from benchmarks.checkup import trials
from benchmarks.checkup.cards import Survey
from benchmarks.checkup.devices import Checkup
from benchmarks.checkup.findings import FAULT, NOTE, OK, Finding
from benchmarks.checkup.report import Report
from benchmarks.dispatch.worker_messages import broker_problem
from benchmarks.engines import docker_probe
from benchmarks.engines.base import EngineError
from benchmarks.engines.registry import available_engines, engine_named
from benchmarks.hardware import disk
from benchmarks.hardware.readings import DeviceFacts
from benchmarks.models import Pool, Stack, clock
from benchmarks.models.catalogue import shipped_stacks
from benchmarks.reports.dashboard import unsent_mail
from benchmarks.scheduling.abilities import compilation_note, only_for_workloads
from benchmarks.scheduling.fleet import DeviceView, misfit
from benchmarks.slurm.commands import PartitionClosed, Slurm, SlurmError
from benchmarks.wording import duration, size
from portal import host_role, startup
from portal.config import ConfigError

_CLOCK_SECONDS = 5
_CONNECTIONS_A_HOST = 4
_CONNECTIONS = """
SELECT SUM(numbackends), current_setting('max_connections')::int
    - current_setting('superuser_reserved_connections')::int
FROM pg_stat_database
"""


def examine(*, full: bool, as_json: bool) -> bool:
    """Prints each finding as it comes. Returns whether none is a fault."""
    report, survey = Report(as_json=as_json), Survey()
    report.add(survey.examine())
    report.add(_docker(survey.cards))
    report.add(chain(_database(), _broker(), _mail(), _disks()), private=True)
    if full:
        report.add(_checkup(survey).examine())
    return report.finish(survey, full=full)


def _checkup(survey: Survey) -> Checkup:
    engines = settings.BENCHYARD_ENGINES
    stack_for = partial(_installed_stack, _catalogue())
    return Checkup(
        survey, available_engines(), stack_for, settings.BENCHYARD_HOME, engines.base_image
    )


def _catalogue() -> list[Stack]:
    """PyTorch's first, because they start soonest, and of one framework the newest."""
    try:
        stacks = list(Stack.objects.filter(enabled=True))
    except db.Error:  # there need be no portal yet
        stacks = [Stack(name=name, **fields) for name, fields in shipped_stacks().items()]
    usable = [stack for stack in stacks if not only_for_workloads(stack.view())]
    usable.sort(key=lambda stack: stack.view().age_order, reverse=True)
    return sorted(usable, key=lambda stack: stack.framework != "pytorch")


def _installed_stack(
    catalogue: list[Stack], device: DeviceFacts, engine: str
) -> trials.Stack | None:
    view = DeviceView(
        *(device.id, device.kind, device.model, 0, settings.BENCHYARD_HOST_NAME, 0),
        machine=platform.machine(),
        engines=(engine,),
        capability=device.capability,
        driver=device.driver,
    )
    for stack in catalogue:
        if misfit(stack.view(), view, engine) or compilation_note(stack.view(), view):
            continue
        if found := engine_named(engine, settings.BENCHYARD_ENGINES).find(stack.recipe(engine)):
            return trials.Stack(
                stack.name, stack.framework, found.location, stack.source, stack.script
            )
    return None


def _docker(cards: list[DeviceFacts]) -> Iterator[Finding]:
    try:
        yield Finding(OK, "Docker", docker_probe.version())
    except EngineError as error:
        yield Finding(
            NOTE,
            "Docker",
            f"{error} Start it, or set DOCKER_HOST; until then only the local engine runs.",
        )
        return
    try:
        if cards and docker_probe.hands_over(cards[0].id):
            yield Finding(OK, "GPU runtime", "Docker accepts a request for a GPU.")
        elif cards:
            yield Finding(NOTE, "GPU runtime", "Not tried, because Docker holds no image yet.")
    except EngineError as error:
        yield Finding(
            FAULT,
            "GPU runtime",
            f"{error}. Install the NVIDIA Container Toolkit, and restart Docker.",
        )


def _database() -> Iterator[Finding]:
    try:
        if startup.unapplied_migrations():
            yield Finding(
                NOTE,
                "Database",
                "It answers, but is not set up for this version. Start `benchyard up`.",
            )
            return
        problem = startup.version_problem()
        yield Finding(FAULT if problem else OK, "Database", problem or db.connection.display_name)
        if (apart_s := abs(clock.offset().total_seconds())) > _CLOCK_SECONDS:
            yield Finding(
                NOTE,
                "Clock",
                f"It is {duration(apart_s)} from the database's, which is the one that counts.",
            )
        if db.connection.vendor == "postgresql":
            yield _connections()
        yield from map(_pool, Pool.in_use())
        if not host_role.is_connected_as() and (unsent := unsent_mail()):
            yield Finding(NOTE, "Mail", f"{unsent:,} could not be sent so far. See Admin > Mail.")
    except (ConfigError, db.Error) as error:
        yield Finding(FAULT, "Database", str(error))


def _connections() -> Finding:
    with db.connection.cursor() as cursor:
        cursor.execute(_CONNECTIONS)
        used, allowed = cursor.fetchone()
    text = f"{used:,} of the database's {allowed:,} are in use."
    if allowed - used >= _CONNECTIONS_A_HOST:
        return Finding(OK, "Connections", text)
    remedy = f"Each host takes up to {_CONNECTIONS_A_HOST}: raise PostgreSQL's max_connections."
    return Finding(NOTE, "Connections", f"{text} {remedy}")


def _pool(pool: Pool) -> Finding:
    try:
        Slurm(settings.BENCHYARD_SECRET_JOB_ENVIRONMENT).time_limit_s(pool.partition)
    except PartitionClosed as error:
        return Finding(FAULT, "Slurm", f"{pool}: {error} See Admin > Pools.")
    except SlurmError as error:
        return Finding(NOTE, "Slurm", f"{pool}: {error} Only the portal's own machine needs this.")
    return Finding(OK, "Slurm", f"{pool}: the partition {pool.partition} is up.")


def _broker() -> Iterator[Finding]:
    if problem := broker_problem():
        yield Finding(FAULT, "Broker", f"{problem} Start Redis, or mend REDIS_URL.")
    else:
        yield Finding(
            OK,
            "Broker",
            "Redis"
            if settings.CELERY_BROKER_URL.startswith("redis")
            else "Files in the home folder",
        )


def _mail() -> Iterator[Finding]:
    if not settings.BENCHYARD_SMTP:
        yield Finding(
            NOTE, "Mail", "A portal here would write it to files. Set EMAIL_URL to send it."
        )
        return
    server = f"{settings.EMAIL_HOST}:{settings.EMAIL_PORT}"
    try:
        with mail.get_connection():
            yield Finding(OK, "Mail", f"{server} answers.")
    except OSError as error:
        yield Finding(FAULT, "Mail", f"{server}: {error}. Mend EMAIL_URL; mail waits meanwhile.")


def _disks() -> Iterator[Finding]:
    for folder in (settings.BENCHYARD_HOME, settings.BENCHYARD_ENGINES.cache):
        if problem := disk.shortage(folder):
            yield Finding(FAULT, "Disk", f"{problem} The host takes no work until there is room.")
        else:
            yield Finding(OK, "Disk", f"{size(shutil.disk_usage(folder).free)} free in {folder}")
