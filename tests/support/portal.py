"""A whole portal in processes of its own, driven from outside."""

import email.policy
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
import pytest

from benchmarks.engines import processes
from tests.support.needs import CACHE, eventually
from tests.support.portal_databases import PostgresDatabase, SqliteDatabase

PASSWORD = "correct horse battery"
ROOT = Path(__file__).parents[2]
BENCHYARD = Path(sys.executable).with_name("benchyard")
FINAL = ("succeeded", "failed", "cancelled")


class Portal:
    def __init__(self, folder, **environment):
        self.folder, self.home = folder, folder / "home"
        folder.mkdir(exist_ok=True)
        self.environment = {
            **{k: v for k, v in os.environ.items() if k != "DJANGO_SETTINGS_MODULE"},
            "BENCHYARD_HOME": str(self.home),
            "BENCHYARD_CACHE": str(CACHE / "stacks"),
            **environment,
        }
        self.process = self.url = self.token = None

    @property
    def output(self):
        return (self.folder / "output").read_text()

    @property
    def _database(self):
        url = self.environment.get("DATABASE_URL")
        return PostgresDatabase(url) if url else SqliteDatabase(self.home)

    def start(self, command=(BENCHYARD, "up", "--port", "0"), ready=r"ready at (\S+)/ "):
        with (self.folder / "output").open("w") as output:
            self.process = subprocess.Popen(
                command,
                env=self.environment,
                cwd=self.folder,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.wait(lambda: re.search(ready, self.output) or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.output
        self.url = re.search(ready, self.output)[1]
        return self

    def interrupt(self):
        """Ctrl-C, which a terminal sends to the whole foreground group."""
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(60)

    def command(self, *arguments, stdin="", environment=(), timeout_s=120):
        options = {
            "env": {**self.environment, **dict(environment)},
            "capture_output": True,
            "text": True,
            "timeout": timeout_s,
        }
        return subprocess.run([BENCHYARD, *arguments], input=stdin, check=False, **options)

    def add_user(self, address="owner@example.com"):
        """A new database is migrated once for each address, and copied after that."""
        database = self._database
        is_new = database.is_empty()
        if is_new and (token := database.copy_from(address)):
            self.token = token
            return self
        done = self.command("adduser", address, "--admin", "--password-stdin", stdin=PASSWORD)
        assert done.returncode == 0, done.stderr
        self.token = done.stdout.splitlines()[-1]
        if is_new:
            database.keep_as(address, self.token)
        return self

    def add_stacks(self, *stacks):
        for fields in stacks:
            self._database.add_stack(fields)
        return self

    def run_code(self, code):
        shell = [sys.executable, ROOT / "manage.py", "shell", "--command", code]
        subprocess.run(shell, env=self.environment, check=True, capture_output=True)
        return self

    @contextmanager
    def code_running(self, code):
        shell = [sys.executable, ROOT / "manage.py", "shell", "--command", code]
        with subprocess.Popen(
            shell, env=self.environment, stdout=subprocess.PIPE, text=True
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def call(self, method, path, **options):
        headers = {"Authorization": f"Bearer {self.token}"}
        url = f"{self.url}/api/v1/{path}"
        # It is plain HTTP, and loading certificates would cost more than the call.
        options |= {"timeout": 60, "trust_env": False, "verify": False}
        return httpx.request(method, url, headers=headers, **options)

    def get(self, path):
        return self.call("GET", path).raise_for_status()

    def submit(self, **fields):
        usual = {"topology": "lenet", "batch_size": 8, "repeats": 1}
        answer = self.call("POST", "requests", json={**usual, **fields})
        assert answer.status_code == 201, answer.text
        return answer.json()

    def wait(self, check, timeout_s=60):
        return eventually(check, timeout_s, lambda: self.output)

    def ended(self, request, timeout_s=120):
        path = f"requests/{request['id']}"
        self.wait(lambda: self.get(path).json()["state"] in FINAL, timeout_s)
        return self.get(path).json()

    def log(self, request, query=""):
        return self.get(f"runs/{request['runs'][0]['id']}/log{query}").text

    def mail(self):
        files = sorted(self.home.glob("mail/*.eml"))
        return [
            email.message_from_bytes(f.read_bytes(), policy=email.policy.default) for f in files
        ]

    def workloads(self):
        if not (self.home / "installation-id").exists():
            return []
        installation = (self.home / "installation-id").read_text()
        found = []
        for pid, _ in processes.labelled(installation):
            with suppress(psutil.NoSuchProcess):  # it has just ended
                found.append(psutil.Process(pid))
        return found

    def own_processes(self):
        """All that this portal started, known by its home folder or by its label."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("BENCHYARD_HOME") == str(self.home):
                    found.append(process)
        return found + self.workloads()


@contextmanager
def portal_in(folder, **environment):
    made = Portal(folder, **environment)
    try:
        yield made
        assert "Traceback" not in (made.output if made.process else "")
    finally:
        if made.process and made.process.poll() is None:
            made.interrupt()
        for process in made.own_processes():
            with suppress(psutil.Error):
                process.kill()


@pytest.fixture
def portal(tmp_path):
    """Not started yet."""
    with portal_in(tmp_path / "portal") as made:
        yield made
