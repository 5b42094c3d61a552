"""Private Redis, PostgreSQL and SMTP servers on loopback."""

import email.policy
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
import pytest
from aiosmtpd.controller import Controller

from tests.support.needs import eventually, free_port, listens, missing, program


@contextmanager
def server(command, log, stop=signal.SIGTERM, **options):
    with (
        Path(log).open("ab") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            yield process
        finally:
            process.send_signal(stop)


@contextmanager
def redis_on(port, folder):
    command = [program("redis-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with server(command, folder / "redis.log", cwd=folder):
        eventually(lambda: listens(port))
        yield f"redis://127.0.0.1:{port}/0"


class Postgres:
    """Call it for the address of a new, empty database."""

    def __init__(self, folder, options=("-F",)):
        """By default it never waits for the disk. A folder that was used before keeps its data."""
        self.options = options
        found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [program("initdb")]
        self.tools, self.folder, self.port = Path(found[-1]).resolve().parent, folder, free_port()
        self.as_user, self.running = {"cwd": folder}, ExitStack()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            self.as_user["user"] = "nobody"
        initdb = [
            self.tools / "initdb",
            "-D",
            "data",
            "-U",
            "test",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "-N",
        ]
        if Path(folder, "data").exists():
            return
        if error := subprocess.run(
            initdb, capture_output=True, check=False, **self.as_user
        ).returncode:
            missing(f"initdb ended with status {error}")

    def __call__(self):
        url, name = f"postgres://test@127.0.0.1:{self.port}", f"db_{secrets.token_hex(4)}"
        with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{url}/{name}"

    def start(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port)]
        command = [
            self.tools / "postgres",
            "-D",
            "data",
            *address,
            "-k",
            self.folder,
            *self.options,
        ]
        self.running.enter_context(
            server(command, f"{self.folder}/log", signal.SIGINT, **self.as_user)
        )
        eventually(self.is_ready)

    def is_ready(self):
        command = [self.tools / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        return subprocess.run(command, check=False).returncode == 0

    def stop(self):
        self.running.close()


@pytest.fixture(scope="session")
def postgres():
    with tempfile.TemporaryDirectory(prefix="benchyard-postgres-") as folder:
        made = Postgres(folder)
        with made.running:
            made.start()
            yield made


class Smtp:
    def __init__(self):
        self.port, self.messages, self._controller = free_port(), [], None

    async def handle_DATA(self, server, session, envelope):
        self.messages.append(
            email.message_from_bytes(envelope.content, policy=email.policy.default)
        )
        return "250 OK"

    def start(self):
        self._controller = Controller(self, hostname="127.0.0.1", port=self.port)
        self._controller.start()

    def stop(self):
        if self._controller:
            self._controller.stop()


@pytest.fixture
def smtp():
    """Down until the test starts it."""
    mail_server = Smtp()
    yield mail_server
    mail_server.stop()
