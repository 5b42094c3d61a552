"""What each part measures on: new services, and portals with stand-in cards."""

import itertools
import json
import math
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import httpx
import psutil

from tests.standin.lab import A100, Lab, build_library
from tests.support.needs import free_port
from tests.support.portal import PASSWORD, ROOT, portal_in
from tests.support.services import Postgres, redis_on

SETUPS = ("postgresql", "embedded")  # the first with Redis


class Rig:
    def __init__(self, setup, folder, parts):
        self.folder, self.parts, self._numbers = folder, parts, itertools.count()
        self.library, self.postgres, self.redis_url = build_library(folder), None, None
        if setup == "postgresql":
            data = parts.enter_context(tempfile.TemporaryDirectory(prefix="benchyard-postgres-"))
            self.postgres = Postgres(data, options=())
            parts.enter_context(self.postgres.running)
            self.postgres.start()
            self.redis_url = parts.enter_context(redis_on(free_port(), folder))

    @staticmethod
    def cards(count):
        return [replace(A100, uuid=f"{A100.uuid[:-2]}{number:02}") for number in range(count)]

    def portal(self, gpus=1, with_user=True, **environment):
        """Not yet started. Its `lab` has the cards."""
        folder = self.folder / f"portal-{next(self._numbers)}"
        lab = Lab(folder / "cards", self.library, self.cards(gpus))
        settings = {"DOCKER_HOST": f"unix://{folder}/no-docker", **lab.environment, **environment}
        if self.postgres:
            settings |= {"DATABASE_URL": self.postgres(), "REDIS_URL": self.redis_url}
        portal = self.parts.enter_context(portal_in(folder, **settings))
        portal.lab = lab
        return portal.add_user() if with_user else portal


@contextmanager
def open_rig(setup):
    with tempfile.TemporaryDirectory(prefix="benchyard-bench-") as folder, ExitStack() as parts:
        yield Rig(setup, Path(folder), parts)


@contextmanager
def frozen(portal):
    """All its own processes stand still meanwhile. Its workloads go on."""
    workloads = portal.workloads()
    processes = [one for one in portal.own_processes() if one not in workloads]
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.Error):
                process.resume()


def inside(portal, function, *arguments):
    """Calls a function of this package in a process that has the portal's database."""
    module, _, name = function.rpartition(".")
    code = (
        "import django, json; django.setup();"
        f"from tests.bench.{module} import {name}; print(json.dumps({name}(*{arguments!r})))"
    )
    environment = {**portal.environment, "DJANGO_SETTINGS_MODULE": "portal.settings"}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=ROOT, stdout=subprocess.PIPE, check=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def client_of(portal, **options):
    """Signed in for the pages, and with a token for the API."""
    headers = {"Authorization": f"Bearer {portal.token}"}
    client = httpx.Client(
        base_url=portal.url, headers=headers, timeout=600, trust_env=False, **options
    )
    form = client.get("/", follow_redirects=True)
    fields = {"login": "owner@example.com", "password": PASSWORD}
    answer = client.post(
        form.url, data={**fields, "csrfmiddlewaretoken": client.cookies["csrftoken"]}
    )
    assert answer.is_redirect, answer.text
    return client


def p95(values):
    return sorted(values)[math.ceil(0.95 * len(values)) - 1]


def ms(seconds):
    return f"{1000 * seconds:,.0f} ms"


def spread(values):
    if len(values) == 1:
        return f"{ms(values[0])}, once"
    return f"median {ms(statistics.median(values))}, p95 {ms(p95(values))}, of {len(values)}"
