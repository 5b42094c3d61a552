"""A child process that is kept running, and that does not outlive its parent."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from django.conf import settings
from django.utils.text import slugify

from benchmarks.background import tied_process
from benchmarks.engines.processes import group_lives, signal_group

logger = logging.getLogger(__name__)

_RESTART_PAUSE_SECONDS = 3.0
_GRACE_SECONDS = 5.0


class Child:
    """Start it from a thread that outlives it: Linux takes that thread to be the parent."""

    def __init__(self, name: str, command: Sequence[str], keep_fds: Sequence[int] = ()) -> None:
        self._name, self._command, self._keep_fds = name, command, keep_fds
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        # Its own, because a killed Celery or pip leaves its temporary files behind.
        self._scratch = settings.BENCHYARD_HOME / "tmp" / slugify(f"{name} {os.getpid()}")

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def keep_running(self) -> None:
        if self.running:
            return
        if self._process:
            if time.monotonic() - self._started_at < _RESTART_PAUSE_SECONDS:
                return
            logger.warning("%s ended with status %s; restarting.", self._name, self._process.poll())
            self.kill()
        self._started_at = time.monotonic()
        self._scratch.mkdir(parents=True, exist_ok=True)
        # A session of its own, so that Ctrl-C reaches only the parent, which stops things in order.
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", tied_process.__file__, *self._command],
            # Celery and gunicorn import from the working folder, where a user's own
            # `benchmarks` package would hide ours.
            cwd=settings.BENCHYARD_HOME,
            env={
                **os.environ,
                "TMPDIR": str(self._scratch),
                "BENCHYARD_HOME": str(settings.BENCHYARD_HOME),
                "BENCHYARD_CACHE": str(settings.BENCHYARD_ENGINES.cache),
            },
            stdin=subprocess.DEVNULL,
            pass_fds=self._keep_fds,
            start_new_session=True,
        )

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_GRACE_SECONDS)
        self.kill()

    def kill(self) -> None:
        """Returns when its own children are gone too, and have let go of their locks."""
        if self._process:
            signal_group(self._process.pid, signal.SIGKILL)
            self._process.wait()
            deadline = time.monotonic() + _GRACE_SECONDS
            while group_lives(self._process.pid) and time.monotonic() < deadline:
                time.sleep(0.02)
        shutil.rmtree(self._scratch, ignore_errors=True)
