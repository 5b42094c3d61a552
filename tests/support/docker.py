"""Private Docker engines that leave the machine's network alone, and a base image for them."""

import hashlib
import json
import os
import ssl
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import docker
import pytest

from tests.support.needs import CACHE, eventually, free_port, listens, missing, program
from tests.support.services import server

_CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


@dataclass
class Docker:
    url: str
    client: docker.DockerClient
    base_image: str
    running: ExitStack
    start: Callable[[], None]

    @contextmanager
    def stopped(self):
        self.running.close()
        try:
            yield
        finally:
            self.start()

    @property
    def environment(self):
        return {
            "DOCKER_HOST": self.url,
            "BENCHYARD_BASE_IMAGE": self.base_image,
            "BENCHYARD_BUILD_NETWORK": "host",
        }

    @property
    def entering_its_network(self):
        """Goes before a command."""
        pid = Path(self.url.removeprefix("unix://")).with_name("pid").read_text()
        return [program("nsenter"), f"--net=/proc/{pid}/ns/net"]

    def containers(self):
        return self.client.api.containers(all=True)


@pytest.fixture(scope="session")
def docker_engine():
    """It accepts GPU requests, as any engine does that finds NVIDIA's hook on its PATH."""
    with private_engine("docker", with_hook=True) as engine:
        yield engine


@pytest.fixture
def docker_without_gpus():
    with private_engine("docker-without-gpus", with_hook=False) as engine:
        yield engine


@contextmanager
def private_engine(name, with_hook, own_network=False):
    """With `own_network` it has bridges, in a network namespace from which nothing leads out."""
    dockerd = program("dockerd")
    if os.geteuid() != 0:
        missing("a private Docker engine needs root")
    with tempfile.TemporaryDirectory(prefix="by-docker-") as temporary:
        folder = Path(temporary)
        if with_hook:
            (folder / "nvidia-container-runtime-hook").symlink_to(program("true"))
        (folder / "daemon.json").write_text("{}")
        url, log = f"unix://{folder}/socket", folder / "log"
        command = [
            *(dockerd, f"--host={url}", f"--data-root={CACHE / name}"),
            *(f"--exec-root={folder}/exec", f"--pidfile={folder}/pid"),
            f"--config-file={folder}/daemon.json",
            *("--bridge=none", "--ip6tables=false", "--shutdown-timeout=2"),
        ]
        if own_network:
            with_loopback = f'{program("ip")} link set lo up && exec "$@"'
            command = [program("unshare"), "--net", "sh", "-c", with_loopback, "sh", *command]
        else:
            command += ["--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        path = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}
        running = ExitStack()

        def start():
            log.write_text("")
            process = running.enter_context(server(command, log, env=path))
            eventually(lambda: process.poll() is not None or "API listen on" in log.read_text())
            if process.poll() is not None:
                missing(f"Docker does not start here: {log.read_text()[-300:]}")

        try:
            with running:
                start()
                with closing(docker.DockerClient(url, timeout=300)) as client:
                    for left in client.api.containers(all=True):  # by a test run that was killed
                        client.api.remove_container(left["Id"], v=True, force=True)
                    yield Docker(url, client, _base_image(client), running, start)
        finally:
            for mount in folder.glob("exec/netns/*"):  # a build on the host's network leaves it
                subprocess.run(["umount", mount], check=False, capture_output=True)


def _base_image(client):
    """Debian with Python, made here because no registry may be within reach."""
    certificates = Path(ssl.get_default_verify_paths().cafile or _CERTIFICATES)
    tag = hashlib.sha256(certificates.read_bytes()).hexdigest()[:12]
    if not client.images.list(f"benchyard-test-base:{tag}"):
        tar = CACHE / f"base-{tag}.tar"
        if not tar.exists():
            command = [
                *(program("mmdebstrap"), "--quiet", "--variant=apt", "--format=tar"),
                "--include=python3,python3-venv,ca-certificates",
                f"--customize-hook=upload {certificates} {_CERTIFICATES}",
            ]
            subprocess.run([*command, "bookworm", f"{tar}.draft"], check=True)
            Path(f"{tar}.draft").rename(tar)
        changes = [f"ENV {name}={_CERTIFICATES}" for name in ("PIP_CERT", "SSL_CERT_FILE")]
        changes.append("ENV PATH=/usr/local/bin:/usr/bin:/bin")
        with tar.open("rb") as file:
            client.api.import_image_from_data(file, "benchyard-test-base", tag, changes=changes)
    return f"benchyard-test-base:{tag}"


@pytest.fixture
def registry(tmp_path):
    port = free_port()
    storage = {"filesystem": {"rootdirectory": str(tmp_path / "registry")}}
    config = {"version": "0.1", "storage": storage, "http": {"addr": f"127.0.0.1:{port}"}}
    (tmp_path / "registry.yml").write_text(json.dumps(config))
    with server([program("docker-registry"), "serve", tmp_path / "registry.yml"], tmp_path / "log"):
        eventually(lambda: listens(port))
        yield f"127.0.0.1:{port}"
