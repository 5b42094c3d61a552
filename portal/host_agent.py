"""Keeping this host's agent in step with the database that it works for."""

import os
from contextlib import ExitStack, closing, suppress

from django import db
from django.conf import settings

from benchmarks.agent.device_inventory import Impostor
from benchmarks.agent.service import Agent, AlreadyRunning, running_agent
from benchmarks.background.connection_pool import ConnectionPool
from benchmarks.background.periodic import attempt
from benchmarks.models import Host, Lab
from benchmarks.models.prepared import Prepared
from portal.config import ConfigError, OtherVersion
from portal.startup import version_mismatch
from portal.stopping import Stop

_CHECK_SECONDS = 2.0
_DRAIN_CHECK_SECONDS = 1.0
_CONNECTIONS = 3  # the install worker has a fourth while it works
_VERSION_AND_EPOCH = Prepared(lambda: Lab.objects.values_list("version", "epoch"))


class HostAgent:
    """Use it from the main thread, which must outlive the workers that it starts."""

    def __init__(self) -> None:
        self._agent: Agent | None = None
        self._epoch: str | None = None
        self._running, self._connections = ExitStack(), ConnectionPool(_CONNECTIONS)

    def follow(self) -> str:
        """Starts the agent, and starts it afresh when a backup has been restored under it.

        If the database belongs to another version, it does neither, and returns why.
        """
        with self._connections.borrowed():
            [(version, epoch)] = _VERSION_AND_EPOCH.raw_rows() or [(None, "")]
            if not (mismatch := version_mismatch(version)) and epoch != self._epoch:
                self._running.close()
                self._agent, self._epoch = self._start(), epoch
                print(self._agent.summary, flush=True)
                if os.geteuid() == 0:
                    warning = "Running as root: the local engine's workloads will be root too."
                    print(warning, flush=True)
        return mismatch

    def drain(self) -> bool:
        with self._connections.borrowed():
            return self._agent is None or self._agent.drain()

    def close(self) -> None:
        with closing(self._connections), self._connections.borrowed():
            self._running.close()

    def _start(self) -> Agent:
        home = settings.BENCHYARD_HOME
        try:
            return self._running.enter_context(running_agent(self._connections))
        except AlreadyRunning:
            raise ConfigError(
                f"A worker already runs from {home}. Stop it, pass --no-worker, "
                "or set another BENCHYARD_HOME."
            ) from None
        except Impostor as error:
            raise ConfigError(str(error)) from None


def report_other_version(refusal: OtherVersion) -> None:
    """So that the Fleet page says why this host takes no work. Its next heartbeat clears that."""
    own = Host.objects.filter(installation=settings.BENCHYARD_ENGINES.installation)
    with suppress(db.Error):  # a new database has no such table
        own.update(problem=str(refusal))


def run_worker() -> None:
    db.connection.close()  # the agent has its own
    stop = Stop()
    with closing(HostAgent()) as agent:
        if outdated := agent.follow():
            raise OtherVersion(outdated)
        print("The worker is ready. Ctrl-C stops it.", flush=True)
        while not (outdated or stop.asked.wait(_CHECK_SECONDS)):
            outdated = attempt("The worker", agent.follow) or ""
        if outdated:
            print(outdated, flush=True)
        print("Draining: running trials may finish. Ctrl-C again requeues them.", flush=True)
        now = stop.asked if outdated else stop.insisted
        while not (attempt("Draining", agent.drain) or now.wait(_DRAIN_CHECK_SECONDS)):
            pass
    if outdated:
        raise OtherVersion(outdated)
