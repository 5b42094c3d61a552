"""A folder of the host's store, as a workload sees it."""

import os
from pathlib import Path

import pytest

from benchmarks.engines.base import Launch
from benchmarks.workloads.job import Stage
from tests.support.hub import put

WEIGHTS = bytes(range(256)) * 5001
LOOK = """
import pathlib
weights = pathlib.Path("./assets/model/weights")
print("intact", weights.read_bytes() == bytes(range(256)) * 5001)
try:
    weights.with_name("more").touch()
except OSError as error:
    print(error.strerror)
"""


def seen(bench, folder):
    output = []
    stage = Stage(("python3", "look.py"), {"look.py": LOOK})
    launch = Launch(stage, bench.location, "trial-1", 2**30, asset_folders={"model": folder})
    with bench.engine.start(launch, lambda _, data: output.append(data)) as process:
        while not process.wait(1):
            pass
    return b"".join(output).decode().splitlines()


@pytest.fixture
def folder(tmp_path):
    put(tmp_path / "key", {"weights": WEIGHTS})
    (tmp_path / "key").chmod(0o777)
    return tmp_path / "key"


def test_local_process_reads_the_store_and_clearing_up_leaves_it(bench, folder):
    assert seen(bench, folder) == ["intact True"]
    assert (folder / "weights").read_bytes() == WEIGHTS


@pytest.mark.slow
def test_docker_mounts_a_folder_that_it_sees_read_only(docker_bench, folder):
    assert seen(docker_bench, folder) == ["intact True", "Read-only file system"]


@pytest.mark.slow
def test_docker_gets_one_copy_of_a_folder_that_it_cannot_see(docker_bench, folder):
    parent = os.open(folder.parent, os.O_DIRECTORY)
    only_here = Path(f"/proc/self/fd/{parent}/key")  # as for a worker in a container
    try:
        docker_bench.engine.take_asset(only_here, "asset-1")
        (folder / "weights").write_bytes(b"not copied again")
        assert seen(docker_bench, only_here) == ["intact True", "Read-only file system"]
    finally:
        docker_bench.engine.drop_asset(only_here)
        os.close(parent)
