"""`scripts/demo`: a throwaway portal on simulated GPUs."""

import argparse
import ctypes
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

from tests.standin.lab import A100, BLIND, V100, Lab, build_library
from tests.standin.profiles import faulty_server

EMAIL, SERVER = "demo@example.com", "new-server"
BENCHYARD = Path(sys.executable).with_name("benchyard")
SCALING = {
    **{"name": "Scaling", "framework": "pytorch", "topology": "resnet_50", "batch_size": 32},
    **{"host": SERVER, "gpus": [1, 2, 4, 8], "iterations": 70, "repeats": 2},
}
FIRST_REQUESTS = [
    {"topology": "googlenet", "batch_size": 32, "gpu_model": "all", "profiling": True},
    {"topology": "vgg_19", "batch_size": [32, 512], "gpu_model": "A100"},
    {
        **{"name": "An upgrade test", "topology": "resnet_50", "batch_size": 32},
        **{"gpu_model": "A100", "stack": ["simulated-gpu", "simulated-slower"]},
        **{"repeats": "auto", "iterations": 40, "profiling": True},
    },
]


def fill(lab):
    """Registers the simulated fleet, invents its past and queues some work, so no page is empty."""
    from portal import startup

    startup.prepare(migrate=True)
    from accounts.enrolment import create_verified_user
    from benchmarks.agent.device_inventory import Inventory
    from benchmarks.models import Device, Host, Stack
    from benchmarks.submission.intake import submit
    from tests.standin import demo_history

    Stack.objects.exclude(name="python").update(enabled=False)
    for kind, versions in (("gpu", {}), ("cpu", {"cuda": "", "cudnn": ""})):
        Stack.objects.create(**lab.stack(name=f"simulated-{kind}", device_kind=kind, **versions))
    slower = {"name": "simulated-slower", "version": "98", "script": lab.script(speed=0.9)}
    Stack.objects.create(**lab.stack(**slower))
    for framework, speed in (("vllm", 1), ("sglang", 1.2)):
        script = lab.serving_script(speed, ttft_ms=80, tpot_ms=8, slowdown=0.02)
        own = {"name": f"simulated-{framework}", "framework": framework, "script": script}
        Stack.objects.create(**lab.serving_stack(**own))
    password = secrets.token_urlsafe(9)
    user = create_verified_user(EMAIL, password, administrator=True)
    with closing(Inventory()) as inventory:
        Host.objects.update(allows_settings=True)
        for card, price, paid in ((V100, 0.8, 4000), (A100, 2.4, 15_000), (BLIND, 0.1, 300)):
            Device.objects.filter(pk=card.uuid).update(price=price, purchase_price=paid)
        inventory.report()
        demo_history.invent(user)
        inventory.sign_off()
        for fields in FIRST_REQUESTS:
            submit(user, {"framework": "tensorflow", **fields})
    return password


def start_server(folder, library):
    """A second host, with a fault in six of its eight cards. It shares the portal's files."""
    from benchmarks.models import Stack

    lab, home = Lab(folder / "server-nvml", library, faulty_server()), folder / "server-home"
    Stack.objects.create(**lab.pytorch_stack(min_capability="9.0", script=lab.script(speed=25)))
    home.mkdir()
    (home / "broker").symlink_to(folder / "home" / "broker")
    own = {"BENCHYARD_HOME": str(home), "BENCHYARD_HOST_NAME": SERVER, **lab.environment}
    own["DATABASE_URL"] = f"sqlite:///{folder}/home/benchyard.sqlite3"
    # With a session of its own it gets no Ctrl-C, and is stopped once.
    return subprocess.Popen([BENCHYARD, "worker"], env=os.environ | own, start_new_session=True)


def put_server_to_work(portal):
    """A sweep over its cards once it has joined, and then its acceptance."""
    from accounts.models import User
    from benchmarks.acceptance.evidence import Level
    from benchmarks.acceptance_rounds.starting import start
    from benchmarks.models import Host, Request
    from benchmarks.spec.problems import InvalidRequest
    from benchmarks.submission.intake import submit

    def comes(rows):
        while portal.poll() is None and not rows.exists():
            time.sleep(0.5)
        return portal.poll() is None

    user, server = User.objects.get(email=EMAIL), Host.objects.filter(name=SERVER)
    if comes(server.exclude(seen_at=None)):
        sweep = submit(user, SCALING)
        if comes(Request.objects.filter(pk=sweep.pk).exclude(state__in=Request.OPEN)):
            with suppress(InvalidRequest):  # the visitor has been quicker
                start(user, server.get(), Level.QUICK)


def run(folder, port):
    lab = Lab(folder / "nvml", build_library(folder), [V100, A100, BLIND])
    # A real lab's settings must not lead the demo into its database.
    for name in list(os.environ):
        if name.startswith("BENCHYARD_") or name in ("DATABASE_URL", "REDIS_URL", "EMAIL_URL"):
            del os.environ[name]
    os.environ.update(
        lab.environment,
        BENCHYARD_HOME=str(folder / "home"),
        BENCHYARD_CACHE=str(folder / "cache"),
        BENCHYARD_HOST_NAME="demo-host",
        BENCHYARD_SIMULATED="true",
        BENCHYARD_BUSY_PERCENT_GPU="100",  # the simulated workloads sleep, whatever else runs
        DOCKER_HOST=f"unix://{folder}/no-docker",
    )
    ctypes.CDLL(str(lab.library))  # LD_LIBRARY_PATH counts only for the processes still to come
    print(f"Simulated GPUs. Sign in as {EMAIL} with the password {fill(lab)}", flush=True)
    portal = subprocess.Popen([BENCHYARD, "up", "--port", port])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: portal.terminate())
    server = start_server(folder, lab.library)
    try:
        put_server_to_work(portal)
        return portal.wait()
    finally:
        portal.terminate()
        while server.poll() is None:  # the first signal only drains it
            server.terminate()
            time.sleep(0.5)


def main():
    parser = argparse.ArgumentParser("scripts/demo", description="A portal on simulated GPUs.")
    parser.add_argument("--port", default="8001")
    port = parser.parse_args().port
    if not shutil.which("cc"):
        parser.error("the simulated GPUs need a C compiler, `cc`")
    with tempfile.TemporaryDirectory(prefix="benchyard-demo-") as folder:
        return run(Path(folder), port)


if __name__ == "__main__":
    sys.exit(main())
