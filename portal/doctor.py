"""`benchyard doctor`: what works on this host, and how to mend what does not."""

import shutil
from collections.abc import Iterator
from typing import NamedTuple

from django import db
from django.conf import settings
from django.core import mail

from benchmarks.engines import docker_probe
from benchmarks.engines.base import EngineError
from benchmarks.fleet.messages import broker_problem
from benchmarks.fleet.slurm.commands import PartitionClosed, Slurm, SlurmError
from benchmarks.hardware import disk, nvml
from benchmarks.hardware.readings import READING_FIELDS, DeviceFacts, DeviceLost
from benchmarks.models import Pool, clock
from benchmarks.reports.dashboard import unsent_mail
from benchmarks.wording import duration, size
from portal import startup
from portal.config import ConfigError

OK, NOTE, FAULT = "ok", "note", "FAULT"
_CLOCK_SECONDS = 5
_CONNECTIONS_A_HOST = 15  # of eight cards
_CONNECTIONS = """
SELECT SUM(numbackends), current_setting('max_connections')::int
    - current_setting('superuser_reserved_connections')::int
FROM pg_stat_database
"""


class Finding(NamedTuple):
    level: str
    subject: str
    text: str


def examine() -> bool:
    """Prints each finding as it comes. Returns whether none is a fault."""
    well = True
    cards: list[DeviceFacts] = []
    for check in (_gpus(cards), _docker(cards), _database(), _broker(), _mail(), _disks()):
        for level, subject, text in check:
            print(f"{level:6}{subject:13}{text}", flush=True)
            well = well and level != FAULT
    return well


def _gpus(cards: list[DeviceFacts]) -> Iterator[Finding]:
    try:
        with nvml.session():
            found, problems = nvml.discover()
            cards += found
            yield (
                Finding(OK, "Driver", found[0].driver)
                if found
                else Finding(NOTE, "Driver", "It finds no GPU that answers.")
            )
            yield from map(_card, found)
            yield from (
                Finding(FAULT, "NVML", f"{one} Reset the card, or reboot.") for one in problems
            )
    except nvml.NoDriver as error:
        yield Finding(NOTE, "Driver", f"{error} This host can run benchmarks only on its CPU.")
    except nvml.NvmlUnavailable as error:
        yield Finding(
            FAULT, "Driver", f"{error} After a driver upgrade, reboot; nvidia-smi must work."
        )


def _card(card: DeviceFacts) -> Finding:
    named = f"GPU {card.index}, {card.model}"
    try:
        reading = nvml.GpuSensor(card.id).read()
    except DeviceLost as error:
        return Finding(FAULT, "NVML", f"{named}: {error}. Reset the card, or reboot.")
    if card.problem:
        return Finding(FAULT, "NVML", f"{named}: {card.problem}")
    if lacking := [name for name in READING_FIELDS if getattr(reading, name) is None]:
        return Finding(NOTE, "NVML", f"{named}, does not report: {', '.join(lacking)}.")
    return Finding(OK, "NVML", f"{named}, gives every reading.")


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
        if unsent := unsent_mail():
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
    remedy = f"A busy host takes about {_CONNECTIONS_A_HOST}: raise PostgreSQL's max_connections."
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
