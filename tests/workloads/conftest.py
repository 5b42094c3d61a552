from dataclasses import replace

import pytest

from benchmarks.engines.installer import install
from benchmarks.engines.recipe import Recipe
from benchmarks.models.catalogue import shipped_stacks


@pytest.fixture(params=["local", "docker"])
def pytorch_on_each_engine(request, framework_bench):
    if request.param == "local":
        return framework_bench("pytorch-cpu")
    bench = request.getfixturevalue("docker_bench")
    recipe = Recipe.parse(shipped_stacks()["pytorch-cpu"]["docker_recipe"], "docker")
    ready = install("docker", bench.settings, recipe, "install-1", lambda _: None)
    return replace(bench, location=ready.installed.location)
