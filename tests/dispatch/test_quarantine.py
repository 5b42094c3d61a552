"""A broken card stops taking work, and a broken workload never takes a card out of service."""

import pytest

from benchmarks.models import Device, RegisteredWorkload, Trial
from benchmarks.upkeep.steering import steer_place
from tests.standin.lab import A100, V100
from tests.support.gpus import REPORT
from tests.support.workers import execute_trial

pytestmark = pytest.mark.slow

LAUNCH_FAILURE = "RuntimeError: CUDA error: unspecified launch failure"
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
# It fails, in the words of a card's file, on each card that has one.
FRAGILE = """
import os
if os.path.exists(fault := {folder!r} + "/" + os.environ["CUDA_VISIBLE_DEVICES"]):
    raise SystemExit(open(fault).read())
"""


@pytest.fixture
def yard(yard, tmp_path):
    yard.fragile = FRAGILE.format(folder=str(tmp_path)) + REPORT
    yard.breaks = lambda card, words=LAUNCH_FAILURE: (tmp_path / card.uuid).write_text(words)
    yard.use(script=yard.fragile)
    return yard


def only_the_v100():
    Device.objects.filter(kind="gpu").exclude(pk=V100.uuid).update(enabled=False)


def out_of_service():
    return list(Device.objects.exclude(quarantine="", suspect=False).values_list("pk", flat=True))


def assert_stopped_after(request, failures):
    assert request.counts() == {"failed": failures, "queued": 5 - failures}
    assert ("from quarantine" in request.runs.last().waiting_for, out_of_service()) == (
        True,
        [V100.uuid],
    )


@pytest.mark.parametrize("words", [LAUNCH_FAILURE, "Segmentation fault"])
def test_only_card_that_breaks_stops_taking_work_until_it_is_released(
    yard, administrator, words, tmp_path
):
    only_the_v100()
    yard.finished(batch_size=1)
    yard.breaks(V100, words)
    assert_stopped_after(request := yard.finished(topology="vgg_16", batch_size="2,3,4,5,6"), 3)
    assert "succeeded in run 1" in Device.objects.get(pk=V100.uuid).quarantine
    (tmp_path / V100.uuid).unlink()
    steer_place(Device.objects.get(pk=V100.uuid), "enable", administrator)
    yard.work()
    assert request.counts() == {"failed": 3, "succeeded": 2}


def test_only_card_that_was_bad_from_the_start_stops_too(yard):
    only_the_v100()
    yard.breaks(V100)
    assert_stopped_after(yard.finished(batch_size="2,3,4,5,6"), 3)


@pytest.mark.parametrize(("words", "failures"), [(LAUNCH_FAILURE, 3), (ECC, 1)])
def test_card_that_breaks_under_a_registered_workload_stops_too(yard, words, failures):
    yard.register(script=yard.fragile)
    yard.finished(topology="own", batch_size=None)
    yard.breaks(V100, words)
    request = yard.finished(topology="own", batch_size=None, variants=[{}] * 5)
    assert_stopped_after(request, failures)


@pytest.mark.parametrize(("call", "failures"), [("cuInit", 1), ("cuDevicePrimaryCtxRetain", 3)])
def test_card_on_which_cuda_itself_fails_needs_no_control(yard, monkeypatch, call, failures):
    for name, value in yard.lab.add_cuda().items():
        monkeypatch.setenv(name, value)
    yard.lab.break_cuda(V100, 999, call)
    yard.breaks(V100, "no words of any use")
    assert_stopped_after(yard.finished(batch_size="2,3,4,5,6"), failures)


def test_stack_that_cannot_find_the_only_card_does_not_quarantine_it(yard, monkeypatch):
    for name, value in yard.lab.add_cuda().items():
        monkeypatch.setenv(name, value)
    only_the_v100()
    yard.use(script=REPORT.replace('"gpu"', '"cpu"'))
    request = yard.finished(batch_size="2,3,4,5")
    assert {run.reason for run in request.runs.all()} == {"cpu_fallback"}
    assert out_of_service() == []


def test_card_that_never_worked_rests_while_another_tries_the_stack_and_is_then_judged(yard):
    yard.breaks(V100)
    elsewhere = yard.assigned(gpu_model="A100")
    request = yard.submit(batch_size="2,3,4,5,6")
    while trial := Trial.objects.filter(state="assigned", device=V100.uuid).first():
        execute_trial(trial.pk)
    assert request.counts() == {"failed": 3, "queued": 2}
    execute_trial(elsewhere.pk)
    yard.work()
    assert_stopped_after(request, 4)


@pytest.mark.parametrize(
    "condition",
    ["job['batch_size'] > 1", "job['topology'] != 'vgg_16'"],
    ids=["large batches", "one network"],
)
def test_work_that_fails_on_a_healthy_card_in_cudas_words_quarantines_none(yard, condition):
    fails = f"job = timing.read_job()\nif {condition}: raise SystemExit({LAUNCH_FAILURE!r})"
    yard.use(script=f"import timing\n{fails}{REPORT}")
    only_the_v100()
    yard.finished(topology="vgg_16", batch_size=1)
    assert (yard.finished(batch_size="2,3,4,5").counts(), out_of_service()) == ({"failed": 4}, [])


@pytest.mark.parametrize(
    "edit",
    [
        {"command": "pyhton3 workload.py"},
        *({"script": f"exit({w!r})"} for w in (LAUNCH_FAILURE, ECC)),
    ],
    ids=["typo", "kernel bug", "words of a lost card"],
)
def test_edit_that_breaks_a_workload_quarantines_no_card(yard, edit):
    yard.register()
    only_the_v100()
    own = {"topology": "own", "batch_size": None}
    assert yard.finished(**own).state == "succeeded"
    RegisteredWorkload.objects.update(**edit)
    request = yard.finished(**own, variants=[{}] * 4)
    assert {run.fault for run in request.runs.all()} == {"workload"}
    assert (request.counts(), out_of_service()) == ({"failed": 4}, [])


def test_workload_that_loses_a_file_of_its_own_quarantines_no_card(yard):
    yard.register(script=yard.fragile)
    yard.finished(topology="own", batch_size=None)
    yard.breaks(V100, "FileNotFoundError: weights.bin")
    request = yard.finished(topology="own", batch_size=None, variants=[{}] * 4)
    assert (request.counts(), out_of_service()) == ({"failed": 4}, [])


def test_stack_that_an_edit_breaks_on_every_card_quarantines_none(yard):
    yard.finished()
    yard.use(script=f"raise SystemExit({LAUNCH_FAILURE!r})")
    request = yard.finished(gpu_model=["V100", "A100"], batch_size="2,3,4,5")
    assert (request.counts(), out_of_service()) == ({"failed": 8}, [])


def test_reason_quotes_no_private_runs_log(yard):
    yard.finished(gpu_model=A100.uuid, private=True)
    yard.breaks(V100, f"{LAUNCH_FAILURE} in secret_model")
    assert_stopped_after(yard.finished(batch_size="2,3,4,5,6", private=True), 3)
    assert "secret" not in Device.objects.get(pk=V100.uuid).quarantine
