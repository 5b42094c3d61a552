"""The people and the fleet that tests with a database share."""

import shutil
from contextlib import closing
from datetime import timedelta

import pytest
from django.core.cache import cache
from django.test import Client

from accounts.enrolment import create_verified_user
from accounts.models import ApiToken
from benchmarks.agent.asset_copies import work_on_copy
from benchmarks.agent.checkouts import work_on_checkout
from benchmarks.agent.device_inventory import Inventory
from benchmarks.agent.installs import work_on_install
from benchmarks.dispatch.passes import dispatch
from benchmarks.models import AssetCopy, Checkout, Install, RegisteredWorkload, Stack, Trial, clock
from benchmarks.submission.intake import submit
from tests.support.database import as_a_host
from tests.support.gpus import REPORT
from tests.support.portal import PASSWORD
from tests.support.workers import execute_trial


@pytest.fixture(autouse=True)
def _clean_home(settings):
    yield
    cache.clear()
    shutil.rmtree(settings.BENCHYARD_HOME / "spool", ignore_errors=True)


@pytest.fixture(autouse=True)
def _clock_asks_afresh(monkeypatch):
    """Else a test that reads it without `db` would fail on PostgreSQL only now and then."""
    monkeypatch.setattr(clock, "_asked", None)


@pytest.fixture
def owner(db):
    return create_verified_user("owner@example.com", PASSWORD)


@pytest.fixture
def colleague(db):
    return create_verified_user("colleague@example.com", PASSWORD)


@pytest.fixture
def administrator(db):
    return create_verified_user("admin@example.com", PASSWORD, administrator=True)


def browser_of(user):
    client = Client()
    client.force_login(user)
    return client


def script_of(user):
    return Client(headers={"Authorization": f"Bearer {ApiToken.issue(user, 'test')}"})


class Yard:
    """A registered host with three stand-in cards. The test plays its workers, in process."""

    def __init__(self, lab, inventory, owner):
        self.lab, self.inventory, self.host, self.owner = lab, inventory, inventory.host, owner
        self.stack = Stack.objects.create(**lab.stack(script=REPORT))
        inventory.report()

    def use(self, **fields):
        Stack.objects.filter(pk=self.stack.pk).update(**fields)

    def register(self, *parameters, metrics=(), **fields):
        usual = {"name": "own", "title": "Own", "command": "python3 workload.py job.json"}
        workload = RegisteredWorkload.objects.create(**{**usual, "script": REPORT, **fields})
        workload.stacks.add(self.stack)
        for parameter in parameters:
            workload.parameters.create(**parameter)
        for metric in metrics:
            workload.metrics.create(**metric)
        return workload

    def submit(self, user=None, **fields):
        """Of one trial, which is all that most tests need. `repeats=None` gives the default."""
        usual = {"stack": "simulated", "topology": "lenet", "batch_size": 8, "gpu_model": "V100"}
        return submit(user or self.owner, {**usual, "repeats": 1, **fields})

    @as_a_host()
    def install(self):
        dispatch()
        for install in Install.objects.filter(state__in=["pending", "removing"]):
            work_on_install(install.pk)
        for copy in AssetCopy.objects.filter(state__in=["pending", "removing"]):
            work_on_copy(copy.pk)
        for checkout in Checkout.objects.filter(state="pending"):
            work_on_checkout(checkout.pk)

    def assigned(self, **fields):
        """The trial of a new run, not yet claimed."""
        request = self.submit(**fields)
        self.install()
        return Trial.objects.get(run__request=request)

    @as_a_host()
    def work(self):
        while True:
            self.inventory.report()
            self.install()
            if not (trials := list(Trial.objects.filter(state="assigned"))):
                return
            for trial in trials:
                execute_trial(trial.pk)

    def finished(self, **fields):
        request = self.submit(**fields)
        self.work()
        request.refresh_from_db()
        return request


@pytest.fixture
def yard(transactional_db, lab, owner, settings, hub):
    # Nothing sends its heartbeats while a test installs or runs something.
    settings.BENCHYARD_OFFLINE_AFTER = timedelta(hours=1)
    with closing(Inventory()) as inventory:
        yield Yard(lab, inventory, owner)
