"""A portal on PostgreSQL and Redis, and worker hosts that share no folder with it or each other."""

import shutil
import signal
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property

import psutil
import psycopg
import pytest

from tests.standin.lab import V100, Lab
from tests.support.gpus import REPORT
from tests.support.needs import free_port, missing
from tests.support.network import Link
from tests.support.portal import BENCHYARD, ROOT, portal_in
from tests.support.services import redis_on

SILENCE_S = 8
# With a batch of 32 it waits for its gate. It ignores SIGTERM, and notices a rival on its card.
GATED = """
import fcntl, os, signal, time, timing
signal.signal(signal.SIGTERM, signal.SIG_IGN)
card = open({folder!r} + "/" + os.environ["CUDA_VISIBLE_DEVICES"], "w")
try:
    fcntl.flock(card, fcntl.LOCK_EX | fcntl.LOCK_NB)
except OSError:
    open({folder!r} + "/doubled", "w")
print("at the gate", flush=True)
while timing.read_job()["batch_size"] == 32 and not os.path.exists({folder!r} + "/gate"):
    time.sleep(0.05)
print("through the gate", flush=True)
"""


_NEXT_MIGRATION = """
from django.db import migrations

class Migration(migrations.Migration):
    dependencies = [("benchmarks", "{last}")]
    operations = [
        migrations.RunSQL("SELECT pg_sleep(3)"),
        migrations.RunSQL("ALTER TABLE benchmarks_trial ADD COLUMN added_later integer"),
    ]
"""


def trials_of(run):
    return [(trial["state"], trial["reason"]) for trial in run["trials"]]


def wait_out_the_silence():
    """Long enough for a host that is silent, or is thought to be, to lose its runs."""
    time.sleep(SILENCE_S + 3)


class Fleet:
    def __init__(self, folder, postgres, library, parts, silence_s=SILENCE_S):
        self.folder, self.postgres, self.library, self.parts = folder, postgres, library, parts
        self.redis_port, self.redis, self.hosts = free_port(), parts.enter_context(ExitStack()), []
        self.start_redis()
        self.database = postgres()
        self.environment = {
            "DATABASE_URL": self.database,
            "REDIS_URL": f"redis://127.0.0.1:{self.redis_port}/0",
            "BENCHYARD_OFFLINE_SECONDS": str(silence_s),
        }
        self.portal = parts.enter_context(portal_in(folder / "portal", **self.environment))
        self.port = str(free_port())

    def start(self, script=None, **stack):
        script = script or GATED.format(folder=str(self.folder)) + REPORT
        fields = Lab(self.folder / "none", self.library, []).stack(script=script, **stack)
        self.portal.add_user().add_stacks(fields)
        self.start_portal()
        return self

    def start_portal(self):
        self.portal.start([BENCHYARD, "up", "--port", self.port, "--no-worker"])

    def start_redis(self):
        self.redis.enter_context(redis_on(self.redis_port, self.folder))

    @cached_property
    def host_url(self):
        return self.portal.command("host-role").stdout.rpartition("DATABASE_URL=")[2].strip()

    def add_host(self, cards=1, model=V100, **environment):
        """Its way to both services can be cut."""
        name, number = f"rack{len(self.hosts) + 1}", len(self.hosts) + 1
        own = [replace(model, uuid=f"GPU-{number}{card}000000-aaaa") for card in range(cards)]
        lab = Lab(self.folder / f"{name}-cards", self.library, own)
        links = [Link(port) for port in (self.postgres.port, self.redis_port)]
        for link in links:
            self.parts.enter_context(closing(link))
        settings = {
            **self.environment,
            "DATABASE_URL": self.host_url.replace(f":{self.postgres.port}/", f":{links[0].port}/"),
            "REDIS_URL": f"redis://127.0.0.1:{links[1].port}/0",
            "BENCHYARD_HOST_NAME": name,
            "BENCHYARD_CACHE": str(self.folder / f"{name}-cache"),
            **lab.environment,
            **environment,
        }
        host = self.parts.enter_context(portal_in(self.folder / name, **settings))
        self.parts.callback(kill_all, host)  # first, since a worker would wait for its trials
        host.name, host.lab, host.links = name, lab, links
        self.hosts.append(host)
        return start_host(host)

    def upgrade(self, hosts=None):
        """As the manual says: the portal first, then each host once it has stopped by itself."""
        self.next_version = next_version(self.folder / "next-version")
        assert self.portal.interrupt() == 0
        self.portal.environment |= self.next_version
        self.start_portal()
        for host in self.hosts if hosts is None else hosts:
            self.upgrade_host(host)

    def upgrade_host(self, host):
        assert (host.process.wait(120), "belongs to 99.0" in host.output) == (2, True), host.output
        assert "Traceback" not in host.output
        host.environment |= self.next_version
        start_host(host)

    def submit(self, **fields):
        return self.portal.submit(**{"stack": "simulated", "gpu_model": "V100", **fields})

    def at_the_gate(self, **fields):
        request = self.submit(batch_size=32, **fields)
        self.portal.wait(lambda: "at the gate" in self.portal.log(request))
        return request

    def open_gate(self):
        (self.folder / "gate").touch()

    def run_of(self, request):
        return self.portal.get(f"runs/{request['runs'][0]['id']}").json()

    def query(self, sql):
        with psycopg.connect(self.database, autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None

    def assert_settled(self, timeout_s=120):
        """Every run is final with one result or one reason, and nothing is left anywhere."""
        for unsettled in (
            "benchmarks_request WHERE finished_at IS NULL",
            "benchmarks_trial WHERE finished_at IS NULL OR in_slurm",
            "benchmarks_lease WHERE released_at IS NULL",
        ):
            self.portal.wait(
                lambda rows=unsettled: not self.query(f"SELECT id FROM {rows}"), timeout_s
            )
        results = (
            "SELECT CASE WHEN r.repeats = 1 THEN COUNT(*) ELSE SIGN(COUNT(*))::int END "
            "FROM benchmarks_trial WHERE run_id = r.id AND measurement IS NOT NULL "
            # A trial that was timed during an install or a fetch is replaced on purpose.
            "AND set_aside NOT LIKE 'Disturbed%'"
        )
        ends = self.query(f"SELECT DISTINCT state, reason != '', ({results}) FROM benchmarks_run r")
        assert set(ends) <= {("succeeded", False, 1), ("failed", True, 0), ("cancelled", True, 0)}
        for host in self.hosts:
            host.wait(lambda host=host: not (host.workloads() or list(host.home.glob("spool/*"))))
        assert not (self.folder / "doubled").exists()


def next_version(folder):
    """An environment in which Benchyard has a later version, with one more migration."""
    for package in ("accounts", "benchmarks", "portal", "static", "templates"):
        shutil.copytree(ROOT / package, folder / package)
    last = max((folder / "benchmarks/migrations").glob("[0-9]*.py"))
    last.with_name("9000_next.py").write_text(_NEXT_MIGRATION.format(last=last.stem))
    (about := folder / "benchyard-99.0.dist-info").mkdir()
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: benchyard\nVersion: 99.0\n")
    return {"PYTHONPATH": str(folder)}


def start_host(host):
    return host.start([BENCHYARD, "worker"], ready="(worker is ready)")


def kill_all(portal):
    """Benchyard's own processes. A workload is left as an orphan."""
    spared = portal.workloads()
    while alive := [one for one in portal.own_processes() if one not in spared]:
        for process in alive:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        time.sleep(0.05)
    if portal.process:
        portal.process.wait()


@contextmanager
def small_disk(folder, mib):
    """Yields a function that fills it and returns the file that does."""
    folder.mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={mib}m", "none", folder]
    if subprocess.run(mount, check=False, capture_output=True).returncode:
        missing("a small disk cannot be mounted here")

    def fill():
        with suppress(OSError), (folder / "ballast").open("ab", buffering=0) as ballast:
            while ballast.write(bytes(2**20)):
                pass
        return folder / "ballast"

    try:
        yield fill
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.fixture
def fleet(tmp_path, postgres, nvml_library):
    """Not started yet."""
    with ExitStack() as parts:
        yield Fleet(tmp_path, postgres, nvml_library, parts)
