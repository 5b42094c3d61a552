"""Starting what `deploy/` holds: the Compose file, and the commands of the systemd units."""

import configparser
import io
import json
import re
import shlex
import subprocess
from contextlib import ExitStack

import httpx
import pytest
import yaml

from benchmarks.engines.base import EngineSettings
from benchmarks.engines.installer import install
from benchmarks.engines.recipe import Recipe
from benchmarks.models.catalogue import shipped_stacks
from tests.portal.test_deployment import output_of
from tests.standin.lab import V100
from tests.support.docker import private_engine
from tests.support.gpus import REPORT
from tests.support.needs import CACHE, eventually, free_port, program
from tests.support.portal import BENCHYARD, ROOT
from tests.support.services import redis_on

pytestmark = [pytest.mark.slow, pytest.mark.full]

BASE_IMAGE = "python:3.11-slim-bookworm"
CAFFE = ["--stack=caffe-cpu", "--gpu-model=cpu", "--iterations=3"]
# No registry is within reach, so Debian's packages stand in for the images of the two services.
_APT = "RUN apt-get update && apt-get install --yes --no-install-recommends"
SERVICES = {
    "redis:7": f"{_APT} redis-server\nRUN echo 'protected-mode no' > /redis.conf\n"
    'ENTRYPOINT ["sh", "-c", "exec $0 /redis.conf \\"$@\\""]',
    "postgres:16": f"{_APT} postgresql && install -d -o postgres -m 700 /var/lib/postgresql/data\n"
    "USER postgres\nENV PATH=/usr/lib/postgresql/15/bin:$PATH PGDATA=/var/lib/postgresql/data\n"
    "CMD printenv POSTGRES_PASSWORD > /tmp/password"
    " && initdb -U $POSTGRES_USER --pwfile /tmp/password -A scram-sha-256 -E UTF8"
    " && echo 'host all all all scram-sha-256' >> $PGDATA/pg_hba.conf"
    ' && echo "CREATE DATABASE $POSTGRES_USER" | postgres --single postgres'
    " && exec postgres -h '*'",
}


@pytest.fixture(scope="module")
def images(docker_engine):
    """Under the names that the Compose file uses. They stay: their layers serve the next run."""
    client = docker_engine.client
    client.api.tag(docker_engine.base_image, *BASE_IMAGE.split(":"))
    for tag, steps in SERVICES.items():
        dockerfile = io.BytesIO(f"FROM {BASE_IMAGE}\n{steps}\n".encode())
        client.images.build(fileobj=dockerfile, tag=tag, network_mode="host", rm=True)
    build = ["build", "--network=host", "-f", "deploy/Dockerfile", "-t", "benchyard", "."]
    output_of(program("docker"), "-H", docker_engine.url, *build, cwd=ROOT)


def submit(entering, url, token, *options):
    """Returns the one run, which must succeed."""
    command = [BENCHYARD, "submit", "--topology=lenet", "--batch-size=8", "--repeats=1", *options]
    command += ["--wait", "--json"]
    environment = {"BENCHYARD_URL": url, "BENCHYARD_TOKEN": token}
    done = subprocess.run([*entering, *command], env=environment, capture_output=True, timeout=900)
    assert done.stdout, done.stderr
    [run] = json.loads(done.stdout)["runs"]
    assert (run["state"], done.returncode) == ("succeeded", 0), run["detail"]
    assert run["training_throughput"] > 0
    return run


def compose_file_for(engine, lab, folder):
    """Only its worker changes: it gets this engine's socket, and a stand-in for CDI's cards."""
    described = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())
    worker = described["services"]["worker"]
    del worker["deploy"]
    socket = engine.url.removeprefix("unix://")
    worker["volumes"] = [re.sub("^/var/run/docker.sock", socket, one) for one in worker["volumes"]]
    worker["volumes"] += [f"{path}:{path}" for path in (lab.folder, lab.library.parent)]
    worker["environment"] |= lab.environment
    (folder / "assets").mkdir()
    (file := folder / "compose.yaml").write_text(yaml.safe_dump(described))
    return file


def test_compose_file_runs_benchmarks_in_docker(docker_engine, images, lab, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_engine.url)
    caffe = Recipe.parse(shipped_stacks()["caffe-cpu"]["docker_recipe"], "docker")
    # Built here, since the lab's own network leads nowhere.
    install("docker", EngineSettings("tests", CACHE, BASE_IMAGE, "host"), caffe, "caffe", print)
    on_the_card = lab.with_only(V100).stack(
        script=f"{REPORT}timing.emit('environment', given=os.environ['NVIDIA_VISIBLE_DEVICES'])",
        docker_recipe={"image": BASE_IMAGE},
        local_recipe=None,
    )
    with ExitStack() as parts:
        parts.enter_context(docker_engine.stopped())
        engine = parts.enter_context(private_engine("docker", with_hook=True, own_network=True))
        file = compose_file_for(engine, lab, tmp_path)
        passwords = {"POSTGRES_PASSWORD": "x1", "HOST_PASSWORD": "x2", "DOCKER_HOST": engine.url}

        def compose(*words):
            whole = [program("docker-compose"), "-p", "benchyard", "-f", file, *words]
            return output_of(*whole, env={**passwords, "PATH": "/usr/bin"}, timeout=600)

        def in_the_portal(*command):
            return compose("exec", "-T", "portal", *command)

        parts.callback(compose, "down", "--volumes")
        compose("up", "--detach", "--no-build")
        eventually(lambda: "worker is ready" in compose("logs"), 300, lambda: compose("logs"))
        assert "Create the first administrator" in compose("logs", "portal")
        token = in_the_portal("benchyard", "adduser", "owner@example.com").split()[-1]
        code = f"--command=Stack.objects.create(**{on_the_card!r})"
        in_the_portal("django-admin", "shell", "--settings=portal.settings", code)
        portal = (engine.entering_its_network, "http://localhost:8000", token)
        assert submit(*portal, *CAFFE)["engine"] == "docker"
        [trial] = submit(*portal, "--stack=simulated")["trials"]
        assert trial["environment"]["given"] == V100.uuid
        in_the_portal("benchyard", "backup", "/data/lab.zip")
        assert "Traceback" not in compose("logs")


class Machine:
    """A container of the portal's image, which has Benchyard where the manual installs it."""

    def __init__(self, docker_engine, parts, settings):
        self._container = docker_engine.client.containers.run(
            "benchyard",
            ["infinity"],
            **{"entrypoint": "sleep", "user": "root", "network_mode": "host", "init": True},
            detach=True,
        )
        parts.callback(self._container.remove, force=True, v=True)
        self.settings = settings  # what /etc/benchyard.env holds
        self.shell("/usr/sbin/useradd --system --create-home benchyard")

    def shell(self, script):
        status, output = self._container.exec_run(["sh", "-ec", script])
        assert status == 0, output.decode()
        return output.decode()

    def as_the_service(self, unit, command, **more):
        """A shell line that runs the command as systemd would, without the image's settings."""
        own = unit["Environment"].replace("%S", "/var/lib").replace("%C", "/var/cache").split()
        usual = {"HOME": "/home/benchyard", "USER": "benchyard", "PATH": "/usr/bin:/bin"}
        named = [f"{name}={value}" for name, value in {**usual, **self.settings, **more}.items()]
        user = f"--reuid={unit['User']} --regid={unit['User']} --init-groups --no-new-privs"
        return f"cd / && exec setpriv {user} env -i {shlex.join([*named, *own])} {command}"

    def start(self, name, ready):
        """Returns the unit's settings."""
        file = configparser.ConfigParser(interpolation=None)
        file.read(ROOT / "deploy" / name)
        unit = file["Service"]
        folders = f"/var/lib/{unit['StateDirectory']} /var/cache/{unit['CacheDirectory']}"
        self.shell(f"install -d -o {unit['User']} {folders} && touch /output")
        started = f"echo $$ > /pid; {self.as_the_service(unit, unit['ExecStart'])}"
        script = f"sh -c {shlex.quote(started)} > /output 2>&1; echo status $? >> /output"
        self._container.exec_run(["sh", "-c", script], detach=True)
        eventually(lambda: ready in self.output, 300, lambda: self.output)
        return unit

    @property
    def output(self):
        return self.shell("cat /output")


def test_systemd_units_commands_run_a_benchmark_unprivileged(
    docker_engine, images, postgres, tmp_path
):
    with ExitStack() as parts:
        port, redis_url = free_port(), parts.enter_context(redis_on(free_port(), tmp_path))
        settings = {"DATABASE_URL": postgres(), "REDIS_URL": redis_url}
        portal = Machine(docker_engine, parts, settings)
        # The unit's own port, 8000, may be taken on this machine.
        portal.shell(
            "cd /opt/benchyard/bin && mv benchyard real && "
            f"""echo '#!/bin/sh\n[ $1 = up ] && set -- "$@" --port {port}\n"""
            """exec /opt/benchyard/bin/real "$@"' > benchyard && chmod +x benchyard"""
        )
        unit, url = portal.start("benchyard.service", "is ready"), f"http://127.0.0.1:{port}"
        for path in ("accounts/login/", "static/benchyard/base.css", "api/v1/docs"):
            assert httpx.get(f"{url}/{path}", trust_env=False).status_code == 200

        def command(words):
            return portal.shell(
                portal.as_the_service(unit, f"/opt/benchyard/bin/benchyard {words}")
            )

        token = command("adduser owner@example.com").split()[-1]
        hosts_url = command("host-role").rpartition("DATABASE_URL=")[2].strip()
        host = Machine(docker_engine, parts, {**settings, "DATABASE_URL": hosts_url})
        worker = host.start("benchyard-worker.service", "worker is ready")
        assert submit([], url, token, *CAFFE)["engine"] == "local"
        assert host.shell("stat -c %U /proc/$(cat /pid)").strip() == "benchyard"

        stop = worker["ExecStop"].removeprefix("-")
        host.shell(host.as_the_service(worker, stop, MAINPID=host.shell("cat /pid").strip()))
        portal.shell("kill $(cat /pid)")
        for machine in (host, portal):
            eventually(lambda machine=machine: "status" in machine.output.splitlines()[-1])
            assert machine.output.endswith("status 0\n"), machine.output
            assert "Traceback" not in machine.output
