"""Keeping this host's agent in step with the database that it works for."""

import os
from contextlib import ExitStack

from django.conf import settings

from benchmarks.agent.device_inventory import Impostor
from benchmarks.agent.service import Agent, AlreadyRunning, running_agent
from benchmarks.background.periodic import attempt
from benchmarks.models import Lab
from portal.config import ConfigError
from portal.startup import version_problem
from portal.stopping import Stop

_CHECK_SECONDS = 1.0


class HostAgent(ExitStack):
    """Use it from the main thread, which must outlive the workers that it starts."""

    def __init__(self) -> None:
        super().__init__()
        self._agent: Agent | None = None
        self._epoch: str | None = None

    def follow(self) -> None:
        """Starts the agent, and starts it afresh when a backup has been restored under it."""
        epoch = Lab.objects.values_list("epoch", flat=True).first() or ""
        if epoch == self._epoch:
            return
        self.close()
        self._agent = self._start()
        self._epoch = epoch
        print(self._agent.summary, flush=True)
        if os.geteuid() == 0:
            print("Running as root: the local engine's workloads will be root too.", flush=True)

    def drain(self) -> bool:
        return self._agent is None or self._agent.drain()

    def _start(self) -> Agent:
        home = settings.BENCHYARD_HOME
        try:
            return self.enter_context(running_agent())
        except AlreadyRunning:
            raise ConfigError(
                f"A worker already runs from {home}. Stop it, pass --no-worker, "
                "or set another BENCHYARD_HOME."
            ) from None
        except Impostor as error:
            raise ConfigError(str(error)) from None


def run_worker() -> None:
    stop, outdated = Stop(), ""
    with HostAgent() as agent:
        agent.follow()
        print("The worker is ready. Ctrl-C stops it.", flush=True)
        while not (outdated or stop.asked.wait(_CHECK_SECONDS)):
            if not (outdated := attempt("The version check", version_problem) or ""):
                attempt("The worker", agent.follow)
        print("Draining: running trials may finish. Ctrl-C again requeues them.", flush=True)
        now = stop.asked if outdated else stop.insisted
        while not (attempt("Draining", agent.drain) or now.wait(_CHECK_SECONDS)):
            pass
    if outdated:
        raise ConfigError(outdated)
