import os
import re
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from benchmarks.engines.base import EngineError, Launch
from benchmarks.engines.installer import install, uninstall
from benchmarks.engines.recipe import Recipe
from benchmarks.workloads.job import Stage
from tests.support.gpus import REPORT
from tests.support.needs import program


@pytest.fixture
def recipe(tmp_path):
    """A wheel of our own, so that the real pip needs no network."""
    wheel = tmp_path / "tiny-1.0-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "")
        archive.writestr(
            "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
        )
        archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("tiny-1.0.dist-info/RECORD", "")
    return Recipe("pip", (str(wheel),))


def build(bench, recipe, **options):
    progress = []
    installed = install("local", bench.settings, recipe, "install-1", progress.append, **options)
    return installed.installed, "".join(progress)


@pytest.mark.slow
def test_two_that_need_the_same_stack_build_it_once(bench, recipe):
    with ThreadPoolExecutor() as pool:
        (first, one), (second, other) = pool.map(lambda _: build(bench, recipe), range(2))
    assert first == second
    assert (one + other).count("Successfully installed tiny") == 1
    assert replace(bench, location=first.location).run("import tiny" + REPORT).reason == ""


@pytest.mark.slow
@pytest.mark.full
def test_interrupted_build_is_never_taken_for_a_finished_one(bench, recipe):
    def interrupt(text):
        if "Successfully installed" in text:  # all files are there, and only the mark is not
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        install("local", bench.settings, recipe, "install-1", interrupt)
    assert bench.engine.find(recipe) is None
    installed, progress = build(bench, recipe)
    assert "Removing what an unfinished install left" in progress
    assert bench.engine.find(recipe) == installed


@pytest.mark.slow
@pytest.mark.full
def test_failed_build_has_pips_words_in_its_log(bench):
    progress = []
    with pytest.raises(EngineError, match="pip ended with status 1"):
        install("local", bench.settings, Recipe("pip", ("/no/such.whl",)), "i", progress.append)
    assert "such.whl" in "".join(progress)
    assert list(bench.settings.cache.glob("environments/*")) == []


@pytest.mark.slow
@pytest.mark.parametrize("fits", [pytest.param(True, marks=pytest.mark.full), False])
def test_stack_gets_the_python_that_its_wheels_need(bench, recipe, fits):
    minor = sys.version_info.minor - (0 if fits else 1)
    installed, progress = build(bench, Recipe("pip", (f"python<3.{minor + 1}", *recipe.items)))
    script = f"import sys, tiny; assert sys.version_info.minor == {minor}"
    assert replace(bench, location=installed.location).run(script + REPORT).reason == ""
    assert ("from conda-forge" in progress) != fits


def test_stacks_own_cudnn_is_loaded_before_the_hosts_and_the_driver_is_still_found(
    bench, tmp_path, monkeypatch
):
    stack, hosts = tmp_path / "stack", tmp_path / "host"
    own = stack / "lib/python3.11/site-packages/nvidia/cudnn/lib"
    for folder in (own, hosts, stack / "bin"):
        folder.mkdir(parents=True)
    (stack / "bin/python3").symlink_to(sys.executable)
    for library in (own / "libcudnn.so.9", hosts / "libcudnn.so.9", hosts / "libcuda.so.1"):
        subprocess.run([program("cc"), "-shared", "-xc", os.devnull, "-o", library], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(hosts))
    script = "import ctypes; [ctypes.CDLL(name) for name in ('libcudnn.so.9', 'libcuda.so.1')]\n"
    replace(bench, location=str(stack)).run(script + "print(open('/proc/self/maps').read())")
    loaded = set(re.findall(r"\S+/libcu\S+", bench.log))
    assert loaded == {str(own / "libcudnn.so.9"), str(hosts / "libcuda.so.1")}


def test_build_is_stopped_at_its_time_limit(bench, recipe):
    with pytest.raises(EngineError, match="time limit"):
        build(bench, recipe, limit_s=0.3)
    assert bench.engine.find(recipe) is None


def test_prefix_that_the_host_lacks_is_named(bench):
    with pytest.raises(EngineError, match="This host has no /opt/nothing/bin"):
        build(bench, Recipe("prefix", ("/opt/nothing",)))


def test_interpreter_on_the_host_runs_under_any_name_and_lists_its_packages(bench, tmp_path):
    installed, _ = build(bench, Recipe("python", (sys.executable,)))
    assert f"pytest=={pytest.__version__}" in installed.packages
    odd = tmp_path / "snake3.11"
    odd.symlink_to(sys.executable)
    on_it = replace(bench, location=build(bench, Recipe("python", (str(odd),)))[0].location)
    assert on_it.run("import sys; print(sys.executable)" + REPORT).reason == ""
    assert f"\n{odd}\n" in on_it.log


@pytest.mark.parametrize(
    ("path", "message"), [("/bin/true", "does not run as Python"), ("/no/python", "has no /no/")]
)
def test_what_is_no_interpreter_is_named(bench, path, message):
    with pytest.raises(EngineError, match=message):
        build(bench, Recipe("python", (path,)))


@pytest.mark.slow
@pytest.mark.full
def test_environment_is_removed_only_from_the_cache_and_only_when_idle(bench, recipe, tmp_path):
    installed, _ = build(bench, recipe)
    assert installed.packages[0].startswith("tiny")
    launch = Launch(Stage(("sleep", "600"), {}), installed.location, "trial-1", 2**28)
    with bench.engine.start(launch, lambda *_: None), pytest.raises(EngineError, match="running"):
        uninstall("local", bench.settings, recipe, installed.name)
    with pytest.raises(EngineError, match="left alone"):
        uninstall("local", bench.settings, recipe, str(tmp_path))
    assert bench.engine.find(recipe) == installed
    uninstall("local", bench.settings, recipe, installed.name)
    assert not Path(installed.location).exists()


@pytest.mark.parametrize(
    ("data", "engine", "message"),
    [
        ({"image": "a"}, "local", "one of: python, prefix, pip, conda"),
        ({"pip": ["a"], "conda": ["b"]}, "docker", "one of: image, dockerfile, pip, conda"),
        ({"pip": "tensorflow"}, "local", "a list of packages"),
        ({"pip": []}, "local", "a list of packages"),
        ({"pip": ["python==3", "a"]}, "local", "Name Python once"),
        ({"image": ["a"]}, "docker", "a name"),
        ({"prefix": "env"}, "local", "absolute path"),
        ({"image": "two words"}, "docker", "not an image's name"),
        ({"dockerfile": "RUN true"}, "docker", "no FROM line"),
        ({"dockerfile": "FROM a\nARG CUDA_X", "args": {"CUDA": "9"}}, "docker", "no ARG CUDA"),
        ({"pip": ["a"], "args": {"A": "1"}}, "docker", "Only a Dockerfile"),
    ],
)
def test_bad_recipe_is_explained(data, engine, message):
    with pytest.raises(ValueError, match=message):
        Recipe.parse(data, engine)
