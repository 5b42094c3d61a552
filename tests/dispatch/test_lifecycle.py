"""Runs from submission to their end, on the real database, engine and runner."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django import db

from benchmarks.dispatch.endings import cancel_request, cancel_run, end_trial
from benchmarks.dispatch.passes import dispatch
from benchmarks.models import Chunk, Install, Lab, Lease, Run, TelemetryBlock, Trial
from benchmarks.models.transitions import scheduling_lock
from benchmarks.runner.plan import Outcome
from tests.standin.lab import V100
from tests.support.gpus import REPORT, STUBBORN
from tests.support.needs import eventually
from tests.support.workers import execute_trial

pytestmark = pytest.mark.slow


def log_of(trial):
    return b"".join(Chunk.read(trial, "log")).decode()


def at_once(*jobs):
    barrier = threading.Barrier(len(jobs))

    def run(job):
        try:
            barrier.wait()
            job()
        finally:
            db.connection.close()

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(run, jobs))


def open_leases():
    return Lease.objects.filter(released_at=None)


def test_run_ends_with_its_figures_telemetry_and_a_free_device(yard):
    request = yard.finished()
    run = request.runs.get()
    assert (request.state, run.state, run.device_id) == ("succeeded", "succeeded", V100.uuid)
    assert (run.metrics["forward_throughput"].value, run.metrics["training_throughput"].value) == (
        80,
        20,
    )
    assert set(TelemetryBlock.read(run.trials.get())["temperature_c"]) == {V100.idle_c}
    assert not open_leases()


def test_runs_that_need_one_stack_share_its_install_and_hold_no_device(yard):
    yard.submit()
    yard.submit(gpu_model="A100")
    assert [run.state for run in Run.objects.all()] == ["preparing", "preparing"]
    assert (Install.objects.count(), Lease.objects.count()) == (1, 0)


def test_failed_install_fails_its_runs_and_a_new_request_tries_again(yard, tmp_path):
    yard.use(local_recipe={"prefix": str(tmp_path / "env")})
    run = yard.finished().runs.get()
    assert (run.state, run.reason, run.trials.count()) == ("failed", "stack_unavailable", 0)
    assert "env/bin" in run.detail
    (tmp_path / "env").symlink_to(sys.prefix)
    assert yard.finished().state == "succeeded"
    assert "env/bin" in Run.objects.get(pk=run.pk).install.log


def test_stack_that_has_vanished_is_installed_again(yard, tmp_path):
    (tmp_path / "env").symlink_to(sys.prefix)
    yard.use(local_recipe={"prefix": str(tmp_path / "env")})
    trial = yard.assigned()
    (tmp_path / "env").unlink()
    execute_trial(trial.pk)
    (tmp_path / "env").symlink_to(sys.prefix)
    yard.work()
    assert [trial.state for trial in Trial.objects.all()] == ["lost", "succeeded"]
    assert [install.state for install in Install.objects.order_by("pk")] == ["gone", "ready"]


def test_one_failed_run_fails_the_request_and_spares_the_others(yard):
    yard.use(script=yard.lab.script(0.001))
    request = yard.finished(batch_size=[1_000_000, 8], iterations=2, warmup=1)
    assert request.state == "failed"
    assert [run.reason for run in request.runs.all()] == ["out_of_memory", ""]


def test_profile_is_a_second_trial_on_the_same_card(yard):
    yard.use(script=yard.lab.script(0.001))
    run = yard.finished(gpu_model="any", profiling=True, iterations=2, warmup=1).runs.get()
    measured, profiled = run.trials.all()
    assert (run.state, profiled.purpose) == ("succeeded", "profile")
    assert profiled.device_id == measured.device_id
    assert run.metrics["training_throughput"].value == measured.metrics["training_throughput"]
    assert profiled.layers[0]["name"] == "conv1"


def test_failed_profile_does_not_cost_the_measurement(yard):
    run = yard.finished(profiling=True).runs.get()
    assert [trial.reason for trial in run.trials.all()] == ["", "incomplete"]
    assert (run.state, run.metrics["training_throughput"].value) == ("succeeded", 20)


def test_measured_run_does_not_wait_for_a_profile_that_nothing_can_make(yard):
    trial = yard.assigned(profiling=True)
    yard.use(enabled=False)
    execute_trial(trial.pk)
    assert (Run.objects.get().state, Trial.objects.count()) == ("succeeded", 1)


def test_cancelled_run_never_starts(yard):
    trial = yard.assigned()
    waiting = yard.submit()
    cancel_request(waiting, yard.owner)
    cancel_request(trial.run.request, yard.owner)
    execute_trial(trial.pk)
    assert [(run.state, run.started_at) for run in Run.objects.all()] == [("cancelled", None)] * 2
    assert (waiting.state, log_of(trial), open_leases().count()) == ("cancelled", "", 0)


def test_cancel_reaches_a_running_trial_and_keeps_its_log(yard):
    yard.use(script=STUBBORN)
    trial = yard.assigned()

    def cancel():
        eventually(lambda: "last words" in log_of(trial))
        cancel_run(trial.run, yard.owner)

    at_once(lambda: execute_trial(trial.pk), cancel)
    run = Run.objects.get()
    assert (run.state, run.reason, run.cancelled_by) == ("cancelled", "cancelled", yard.owner)
    assert "last words" in log_of(trial)
    assert not open_leases()


def test_cancelling_one_run_leaves_the_rest_of_its_request(yard):
    request = yard.submit(batch_size=[1, 2])
    cancel_run(request.runs.last(), yard.owner)
    yard.work()
    assert [run.state for run in request.runs.all()] == ["succeeded", "cancelled"]


def test_final_is_final(yard):
    request = yard.finished()
    cancel_request(request, yard.owner)
    end_trial(Trial.objects.get().pk, Outcome("worker_lost"))
    assert (request.state, Run.objects.get().state) == ("succeeded", "succeeded")
    assert Trial.objects.get().state == "succeeded"


def test_message_delivered_many_times_runs_once(yard, tmp_path):
    yard.use(script=f"open({str(tmp_path / 'starts')!r}, 'a').write('x')" + REPORT)
    trial = yard.assigned()
    at_once(*[lambda: execute_trial(trial.pk)] * 4)
    execute_trial(trial.pk)
    assert (tmp_path / "starts").read_text() == "x"


def test_racing_submissions_and_passes_give_a_device_to_one_trial(yard):
    yard.finished()
    at_once(*[yard.submit] * 4, *[dispatch] * 4)
    assert Run.objects.filter(state="queued").count() == 3
    assert open_leases().count() == Trial.objects.filter(state="assigned").count() == 1


def test_runs_that_end_together_still_end_their_request(yard):
    request = yard.submit(gpu_model="each")
    yard.install()
    at_once(*[lambda pk=trial.pk: execute_trial(pk) for trial in Trial.objects.all()])
    request.refresh_from_db()
    assert (request.state, Trial.objects.count()) == ("succeeded", 3)


def test_database_refuses_a_second_open_lease(yard):
    trial = yard.assigned()
    with pytest.raises(db.IntegrityError):
        Lease.objects.create(trial=trial, device=trial.device)


def test_dispatch_goes_on_in_further_passes_until_every_card_is_taken(yard, monkeypatch):
    yard.finished()
    monkeypatch.setattr("benchmarks.dispatch.passes.MOST_STARTS", 1)
    request = yard.submit(gpu_model="each", batch_size=[1, 2])
    assert request.counts() == {"queued": 3, "running": 3}
    assert all(run.waiting_for for run in request.runs.filter(state="queued"))


def test_pass_that_ended_during_the_wait_for_the_lock_is_not_made_again(yard, monkeypatch):
    yard.submit()
    Lab.stamp()

    def lock_after_another_pass():
        monkeypatch.setattr("benchmarks.dispatch.passes.scheduling_lock", scheduling_lock)
        dispatch()
        return scheduling_lock()

    monkeypatch.setattr("benchmarks.dispatch.passes.scheduling_lock", lock_after_another_pass)
    dispatch()
    assert Lab.objects.get().passes == 1
    dispatch()
    assert Lab.objects.get().passes == 2
