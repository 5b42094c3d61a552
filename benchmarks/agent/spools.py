"""Where this host keeps its jobs' spools."""

from pathlib import Path

from django.conf import settings

from benchmarks.runner.spool import Spool


def spool_of(job: str) -> Spool:
    return Spool(_root() / job)


def spooled_jobs() -> list[str]:
    return [folder.name for folder in _root().glob("*")]


def _root() -> Path:
    return Path(settings.BENCHYARD_HOME, "spool")
