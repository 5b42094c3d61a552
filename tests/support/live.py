"""One running portal for all the tests that neither stop it nor change its settings."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.standin.lab import A100, BLIND, V100, Lab
from tests.support.portal import portal_in

CARDS = [V100, A100, BLIND]


@pytest.fixture(scope="session")
def _running_portal(tmp_path_factory, nvml_library):
    """With a copy of its database from before any test."""
    folder = tmp_path_factory.mktemp("live")
    lab = Lab(folder / "cards", nvml_library, CARDS)
    with (
        portal_in(folder / "portal", BENCHYARD_HOST_NAME="rack1", **lab.environment) as portal,
        closing(sqlite3.connect(":memory:")) as pristine,
    ):
        portal.add_user().start().lab = lab
        portal.environment.update(BENCHYARD_URL=portal.url, BENCHYARD_TOKEN=portal.token)
        portal.wait(lambda: len(portal.get("devices").json()) == len(CARDS) + 1)
        with _database_of(portal) as database:
            database.backup(pristine)
        yield portal, pristine


@pytest.fixture
def live(_running_portal):
    """As new, with the user owner@example.com and the stand-in cards `live.lab` on host rack1."""
    portal, pristine = _running_portal
    environment, earlier_output = dict(portal.environment), portal.output
    yield portal
    portal.environment = environment
    _end_all_work(portal)
    pristine.execute("UPDATE benchmarks_host SET seen_at = datetime('now')")
    pristine.commit()
    with _database_of(portal) as database:
        pristine.backup(database)
    for leftover in (*portal.home.glob("mail/*"), *portal.lab.folder.glob("GPU-*")):
        leftover.unlink()
    shutil.rmtree(portal.home / "rate-limits", ignore_errors=True)
    assert "Traceback" not in portal.output.removeprefix(earlier_output)


def _database_of(portal):
    return closing(sqlite3.connect(portal.home / "benchyard.sqlite3", timeout=60))


def _end_all_work(portal):
    def ids(rows):
        with _database_of(portal) as database:
            return [pk for (pk,) in database.execute(f"SELECT id FROM {rows}")]

    for request in ids("benchmarks_request WHERE finished_at IS NULL"):
        portal.call("POST", f"requests/{request}/cancel")
    for unsettled in (
        "benchmarks_request WHERE finished_at IS NULL",
        "accounts_notice",
        "benchmarks_lease WHERE released_at IS NULL",
        "accounts_mail WHERE sent_at IS NULL",
    ):
        portal.wait(lambda rows=unsettled: not ids(rows))
    portal.wait(lambda: not list(portal.home.glob("spool/*")))
