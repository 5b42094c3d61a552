"""A worker and `doctor --full` are never on one device together."""

import threading

from benchmarks.models import Trial
from benchmarks.runner.doctor_lock import Reserved, reserved
from tests.standin.lab import V100
from tests.standin.profiles import H100
from tests.support.workers import execute_trial


def test_worker_has_its_card_reserved_while_it_runs_a_trial(yard, settings, monkeypatch):
    home, seen = settings.BENCHYARD_HOME, []

    def look(_):
        for device in (V100.uuid, H100.uuid):
            try:
                with reserved(home, device, whole_host=False, wait=False):
                    seen.append("free")
            except Reserved:
                seen.append("reserved")
        return ""

    trial = yard.assigned()
    monkeypatch.setattr("benchmarks.agent.execution.check_before_start", look)
    execute_trial(trial.pk)
    assert (seen, Trial.objects.get().state) == (["reserved", "free"], "succeeded")


def test_worker_waits_for_a_card_that_is_being_checked(tmp_path):
    order = []

    def work():
        with reserved(tmp_path, H100.uuid, whole_host=False, wait=True):
            order.append("worker")

    with reserved(tmp_path, "cpu", whole_host=True, wait=False):
        (worker := threading.Thread(target=work)).start()
        worker.join(0.1)
        order.append("checkup")
    worker.join()
    assert order == ["checkup", "worker"]
