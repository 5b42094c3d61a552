import json
from dataclasses import replace

import pytest

from benchmarks.engines.base import EngineError, Launch
from benchmarks.engines.docker import MAX_PROCESSES
from benchmarks.engines.docker_client import archive
from benchmarks.engines.installer import install
from benchmarks.engines.recipe import Recipe
from benchmarks.workloads.job import Stage
from tests.engines.test_contract import PRINT_ENVIRONMENT, environment_in
from tests.standin.lab import A100, V100
from tests.support.gpus import REPORT, make_bench
from tests.support.needs import eventually

pytestmark = pytest.mark.slow

LOOK_AROUND = """
import json, os, socket
status = dict(line.split(":\\t", 1) for line in open("/proc/self/status").read().splitlines())
limit = next(filter(os.path.exists, ("/sys/fs/cgroup/pids/pids.max", "/sys/fs/cgroup/pids.max")))
print("SEEN", json.dumps({
    "uid": os.getuid(),
    "capabilities": int(status["CapBnd"], 16),
    "no_new_privileges": status["NoNewPrivs"],
    "routes": open("/proc/net/route").read().splitlines()[1:],
    "eth0": "eth0" in dict(map(reversed, socket.if_nameindex())),
    "read_only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
    "processes": int(open(limit).read()),
}))
"""


def build(bench, recipe):
    progress = []
    ready = install("docker", bench.settings, recipe, "install-1", progress.append)
    return ready.installed, "".join(progress)


def test_container_is_confined(docker_bench):
    assert docker_bench.run(LOOK_AROUND + REPORT).reason == "", docker_bench.log
    assert json.loads(docker_bench.log.partition("SEEN")[2]) == {
        "uid": 65534,
        "capabilities": 0,
        "no_new_privileges": "1",
        "routes": [],
        "eth0": False,
        "read_only": True,
        "processes": MAX_PROCESSES,
    }


def test_docker_is_asked_for_exactly_the_allotted_cards(docker_bench, lab):
    docker_bench.run(PRINT_ENVIRONMENT, A100, further_cards=[V100])
    seen = environment_in(docker_bench.log)
    both = f"{A100.uuid},{V100.uuid}"
    assert (seen["NVIDIA_VISIBLE_DEVICES"], seen["CUDA_VISIBLE_DEVICES"]) == (both, both)


def test_engine_without_a_gpu_runtime_says_so(docker_without_gpus, lab, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", docker_without_gpus.url)
    outcome = make_bench(tmp_path, docker_without_gpus).run(REPORT, A100)
    assert outcome.reason == "no_gpu_runtime"
    assert docker_without_gpus.containers() == []


def test_engine_that_is_down_is_the_platforms_fault(docker_bench, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/gone")
    outcome = docker_bench.run(REPORT)
    assert outcome.reason == "platform_error"
    assert outcome.detail.startswith("Docker does not answer")


def test_clean_up_leaves_another_installations_container_alone(
    docker_bench, docker_engine, tmp_path
):
    other = make_bench(tmp_path, docker_engine)
    launch = Launch(Stage(("sleep", "600"), {}), docker_engine.base_image, "trial-1", 2**28)
    with other.engine.start(launch, lambda *_: None) as theirs:
        with docker_bench.engine.start(launch, lambda *_: None):
            assert list(docker_bench.engine.jobs()) == ["trial-1"]
            docker_bench.engine.remove("trial-1")
            assert list(docker_bench.engine.jobs()) == []
        assert theirs.wait(0.2) is None


def test_missing_image_is_built_from_the_projects_dockerfile(docker_bench, docker_engine):
    recipe = Recipe("pip", ("six==1.17.0",))
    if old := docker_bench.engine.find(recipe):
        docker_engine.client.images.remove(old.location, force=True)
    installed, progress = build(docker_bench, recipe)
    assert "Successfully installed six-1.17.0" in progress
    assert installed.digest.startswith("sha256:")
    assert (
        replace(docker_bench, location=installed.location).run("import six" + REPORT).reason == ""
    )
    assert build(docker_bench, recipe) == (installed, "Already on this host.\n")


def test_interrupted_build_leaves_no_image_and_no_container(docker_bench, docker_engine):
    def interrupt(_):
        if any(c["State"] == "running" for c in docker_engine.containers()):
            raise KeyboardInterrupt

    recipe = Recipe("pip", ("six==1.16.0",))
    with pytest.raises(KeyboardInterrupt):
        install("docker", docker_bench.settings, recipe, "install-1", interrupt)
    eventually(lambda: not docker_engine.containers())
    assert docker_bench.engine.find(recipe) is None


def test_failed_build_leaves_no_image(docker_bench):
    recipe = Recipe("pip", ("/no/such/wheel.whl",))
    with pytest.raises(EngineError, match="returned a non-zero code"):
        build(docker_bench, recipe)
    assert docker_bench.engine.find(recipe) is None


def test_missing_image_is_pulled_with_progress(docker_bench, docker_engine, registry):
    api, name = docker_engine.client.api, f"{registry}/stack"
    api.import_image_from_data(archive({"marker": registry}).getvalue(), name, "1")
    assert "error" not in api.push(name, "1")
    api.remove_image(f"{name}:1")

    installed, progress = build(docker_bench, Recipe("image", (f"{name}:1",)))
    api.remove_image(f"{name}:1")
    assert "Pull complete" in progress
    assert installed.digest.startswith(f"{name}@sha256:")
    with pytest.raises(EngineError, match="manifest unknown"):
        build(docker_bench, Recipe("image", (f"{name}:2",)))


@pytest.mark.full
@pytest.mark.parametrize(("python", "minor"), [("python<3.12", 11), ("python>=3.12,<3.13", 12)])
def test_image_gets_the_python_that_its_wheels_need(docker_bench, python, minor):
    installed, _ = build(docker_bench, Recipe("pip", (python, "six==1.17.0")))
    script = f"import six, sys; assert sys.version_info.minor == {minor}"
    assert replace(docker_bench, location=installed.location).run(script + REPORT).reason == ""
