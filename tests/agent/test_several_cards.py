"""A trial whose allocation has two cards, from the scheduler's decision to the accounts."""

from decimal import Decimal

import pytest

from benchmarks.agent.execution import execute_trial
from benchmarks.models import Device, Host, Lease, Trial, Usage
from benchmarks.reports.dashboard import dashboard
from benchmarks.scheduling.needs import Needs
from benchmarks.scheduling.snapshot import Allocation
from tests.standin.lab import A100, BLIND, V100
from tests.support.cast import script_of

TIMED = """
import os, time, timing
print("sees", os.environ["CUDA_VISIBLE_DEVICES"])
timing.emit("environment", device="gpu")
timing.emit("phase", name="training")
time.sleep(2.2)
timing.emit("steps", seconds=[1.1, 1.1])
timing.emit("result", method="told", forward_step_s=0.5, training_step_s=1.1)
"""


@pytest.fixture
def pair(yard, monkeypatch):
    """No request can ask for two cards yet, so the scheduler is made to allot them."""
    allotted = Allocation((V100.uuid, A100.uuid), idle=(BLIND.uuid,))
    monkeypatch.setattr(Needs, "allocation", lambda *_: allotted)
    Device.objects.update(price=1200)
    yard.use(script=TIMED)


@pytest.mark.slow
def test_telemetry_energy_cost_and_doubts_are_by_card_and_add_up(yard, pair, monkeypatch):
    trial = yard.assigned(repeats=1)
    monkeypatch.setattr("benchmarks.agent.execution.check_before_start", lambda _: "")
    yard.lab.intrude(A100, pid=4242, mib=900)
    execute_trial(trial.pk)

    api, url = script_of(yard.owner), f"/api/v1/runs/{trial.run_id}"
    run = api.get(url).json()
    assert run["devices"] == [V100.uuid, A100.uuid]
    assert f"sees {V100.uuid},{A100.uuid}" in api.get(f"{url}/log?trial=1").text
    for card in (V100, A100):
        watts = api.get(f"{url}/telemetry?trial=1&device={card.uuid}").json()["power_w"]
        assert min(watts) == pytest.approx(card.idle_w)
    assert api.get(f"{url}/telemetry?trial=1&device={BLIND.uuid}").status_code == 404

    first = run["trials"][0]
    measured, both_w = first["measurement"], V100.idle_w + A100.idle_w
    each_j = [one["energy_j"] for one in measured["by_device"].values()]
    assert measured["energy_j"] == pytest.approx(sum(each_j))
    assert measured["mean_power_w"] == pytest.approx(both_w, rel=0.1)
    training = measured["phases"]["training"]
    assert training["per_joule"] == pytest.approx(2 * 8 / sum(each_j))
    intruded = [one["device"] for one in first["doubts"] if one["reason"] == "foreign_process"]
    assert intruded == [A100.uuid]

    used = Usage.objects.filter(ran_here=True).order_by("position")
    assert [one.device_id for one in used] == run["devices"]
    assert sum(one.energy_j for one in used) == pytest.approx(first["energy_j"])
    assert used[1].energy_j / used[0].energy_j == pytest.approx(A100.idle_w / V100.idle_w, rel=0.1)
    assert sum(one.cost for one in used) == Trial.objects.get(pk=trial.pk).cost > 0
    assert abs(used[0].cost - used[1].cost) < Decimal("0.0001")
    assert Usage.objects.get(ran_here=False).device_id == BLIND.uuid
    [user] = dashboard(1).users
    assert (user.trials, user.gpu_hours) == (1, pytest.approx(2 * first["used_s"] / 3600))
    assert not Lease.objects.filter(trial=trial, released_at=None).exists()


def test_trial_does_not_start_while_its_second_card_is_in_use(yard, pair):
    trial = yard.assigned()
    yard.lab.intrude(A100, pid=4242, mib=9000)
    execute_trial(trial.pk)
    assert not Trial.objects.filter(pk=trial.pk).exists()
    assert Device.objects.exclude(blocked="").get().pk == A100.uuid


def test_setting_is_refused_rather_than_held_on_only_one_of_them(yard, pair):
    Host.objects.update(allows_settings=True)
    run = yard.finished(power_limit=150).runs.get()
    assert (run.reason, yard.lab.settings(V100)) == ("setting_refused", None)
