"""Silent hosts, where a test can set the clock and the order of events."""

import time
from datetime import timedelta

import pytest
from django import db
from django.utils import timezone

from benchmarks.agent.execution import claim
from benchmarks.dispatch.endings import MAX_LOST_TRIALS, end_trial, release_devices
from benchmarks.models import Host, Lease, Run, Trial
from benchmarks.runner.plan import Outcome
from benchmarks.upkeep import silent_hosts
from tests.standin.lab import V100
from tests.support.workers import execute_trial


class Watch:
    """A sweeper whose seconds pass at once."""

    def __init__(self, monkeypatch):
        self.seconds = time.monotonic()
        monkeypatch.setattr(silent_hosts, "time", self)
        self.sweeper = silent_hosts.Sweeper()

    def monotonic(self):
        return self.seconds

    def sweep(self, seconds, step=1):
        for _ in range(0, seconds, step):
            self.seconds += step
            self.sweeper.sweep()


@pytest.fixture
def yard(yard, settings):
    settings.BENCHYARD_OFFLINE_AFTER = timedelta(seconds=30)
    return yard


def falls_silent():
    claim(trial := Trial.objects.get(state="assigned"))
    Host.objects.update(seen_at=timezone.now() - timedelta(minutes=1))
    return trial


def test_silence_counts_only_while_the_sweeper_itself_reaches_the_database(yard, monkeypatch):
    def away(**_):
        raise db.OperationalError

    yard.assigned()
    trial, watch = falls_silent(), Watch(monkeypatch)
    watch.sweep(25)
    with monkeypatch.context() as patch:
        patch.setattr(silent_hosts._troubled_hosts, "raw_rows", away)
        with pytest.raises(db.OperationalError):
            watch.sweep(1)
    watch.sweep(25)
    watch.sweep(60, step=60)  # its own query hung
    watch.sweep(29)
    assert Trial.objects.get().state == "running"
    watch.sweep(2)
    assert (Trial.objects.get().state, Run.objects.get().state) == ("lost", "queued")
    assert trial.leases.filter(released_at=None).exists()


def test_run_goes_back_a_bounded_number_of_times(yard, monkeypatch):
    yard.assigned()
    watch = Watch(monkeypatch)
    for _ in range(MAX_LOST_TRIALS):
        trial = falls_silent()
        watch.sweep(32)
        yard.inventory.report()
        release_devices(trial)
    assert (Run.objects.get().state, Run.objects.get().reason) == ("failed", "worker_lost")


def test_lease_of_a_lost_trial_does_not_use_up_its_owners_cap(yard):
    yard.owner.max_running_runs = 1
    yard.owner.save()
    claim(trial := yard.assigned())
    end_trial(trial.pk, Outcome("worker_lost", may_linger=True))
    assert Lease.objects.filter(released_at=None).count() == 1
    assert yard.finished(gpu_model="A100").state == "succeeded"


def test_measured_run_does_not_wait_for_a_dead_host_to_be_profiled(yard, monkeypatch):
    execute_trial(yard.assigned(profiling=True).pk)
    falls_silent()
    Watch(monkeypatch).sweep(32)
    assert (Run.objects.get().state, Run.objects.get().metrics["training_throughput"].value) == (
        "succeeded",
        20,
    )


def test_search_is_made_again_where_its_host_has_died(yard, monkeypatch):
    claim(search := yard.assigned(batch_size="max"))
    end_trial(search.pk, Outcome(largest_batch=64))
    assert Run.objects.get().demand["device"] == V100.uuid
    falls_silent()
    Watch(monkeypatch).sweep(32)
    assert (Run.objects.get().batch_size, Run.objects.get().demand["device"]) == (None, "")
