"""`benchyard check`, which needs no portal."""

import json
import subprocess
import sys

import pytest

from tests.support.needs import shared
from tests.support.portal import BENCHYARD

pytestmark = pytest.mark.slow


def check(file, **environment):
    options = {"capture_output": True, "text": True, "env": environment}
    return subprocess.run([BENCHYARD, "check", file], check=False, **options)


def runs_in(name, *fields):
    done = check(shared(f"requests/{name}"))
    assert done.returncode == 0, done.stderr
    return [tuple(run[field] for field in fields) for run in json.loads(done.stdout)], done.stderr


def test_classic_request_gives_eight_runs():
    runs, said = runs_in("classic.xml", "topology", "batch_size", "framework", "source", "name")
    usual = {"alexnet_group1": 256, "alexnet_group2": 256, "googlenet": 32, "vgg_19": 32}
    same = ("caffe", "nvidia", "request_1473400000_7")
    assert runs == [(name, size, *same) for name in usual for size in (usual[name], 1)]
    assert "email field is ignored" in said


def test_sweep_gives_twelve_runs():
    runs, said = runs_in("sweep.yaml", "topology", "wall_time", "gpu_boost")
    assert runs == [("resnet_50", "5400s", "off")] * 12
    assert said == ""


def test_variants_override_their_base():
    runs, _ = runs_in("base-and-variants.yaml", "framework", "topology", "batch_size", "iterations")
    assert runs == [
        *(("caffe", "googlenet", 32, 50), ("caffe", "vgg_19", 8, 50), ("caffe", "vgg_19", 16, 50)),
        ("tensorflow", "googlenet", 32, 200),
    ]


def test_plan_from_a_spreadsheet_has_one_budget():
    runs, _ = runs_in(
        "plan-from-excel.csv", "framework", "source", "topology", "batch_size", "budget"
    )
    assert runs == [
        ("tensorflow", None, "vgg_19", 32, 12.5),
        ("caffe", "bvlc", "googlenet", 64, 12.5),
    ]


def test_misspelt_field_is_named_with_its_correction():
    done = check(shared("requests/misspelt.json"))
    assert (done.returncode, done.stdout) == (2, "")
    assert 'Unknown field "iteratons". Did you mean "iterations"?' in done.stderr


def test_what_cannot_exist_is_left_out_and_what_is_printed_reads_back(tmp_path):
    (file := tmp_path / "a.yaml").write_text("framework: all\ntopology: ViT-B/16\nbudget: 3")
    done = check(file)
    assert [run["framework"] for run in json.loads(done.stdout)] == ["tensorflow"] * 2
    assert "Left out (2): Caffe has no layers for ViT" in done.stderr
    (again := tmp_path / "b.json").write_text(done.stdout)
    assert check(again).stdout == done.stdout
    assert "may have 3" in check(file, BENCHYARD_MAX_RUNS="3").stderr
    file.write_text("framework: caffe\ntopology: ViT-B/16")
    assert check(file).returncode == 2


@pytest.mark.parametrize("name", ["nothing.yaml", "."])
def test_file_that_cannot_be_read_is_bad_input(tmp_path, name):
    done = check(tmp_path / name)
    assert (done.returncode, done.stderr.startswith("Cannot read")) == (2, True)


def test_client_commands_load_nothing_heavy():
    modules = "portal.cli, portal.client.connection, benchmarks.spec.files.reading"
    code = f"import sys, {modules}, benchmarks.scheduling.abilities; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"django", "celery", "pandas", "openpyxl", "docker", "numpy"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("dow", "download"),
        ("submit --batch", "--batch-size"),
        ("submit --topology mob", "mobilenet_v2"),
    ],
)
def test_shell_completes_commands_options_and_values(typed, offered):
    words = {"COMP_WORDS": f"benchyard {typed}", "COMP_CWORD": str(len(typed.split()))}
    environment = {"_BENCHYARD_COMPLETE": "complete_bash", **words}
    assert subprocess.check_output([BENCHYARD], env=environment, text=True).split() == [offered]
