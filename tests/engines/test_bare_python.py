"""The shipped stack `python`, really installed on each engine."""

from benchmarks.engines.installer import install
from benchmarks.engines.recipe import Recipe
from benchmarks.models.catalogue import shipped_stacks
from tests.standin.lab import A100
from tests.support.gpus import REPORT

ALONE = "import importlib.util as lookup; assert not lookup.find_spec('django')\n"


def test_it_installs_without_a_download_and_runs_on_the_cpu_and_a_gpu(any_bench, lab, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    engine = any_bench.engine
    recipe = Recipe.parse(shipped_stacks()["python"][f"{engine.name}_recipe"], engine.name)
    installed = install(engine.name, any_bench.settings, recipe, "install-1", print).installed
    any_bench.location = installed.location
    assert installed.digest
    assert [any_bench.run(ALONE + REPORT, card).reason for card in (None, A100)] == ["", ""]
    engine.uninstall(installed.name)
    assert engine.find(recipe) is None
