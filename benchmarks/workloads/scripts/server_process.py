"""A model server's process: starting it, waiting for it, and noticing that it has died."""

from __future__ import annotations

import http.client
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING, Iterator, NoReturn

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import model_servers
else:
    import model_servers

_OFFLINE = dict.fromkeys(
    (
        *("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK"),
        *("HF_HUB_DISABLE_PROGRESS_BARS", "DO_NOT_TRACK", "PYTHONUNBUFFERED"),
    ),
    "1",
)
_POLL_SECONDS = 0.1
_ANSWER_SECONDS = 30  # SGLang generates a token before it answers
_STOP_SECONDS = 5
_DYING_SECONDS = 1


def fail(what: str) -> NoReturn:
    """The runner knows these words as the reason `server_failed`, unless the log has a cause."""
    sys.exit(f"ServerError: {what}")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((model_servers.HOST, 0))
        return int(probe.getsockname()[1])


class ServerProcess:
    def __init__(self, child: subprocess.Popen[bytes], port: int) -> None:
        self._child, self._port = child, port
        self.url = f"http://{model_servers.HOST}:{port}"

    def wait_until_ready(self, limit_s: float) -> None:
        began = time.monotonic()
        while self.get("/health") is None:
            self.check_alive("before it was ready")
            if time.monotonic() - began > limit_s:
                self._child.kill()  # so that its last words stay the last
                fail(f"The server was still not ready after {limit_s:.0f} s.")
            time.sleep(_POLL_SECONDS)
        print(f"The server was ready after {time.monotonic() - began:.1f} s")

    def check_alive(self, when: str) -> None:
        if (status := self._child.poll()) is None:
            return
        if status < 0:
            fail(f"The server was ended by {signal.Signals(-status).name} {when}.")
        fail(f"The server ended with status {status} {when}.")

    def check_survives(self, when: str) -> None:
        """For when requests have failed. A server drops them a moment before it is gone."""
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_DYING_SECONDS)
        self.check_alive(when)

    def get(self, path: str) -> bytes | None:
        """None unless it answers that all is well."""
        connection = http.client.HTTPConnection(model_servers.HOST, self._port, _ANSWER_SECONDS)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("GET", path)
            answer = connection.getresponse()
            return answer.read() if answer.status == http.client.OK else None
        return None


@contextmanager
def started(command: model_servers.Command, setup: model_servers.Setup) -> Iterator[ServerProcess]:
    """The server writes to the trial's log. The engine ends whatever it leaves running."""
    print(f"Starting {shlex.join(command.words)}")
    environment = {**os.environ, **_OFFLINE, **command.environment}
    with subprocess.Popen(command.words, cwd=setup.scratch, env=environment) as child:
        try:
            yield ServerProcess(child, setup.port)
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_STOP_SECONDS)
        finally:
            child.kill()
