"""Stand-in GPUs inside the test process, and trials on them without a database."""

import ctypes
import secrets
import sys
from dataclasses import dataclass, replace

import pytest

from benchmarks.engines.base import Engine, EngineSettings
from benchmarks.engines.docker import KERNELS_VOLUME
from benchmarks.engines.installer import install
from benchmarks.engines.recipe import Recipe
from benchmarks.engines.registry import engine_named
from benchmarks.hardware.settings import Setting
from benchmarks.models.catalogue import shipped_stacks
from benchmarks.runner.plan import Plan
from benchmarks.runner.spool import LOG, Spool
from benchmarks.runner.trial import run_trial
from benchmarks.workloads.job import Job
from benchmarks.workloads.registry import BUILT_IN
from benchmarks.workloads.uploads.workload import UploadedModel
from tests.standin.lab import A100, BLIND, V100, Lab, build_library
from tests.support.needs import CACHE, program

# The least that a workload must print to succeed.
REPORT = """
import os, timing
timing.emit("environment", device="gpu" if os.environ["CUDA_VISIBLE_DEVICES"] else "cpu")
timing.emit("phase", name="training")
timing.emit("steps", seconds=[0.4, 0.4])
timing.emit("result", method="told", forward_step_s=0.1, training_step_s=0.4)
"""
STUBBORN = """
import signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print("last words")
time.sleep(600)
"""


@pytest.fixture(scope="session")
def nvml_library(tmp_path_factory):
    program("cc")
    library = build_library(tmp_path_factory.mktemp("nvml"))
    ctypes.CDLL(str(library))  # pynvml then finds it by name
    return library


@pytest.fixture
def lab(nvml_library, tmp_path, monkeypatch):
    made = Lab(tmp_path / "cards", nvml_library, [V100, A100, BLIND])
    monkeypatch.setenv("STANDIN_NVML", str(made.folder))
    return made


@pytest.fixture
def lab_of(nvml_library, tmp_path, monkeypatch):
    """Call it with cards for a lab of those, with the stand-in libcuda and nvidia-smi."""

    def make(*cards):
        made = Lab(tmp_path / "own-cards", nvml_library, cards)
        for name, value in made.add_cuda().items():
            monkeypatch.setenv(name, value)
        return made

    return make


@dataclass
class Bench:
    """Runs trials on one engine."""

    engine: Engine
    settings: EngineSettings
    location: str
    spool: Spool

    def run(
        self,
        script="",
        card=None,
        wall_time_s=600,
        memory_bytes=2**33,
        setting=None,
        further_cards=(),
        asset_folders=(),
        **job,
    ):
        workload = BUILT_IN[job.pop("topology", "lenet")]
        if "prototxt" in job:
            workload = UploadedModel(title="Uploaded model", prototxt=job.pop("prototxt"))
        fields = {"framework": "tensorflow", "workload": workload, "batch_size": 8, **job}
        job = Job(device_kind="gpu" if card else "cpu", script=script, **fields)
        device = (card.uuid if card else "cpu", *(one.uuid for one in further_cards))
        plan = Plan(job, "trial-1", device, self.location, wall_time_s, memory_bytes)
        plan = replace(plan, setting=setting or Setting(), asset_folders=dict(asset_folders))
        self.spool.remove()
        with self.spool.held():
            return run_trial(plan, self.engine, self.spool)

    def records(self, stream):
        return [record for record, _ in self.spool.records(stream)]

    @property
    def log(self):
        return self.spool.read(LOG, 0, 2**30).decode(errors="replace")


def make_bench(tmp_path, docker=None, cache=None):
    base_image = docker.base_image if docker else ""
    settings = EngineSettings(secrets.token_hex(8), cache or tmp_path / "cache", base_image, "host")
    engine = engine_named("docker" if docker else "local", settings)
    return Bench(engine, settings, base_image or sys.prefix, Spool(tmp_path / "spool"))


@pytest.fixture
def bench(tmp_path):
    return make_bench(tmp_path)


@pytest.fixture
def docker_bench(tmp_path, docker_engine, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_engine.url)
    yield make_bench(tmp_path, docker_engine)
    assert docker_engine.containers() == []
    assert {volume.name for volume in docker_engine.client.volumes.list()} <= {KERNELS_VOLUME}


@pytest.fixture(params=["bench", pytest.param("docker_bench", marks=pytest.mark.slow)])
def any_bench(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def framework_bench(tmp_path):
    """Call it with a shipped stack's name for a local bench on the real framework."""

    def on(name):
        made = make_bench(tmp_path, cache=CACHE / "stacks")
        recipe = Recipe.parse(shipped_stacks()[name]["local_recipe"], "local")
        ready = install("local", made.settings, recipe, "install-1", lambda _: None)
        made.location = ready.installed.location
        return made

    return on
