import subprocess
from contextlib import closing

import pytest
from django import db
from django.conf import settings
from django.utils import timezone

from benchmarks.agent import execution
from benchmarks.agent.device_inventory import Inventory
from benchmarks.agent.recovery import recover
from benchmarks.agent.spools import spool_of, spooled_jobs
from benchmarks.dispatch.endings import MAX_LOST_TRIALS
from benchmarks.engines import processes
from benchmarks.models import Host, Install, Run, TelemetryBlock, Trial
from tests.dispatch.test_lifecycle import log_of
from tests.standin.lab import V100
from tests.support.workers import execute_trial


def abandon():
    """The assigned trial as a killed worker leaves it: claimed, with a spool that nobody holds."""
    trial = Trial.objects.get(state="assigned")
    trial.move("running", started_at=timezone.now())
    with spool_of(trial.job).held():
        spool_of(trial.job).append("log", b"so far\n")
    return trial


def labelled_sleep(installation, job):
    return subprocess.Popen(["/bin/sleep", "600"], env=processes.label(installation, job))


def test_dead_workers_orphan_is_killed_and_its_run_tried_again(yard):
    yard.assigned()
    trial = abandon()
    with (
        labelled_sleep(settings.BENCHYARD_ENGINES.installation, trial.job) as ours,
        labelled_sleep("another", trial.job) as theirs,
    ):
        recover(yard.host, thorough=True)
        survived = theirs.poll() is None
        theirs.kill()
        assert (ours.wait(10), survived) == (-9, True)
    yard.work()
    assert [(t.state, t.reason) for t in Trial.objects.all()] == [
        ("lost", "worker_lost"),
        ("succeeded", ""),
    ]
    assert log_of(trial) == "so far\n"
    assert spooled_jobs() == []


def test_living_workers_trial_is_left_alone(yard):
    yard.assigned()
    with spool_of(abandon().job).held():
        recover(yard.host, thorough=True)
    assert Trial.objects.get().state == "running"


def test_run_that_keeps_killing_its_worker_fails_in_the_end(yard):
    yard.assigned()
    for _ in range(MAX_LOST_TRIALS):
        abandon()
        recover(yard.host)
    run = Run.objects.get()
    assert (run.state, run.reason, run.request.state) == ("failed", "worker_lost", "failed")


def test_clean_stops_are_not_held_against_a_run(yard):
    yard.assigned()
    for _ in range(MAX_LOST_TRIALS + 1):
        spool_of(abandon().job).request_stop("interrupted")
        recover(yard.host)
    assert Run.objects.get().is_open


def test_result_that_could_not_be_stored_is_replayed_from_the_spool(yard, monkeypatch):
    def away(*_):
        raise db.OperationalError

    trial = yard.assigned()
    monkeypatch.setattr(execution, "end_trial", away)
    with pytest.raises(db.OperationalError):
        execute_trial(trial.pk)
    log, samples = log_of(trial), TelemetryBlock.read(trial)
    recover(yard.host)
    assert (Run.objects.get().state, Run.objects.get().metrics["training_throughput"].value) == (
        "succeeded",
        20,
    )
    assert (log_of(trial), TelemetryBlock.read(trial)) == (log, samples)


def test_device_stays_leased_while_something_of_an_ended_trial_may_be_on_it(yard, monkeypatch):
    trial = yard.assigned()
    following = yard.submit().runs
    with monkeypatch.context() as patch:  # only a hung driver can make a process outlast SIGKILL
        patch.setattr(processes, "kill_job", lambda *_: False)
        execute_trial(trial.pk)
        recover(yard.host)
    assert (Run.objects.first().reason, following.get().state) == ("platform_error", "queued")
    recover(yard.host)
    assert following.get().state == "running"


def test_trial_assigned_to_a_card_that_has_gone_frees_its_host(yard):
    trial = yard.assigned()
    yard.lab.change(V100, flags="lost")
    with closing(Inventory()):
        recover(yard.host)
    trial.refresh_from_db()
    assert (trial.state, trial.run.state) == ("lost", "queued")
    assert not trial.leases.filter(released_at=None)


def test_queue_does_not_follow_a_run_onto_a_lost_card(yard):
    trial = yard.assigned()
    following = yard.submit().runs
    yard.lab.change(V100, flags="lost")
    execute_trial(trial.pk)
    assert (Run.objects.first().reason, following.get().state) == ("device_lost", "queued")


def test_queue_does_not_follow_a_run_into_a_docker_that_is_down(yard):
    Host.objects.update(engines=["docker", "local"])
    yard.use(docker_recipe={"image": "any"})
    request = yard.submit(batch_size=[1, 2])
    Install.objects.update(state="ready")
    yard.work()
    first, second = request.runs.all()
    assert (first.reason, second.state) == ("platform_error", "queued")
    assert "Docker answers" in second.waiting_for


def test_install_whose_worker_died_starts_again(yard):
    yard.submit()
    Install.objects.get().move("building")
    recover(yard.host)
    assert Install.objects.get().state == "pending"
