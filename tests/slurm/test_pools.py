"""A pool, up to the moment when Slurm is needed. `tests/faults` has the rest."""

import threading

import pytest
from django.utils import timezone

from benchmarks.dispatch.endings import end_trial
from benchmarks.dispatch.passes import continue_in_job
from benchmarks.models import Device, Host, Pool, Queue, Request, Run, Trial, clock
from benchmarks.models.transitions import scheduling_lock
from benchmarks.slurm.batch import is_job_of, job_name, options, outcome_of
from benchmarks.slurm.commands import Job
from benchmarks.slurm.job import run_job
from benchmarks.slurm.slots import host_of
from benchmarks.spec.problems import InvalidRequest
from tests.support.cast import browser_of
from tests.support.hub import SMOL
from tests.support.results import end_with

FORM = {
    **{"name": "hpc", "partition": "gpu", "max_jobs": 2, "price": 2, "gpu_model": "NVIDIA H100"},
    **{"capability": "9.0", "node_gpus": 4, "node_memory_bytes": "400G", "machine": "x86_64"},
    **{"cpus": 8, "install_time": "15m", "options": "--account='the lab'"},
}
IN_POOL = {"pool": "hpc", "gpu_model": "H100"}


@pytest.fixture
def pool(yard, administrator):
    browser_of(administrator).post("/admin/benchmarks/pool/add/", FORM)
    Host.objects.update(seen_at=clock.now())
    return Pool.objects.get()


def test_request_or_its_queue_chooses_between_the_pool_and_the_own_workers(pool, yard):
    def place(**fields):
        return yard.assigned(gpu_model="any", **fields).device.host.name

    Queue.objects.filter(name="batch").update(pool=pool)
    own = yard.host.name
    assert [place(), place(pool="HPC"), place(queue="batch")] == [own, "hpc", "hpc"]
    assert place(queue="batch", pool="none") == own
    assert "Slurm: hpc" in browser_of(yard.owner).get("/requests/new/").text


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"gpu_model": "H100"}, 'With the pool "hpc" it could run'),
        ({"pool": "hpc"}, 'With the pool "none" it could run'),
        ({"pool": "hpcc"}, 'Did you mean "hpc"'),
        ({"pool": "hpc", "gpu_model": "each"}, "Slurm chooses the card"),
        ({**IN_POOL, "gpus": 5}, "4 × NVIDIA H100 on hpc"),
        ({**IN_POOL, "memory": "500G"}, "400.0 GiB"),
        ({**IN_POOL, "engine": "docker"}, "local engine"),
    ],
)
def test_what_the_pool_cannot_do_is_refused(pool, yard, fields, words):
    with pytest.raises(InvalidRequest, match=words):
        yard.submit(**fields)


def test_job_asks_for_its_share_of_a_node_or_pays_for_all_of_it(pool, yard):
    shared, whole = yard.assigned(**IN_POOL), yard.assigned(**IN_POOL, exclusive=True)
    assert (shared.price, whole.price, whole.leases.count()) == (2, 8, 1)
    asked = options(pool, shared, limit_s=3600)
    assert {"--account=the lab", "--gres=gpu:1", "--mem=92672M", "--time=60"} <= set(asked)
    assert ("--exclusive" in asked, "--exclusive" in options(pool, whole, None)) == (False, True)


def test_job_asks_and_pays_for_each_card_and_has_time_for_every_repeat(pool, yard):
    trial = yard.assigned(**IN_POOL, gpus=3, repeats=4, wall_time="10m")
    assert (trial.price, trial.leases.count()) == (6, 1)
    expected = {"--gres=gpu:3", "--cpus-per-task=24", "--mem=276992M", "--time=66"}
    assert expected <= set(options(pool, trial, None))


def in_a_job(yard, **fields):
    Trial.objects.filter(pk=yard.assigned(**IN_POOL, **fields).pk).update(
        slurm_job="7", in_slurm=True
    )
    return Trial.objects.get()


def end_in_its_job(trial, rate=100):
    with scheduling_lock():
        end_with(trial, rate)
        continue_in_job(trial)
    return trial.run.trials.last()


def test_default_repeats_stay_in_one_job_ahead_of_other_work_and_without_the_portal(pool, yard):
    first = trial = in_a_job(yard, repeats=None)
    yard.submit(**IN_POOL, batch_size=[1, 2, 3])
    Host.objects.filter(pool=pool).update(seen_at=None)
    for _ in range(3):
        trial = end_in_its_job(trial)
    trials = first.run.trials.values_list("state", "slurm_job", "in_slurm")
    assert list(trials) == [("succeeded", "7", in_slurm) for in_slurm in (False, False, True)]
    names = (job_name(first), "benchyard-trial-999")
    assert [is_job_of(trial, Job(name, "RUNNING")) for name in names] == [True, False]


@pytest.mark.parametrize("stop", [{"held": True}, {"budget": 0.02}])
def test_job_takes_no_further_trial_that_its_requests_terms_forbid(pool, yard, stop):
    trial = in_a_job(yard, repeats=3)
    Request.objects.update(**stop)
    assert end_in_its_job(trial) == trial


def test_run_that_outlasts_its_job_keeps_the_trials_that_it_has(pool, yard):
    second = end_in_its_job(in_a_job(yard, repeats=3))
    end_trial(second.pk, outcome_of(second, Job("", "TIMEOUT")))
    run = Run.objects.get()
    assert (run.state, [doubt.reason for doubt in run.doubts]) == ("succeeded", ["cut_short"])


def test_trial_that_was_lost_gets_a_new_job(pool, yard):
    assert end_in_its_job(in_a_job(yard, repeats=3), "worker_lost").slurm_job == ""


def test_fewer_jobs_and_removal_keep_what_has_run(pool, yard, administrator):
    yard.submit(**IN_POOL, batch_size=[1, 2])
    browser, url = browser_of(administrator), f"/admin/benchmarks/pool/{pool.pk}"
    browser.post(f"{url}/change/", {**FORM, "max_jobs": 1})
    assert Device.objects.filter(host__pool=pool, enabled=True).count() == 1
    browser.post(f"{url}/delete/", {"post": "yes"})
    with pytest.raises(InvalidRequest, match="Unknown pool"):
        yard.submit(**IN_POOL)
    assert Trial.objects.count() == 2
    added = [browser.post("/admin/benchmarks/pool/add/", FORM).status_code for _ in range(2)]
    assert (added, yard.submit(**IN_POOL).pool) == ([302, 200], "hpc")


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        *(("CANCELLED", "cancelled"), ("TIMEOUT", "wall_time"), ("DEADLINE", "deadline")),
        *(("OUT_OF_MEMORY", "out_of_host_memory"), ("PREEMPTED", "interrupted")),
        *((state, "worker_lost") for state in ("NODE_FAIL", "BOOT_FAIL", "FAILED", "COMPLETED")),
        *((state, "worker_lost") for state in ("REVOKED", "SPECIAL_EXIT", "")),
    ],
)
def test_every_end_of_a_job_has_a_reason_and_none_is_success(db, state, reason):
    job = Job("", state)
    outcome = outcome_of(Trial(slurm_job="7", started_at=timezone.now()), job)
    assert (job.ended, outcome.reason, state in outcome.detail) == (True, reason, True)


def test_job_fetches_the_model_that_its_node_lacks(pool, yard, hub):
    card = yard.host.devices.filter(model__contains="V100").first()
    Pool.objects.update(gpu_model=card.model)
    Device.objects.filter(host=yard.host).update(enabled=False)
    assert host_of(Pool.objects.get()).devices.first().memory_bytes == card.memory_bytes
    yard.register({"name": "model", "kind": "model", "default": SMOL})
    trial = yard.assigned(pool="hpc", topology="own")
    assert "model.safetensors" not in hub.downloads
    run_job(trial.pk, "7", "node1", card.pk, threading.Event())
    run = Run.objects.get()
    assert (run.state, hub.downloads.count("model.safetensors")) == ("succeeded", 1)
    assert run.fingerprint["assets"].startswith(f"{SMOL}@")
