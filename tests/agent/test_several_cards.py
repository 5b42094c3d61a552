"""A trial whose allocation has two cards, from the scheduler's decision to the accounts."""

from contextlib import ExitStack
from decimal import Decimal

import pytest
from django.conf import settings

from benchmarks.agent.execution import claim
from benchmarks.agent.recovery import recover
from benchmarks.agent.spools import spool_of
from benchmarks.dispatch.endings import end_trial
from benchmarks.engines.registry import engine_named
from benchmarks.hardware.settings import Setting
from benchmarks.models import Device, Host, Lease, Trial, Usage
from benchmarks.reports.dashboard import dashboard
from benchmarks.reports.usage.periods import Period
from benchmarks.runner.clocks import held_at
from benchmarks.runner.contention import Contention
from benchmarks.runner.plan import Outcome
from benchmarks.runner.sampler import Sampler
from benchmarks.spec.problems import InvalidRequest
from tests.standin.lab import A100, BLIND, V100
from tests.support.cast import browser_of, script_of
from tests.support.gpus import REPORT
from tests.support.results import end_with, next_trial
from tests.support.workers import execute_trial

TIMED = """
import os, time, timing
print("sees", os.environ["CUDA_VISIBLE_DEVICES"])
timing.emit("environment", device="gpu", gpus=2)
timing.emit("phase", name="training")
time.sleep(2.2)
timing.emit("steps", seconds=[1.1, 1.1])
timing.emit("result", method="told", forward_step_s=0.5, training_step_s=1.1)
"""


UNTOUCHED = [0] * 5
PAIR = {"gpu_model": f"{V100.uuid}+{A100.uuid}"}


@pytest.fixture
def pair(yard):
    """The lab's three cards pass for one model."""
    for card in (A100, BLIND):
        yard.lab.change(card, name=V100.name)
    Device.objects.filter(kind="gpu").update(model=V100.name, price=1200, capability="7.0")
    Host.objects.update(allows_settings=True)
    yard.use(script=TIMED)


def quarantined():
    return list(Device.objects.exclude(quarantine="").values_list("pk", flat=True))


def leased():
    return list(Lease.objects.filter(released_at=None).values_list("device", flat=True))


@pytest.mark.slow
def test_telemetry_energy_cost_and_doubts_are_by_card_and_add_up(yard, pair, monkeypatch):
    trial = yard.assigned(**PAIR, exclusive=True)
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
    assert training["per_joule"] == pytest.approx(2 * 16 / sum(each_j))  # 2 steps of 2 × 8
    intruded = [one["device"] for one in first["doubts"] if one["reason"] == "foreign_process"]
    assert intruded == [A100.uuid]

    used = Usage.objects.filter(ran_here=True).order_by("position")
    assert [one.device_id for one in used] == run["devices"]
    assert sum(one.energy_j for one in used) == pytest.approx(first["energy_j"])
    assert used[1].energy_j / used[0].energy_j == pytest.approx(A100.idle_w / V100.idle_w, rel=0.1)
    assert sum(one.cost for one in used) == Trial.objects.get(pk=trial.pk).cost > 0
    assert abs(used[0].cost - used[1].cost) < Decimal("0.0001")
    assert Usage.objects.get(ran_here=False, device__kind="gpu").device_id == BLIND.uuid
    [user] = dashboard(Period.chosen(1)).users
    assert (user.trials, user.gpu_hours) == (1, pytest.approx(2 * first["used_s"] / 3600))
    assert not Lease.objects.filter(trial=trial, released_at=None).exists()


def test_trial_does_not_start_while_its_second_card_is_in_use(yard, pair):
    trial = yard.assigned(**PAIR)
    yard.lab.intrude(A100, pid=4242, mib=9000)
    execute_trial(trial.pk)
    assert not Trial.objects.filter(pk=trial.pk).exists()
    assert Device.objects.exclude(blocked="").get().pk == A100.uuid


def test_repeats_keep_to_the_same_cards_although_others_are_less_used(yard, pair):
    run = yard.submit(gpus=2, repeats=3).runs.get()
    for _ in range(3):
        end_with(next_trial(yard), 100)
    [cards] = {trial.device_ids for trial in run.trials.all()}
    yard.owner.refresh_from_db()
    assert (len(cards), yard.owner.device_seconds) == (2, pytest.approx(2 * 3 * 30, rel=0.05))


def test_turn_of_a_large_run_is_stored_until_it_starts(yard, pair, colleague):
    first = yard.assigned(user=colleague)
    large = yard.submit(gpus=3).runs.get()
    small = yard.submit(user=colleague, queue="batch").runs.get()
    assert (large.turn_came_at is not None, small.state) == (True, "queued")
    end_with(first, 100)
    large.refresh_from_db()
    assert (large.state, large.turn_came_at) == ("running", None)
    assert "on 3 devices" in browser_of(colleague).get("/queue/").text


def test_run_with_more_cards_than_its_owners_cap_is_refused(yard, pair):
    yard.owner.max_running_runs = 2
    yard.submit(gpus=2)
    with pytest.raises(InvalidRequest) as caught:
        yard.submit(gpus=3)
    assert caught.value.problems[0].field == "gpus"


@pytest.mark.slow
def test_setting_is_held_on_each_card_and_put_back(yard, pair):
    paths = [str(yard.lab.folder / f"{card.uuid}.set") for card in (V100, A100)]
    seen = f"gpus=2, seen=' '.join(open(path).read().split()[0] for path in {paths!r}), device="
    yard.use(script=REPORT.replace("device=", seen))
    run = yard.finished(**PAIR, power_limit=200).runs.get()
    assert run.trials.get().environment["seen"] == "200000 200000"
    assert [yard.lab.settings(card) for card in (V100, A100)] == [UNTOUCHED] * 2
    assert run.cards == (V100.uuid, A100.uuid)
    assert "rank 1 has Highest core clock (MHz) 1410" in run.fingerprint["unlike_the_first"]


def test_setting_that_the_second_card_refuses_is_taken_off_the_first(yard, pair):
    yard.lab.change(A100, flags="no-root")
    run = yard.finished(**PAIR, power_limit=200).runs.get()
    assert (run.reason, yard.lab.settings(V100), leased()) == ("setting_refused", UNTOUCHED, [])


@pytest.mark.parametrize(("lost", "other"), [(V100, A100), (A100, V100)])
def test_lost_card_whose_setting_cannot_be_put_back_holds_up_no_other(yard, pair, lost, other):
    trial = yard.assigned(
        **PAIR, power_limit=200, memory=f"{yard.host.memory_bytes * 0.85 // 2**20}M"
    )
    claim(trial)
    with (spool := spool_of(trial.job)).held(), ExitStack() as setting:
        setting.enter_context(held_at(Setting(200), trial.device_ids, spool))
        yard.lab.change(lost, flags="lost")
    end_trial(trial.pk, Outcome("device_lost", may_linger=True, faulty_devices=(lost.uuid,)))
    recover(yard.host)
    assert (yard.lab.settings(other), leased()) == (UNTOUCHED, [lost.uuid])
    assert yard.assigned(gpu_model=other.uuid)
    yard.lab.change(lost, flags="")
    recover(yard.host)
    assert (yard.lab.settings(lost), leased()) == (UNTOUCHED, [other.uuid])


@pytest.mark.slow
@pytest.mark.parametrize("noticed_by", ["sampler", "agent"])
def test_loss_of_the_second_card_ends_the_trial_and_blames_only_that_card(
    yard, pair, monkeypatch, noticed_by
):
    """The workload would sleep past the test's own time limit."""
    yard.use(script="import time; time.sleep(7200)")
    trial = yard.assigned(**PAIR)
    check = Sampler.check

    def lose_it(sampler):
        yard.lab.change(A100, flags="lost")
        return check(sampler) if noticed_by == "sampler" else yard.inventory.report()

    monkeypatch.setattr(Sampler, "check", lose_it)
    if noticed_by == "agent":
        monkeypatch.setattr(Contention, "look", lambda *_: None)
    execute_trial(trial.pk, uploading=False)  # which leaves the database to `lose_it`
    trial.refresh_from_db()
    assert (trial.reason, trial.faulty_devices, trial.cost) == ("device_lost", [A100.uuid], 0)
    assert (quarantined(), leased()) == ([A100.uuid], [])
    assert not list(engine_named("local", settings.BENCHYARD_ENGINES).jobs())


@pytest.mark.parametrize("reason", ["device_lost", "wrong_result", "workload_error"])
@pytest.mark.parametrize("faulty", [(), (A100.uuid,)])
def test_failure_counts_only_against_a_card_that_the_runner_named(yard, pair, reason, faulty):
    claim(trial := yard.assigned(**PAIR))
    end_trial(trial.pk, Outcome(reason, faulty_devices=faulty))
    counted = list(Device.objects.filter(failures=1).values_list("pk", flat=True))
    expected = ([], list(faulty)) if reason == "workload_error" else (list(faulty), [])
    assert (quarantined(), counted) == expected


@pytest.mark.slow
def test_card_on_which_cuda_does_not_start_is_found_among_several(yard, pair, monkeypatch):
    for name, value in yard.lab.add_cuda().items():
        monkeypatch.setenv(name, value)
    yard.lab.break_cuda(A100, 999)
    yard.use(script="raise SystemExit('no words of any use')")
    assert (yard.finished(**PAIR).state, quarantined()) == ("failed", [A100.uuid])


@pytest.mark.slow
def test_workload_cannot_say_which_cards_it_was_given(yard, pair):
    yard.use(script=REPORT.replace("device=", "gpus=2, device_id=0, further_devices='1', device="))
    assert yard.finished(**PAIR).runs.get().cards == (V100.uuid, A100.uuid)
