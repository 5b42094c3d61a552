"""The whole checkup, on stand-in cards behind a stand-in libcuda and nvidia-smi."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pynvml
import pytest

from benchmarks.checkup import devices, trials
from benchmarks.checkup.cards import Survey
from benchmarks.hardware import clock_locks
from benchmarks.runner.doctor_lock import reserved
from tests.standin.profiles import B200, H100, PROFILES
from tests.support.portal import ROOT

CHECKS = ["Trial", "Right card", "Heat", "Power", "Readings", "Energy", "Process"]


@pytest.fixture(autouse=True)
def _briefly(monkeypatch):
    monkeypatch.setattr(trials, "TIMED_SECONDS", {"gpu": 2.2, "cpu": 0.1})
    monkeypatch.setattr(devices, "SETTLES_WITHIN_SECONDS", 0)
    monkeypatch.setattr(clock_locks, "FALLS_WITHIN_SECONDS", 0)


def check(home=None, stack=None):
    survey = Survey()
    found = list(survey.examine())
    return found + list(devices.Checkup(survey, ["local"], lambda *_: stack, home).examine())


def at(found, level, device):
    return {one.subject: one.text for one in found if (one.level, one.device) == (level, device)}


@pytest.mark.parametrize(
    "card",
    [
        pytest.param(card, id=name, marks=[] if name == "GeForce" else [pytest.mark.full])
        for name, card in PROFILES.items()
    ],
)
def test_sound_card_passes_every_check_and_keeps_its_settings(lab_of, card):
    lab = lab_of(card)
    found = check()
    assert list(at(found, "ok", "GPU 0")) == ["NVML", "Health", "CUDA", *CHECKS], list(
        map(str, found)
    )
    assert (list(at(found, "ok", "CPU")), lab.settings(card)) == (["Trial"], None)


def test_work_that_lands_on_another_card_is_found_out(lab_of):
    lab = lab_of(H100, B200)
    lab.change(H100, flags="smi-differs bad-counter")
    (lab.folder / f"{H100.uuid}.wired").write_text(B200.uuid)
    lab.break_cuda(B200, 999)  # so that it has no trial of its own
    faults = at(check(), "FAULT", "GPU 0")
    assert faults.keys() >= {"Right card", "Heat", "Readings", "Energy"}
    assert "GPU 1 became busy" in faults["Right card"]


@pytest.mark.parametrize(
    ("call", "code", "subject", "words"),
    [
        ("cuInit", 802, "CUDA", "nvidia-fabricmanager"),
        ("cuDevicePrimaryCtxRetain", 46, "CUDA", "compute mode"),
        ("cuLaunchKernel", 719, "Trial", "cuLaunchKernel failed with 719"),
    ],
)
def test_card_on_which_cuda_fails_is_a_fault_with_its_cause(lab_of, call, code, subject, words):
    lab_of(H100).break_cuda(H100, code, call)
    [(failed, text)] = at(check(), "FAULT", "GPU 0").items()
    assert (failed, words in text) == (subject, True)


def test_driver_without_libcuda_is_a_fault(lab_of):
    (lab_of(H100).folder / "libcuda.so.1").unlink()
    [fault] = [one for one in Survey().examine() if one.level == "FAULT"]
    assert "libcuda.so.1 is missing" in fault.text


def test_clock_lock_and_missing_nvidia_smi_are_noted(lab_of, monkeypatch):
    lab = lab_of(H100)
    (lab.folder / f"{H100.uuid}.set").write_text("0 1200 0 0 0")
    monkeypatch.setenv("PATH", "/nowhere")
    lab.break_cuda(H100, 2, "cuMemAlloc_v2")  # which spares the trial
    notes = {one.subject for one in check() if one.level == "note"}
    assert (notes >= {"Clocks", "nvidia-smi"}, lab.settings(H100)[1]) == (True, 1200)


def test_framework_that_fails_is_a_fault_of_its_own_with_its_last_words():
    broken = trials.Stack("Broken", "pytorch", sys.executable, script="raise ValueError('no')")
    load, framework = (one for one in check(stack=broken) if one.subject == "Trial")
    assert (load.level, framework.level, framework.excerpt[-1]) == ("ok", "FAULT", "ValueError: no")


@pytest.mark.parametrize("user", ["a stranger", "the worker"])
def test_card_in_use_is_left_alone_and_so_is_its_hosts_cpu(lab_of, tmp_path, user):
    lab = lab_of(H100)
    lab.break_cuda(H100, 999, "cuDevicePrimaryCtxRetain")  # a context would show as a fault
    if user == "a stranger":
        lab.intrude(H100, pid=4242)
        found = check(tmp_path)
    else:  # whose workload is still starting, so that the card looks idle
        with reserved(tmp_path, H100.uuid, whole_host=False, wait=False):
            found = check(tmp_path)
    assert [one for one in found if one.level == "FAULT"] == []
    assert all("Not tried" in at(found, "note", device)["Trial"] for device in ("GPU 0", "CPU"))


def bare(python, tmp_path, *options):
    """Beside the standard library and what that Python holds, it can import only pynvml."""
    (packages := tmp_path / "packages").mkdir()
    (packages / "pynvml.py").symlink_to(pynvml.__file__)
    environment = {**os.environ, "PYTHONPATH": str(packages)}
    command = [*python, "-m", "benchmarks.checkup", *options]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_bare_machine_needs_no_package_but_nvidia_ml_py(lab_of, tmp_path):
    lab_of(H100, B200).break_cuda(B200, 803)
    done = bare([sys.executable, "-S"], tmp_path)  # without site, no installed package is found
    block = done.stdout.split("```")[1]
    assert (done.returncode, done.stderr, "1 of 2" in done.stdout) == (1, "", True)
    assert all(f"ok    {subject:13}GPU 0, local" in block for subject in CHECKS), block
    assert all(words in block for words in (H100.name, "580.105.08", "error 803", "CPU, local"))


@pytest.mark.slow
def test_bare_machines_own_pytorch_trains_a_real_network(framework_bench, tmp_path):
    python = Path(framework_bench("pytorch-cpu").location, "bin/python3")
    report = json.loads(bare([python], tmp_path, "--json").stdout)
    assert (report["ok"], "PyTorch trained at" in report["bug_report"]) == (True, True)
