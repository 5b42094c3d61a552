"""Only a truly idle card takes work; and what administrators can do about cards and requests."""

from datetime import timedelta

import pytest
from django.utils import timezone

from accounts.models import Mail
from benchmarks.models import Device, Lease, Run, Trial
from benchmarks.models.fleet_status import DeviceStatus
from benchmarks.spec.problems import InvalidRequest
from benchmarks.upkeep.alerts import BLOCKED_FOR, tell_of_cards
from benchmarks.upkeep.notices import hand_out_notices
from tests.standin.lab import A100, V100
from tests.standin.profiles import GEFORCE
from tests.support.cast import browser_of, script_of
from tests.support.workers import execute_trial

pytestmark = pytest.mark.slow


def why(request):
    return request.runs.get().waiting_for


@pytest.fixture
def steer(yard, administrator):
    def post(action, place=None, **more):
        place = f"device:{place.uuid}" if place else f"host:{yard.host.pk}"
        browser_of(administrator).post(f"/fleet/steer/?action={action}", {"place": place, **more})
        yard.work()

    return post


@pytest.mark.parametrize(
    ("use", "words"),
    [
        ({"pid": 4242, "mib": 1}, "another process is using it (PID 4242)"),
        ({"mib": 513}, "over 512 MiB of its memory is in use"),
        ({"busy_pct": 11}, "it is over 10% busy"),
    ],
)
def test_run_waits_while_somebody_else_uses_its_card(yard, use, words):
    yard.lab.intrude(V100, **use)
    request = yard.finished()
    assert words in why(request)
    assert script_of(yard.owner).get("/api/v1/devices").json()[0]["state"] == "blocked"
    yard.lab.intrude(V100)
    yard.work()
    assert request.runs.get().state == "succeeded"


def test_reserved_memory_does_not_count_and_thresholds_are_each_cards_own(yard):
    Device.objects.filter(pk=V100.uuid).update(idle_memory_mib=2000, idle_utilization_pct=30)
    yard.lab.intrude(V100, mib=2000, busy_pct=30)
    yard.lab.intrude(A100, mib=2000)
    assert [run.state for run in yard.finished(gpu_model=["V100", "A100"]).runs.all()] == [
        "succeeded",
        "queued",
    ]


def test_process_that_came_after_the_heartbeat_is_seen_just_before_the_start(yard):
    trial = yard.assigned(gpu_model="any")
    yard.lab.intrude(V100, pid=7)
    execute_trial(trial.pk)
    assert Device.objects.get(pk=trial.device_id).blocked
    yard.work()
    [ran] = Trial.objects.all()
    assert (trial.device_id, ran.device_id, ran.number, ran.state) == (
        V100.uuid,
        A100.uuid,
        1,
        "succeeded",
    )


def test_own_trial_is_not_taken_for_somebody_elses(yard):
    yard.assigned()
    yard.lab.load(V100)
    yard.inventory.report()
    assert Device.objects.get(pk=V100.uuid).blocked == ""


def test_administrators_hear_once_of_a_card_that_stays_blocked(yard, administrator):
    yard.lab.intrude(V100, pid=7)
    yard.inventory.report()
    tell_of_cards()
    hand_out_notices()
    assert not Mail.objects.exists()
    Device.objects.filter(pk=V100.uuid).update(blocked_at=timezone.now() - BLOCKED_FOR)
    for _ in range(2):
        yard.inventory.report()
        tell_of_cards()
        hand_out_notices()
    mail = Mail.objects.get()
    assert (mail.to, "PID 7" in mail.body) == (administrator.email, True)


@pytest.mark.parametrize("ends_by", ["cooling", "its bound"])
def test_cool_down_waits_for_the_idle_temperature_but_not_for_ever(yard, ends_by):
    yard.finished()
    Device.objects.update(cool_down=timedelta(minutes=5))
    yard.lab.change(V100, idle_c=V100.idle_c + 6)
    yard.inventory.report()
    request = yard.finished()
    assert f"cooling down to {V100.idle_c + 5} °C" in why(request)
    if ends_by == "cooling":
        yard.lab.change(V100, idle_c=V100.idle_c + 5)
    else:
        Device.objects.update(released_at=timezone.now() - timedelta(minutes=5))
    yard.work()
    assert request.runs.get().state == "succeeded"


def test_idle_card_reads_drained_only_once_its_host_has_let_go_of_nvml(yard):
    def state():
        return DeviceStatus(Device.objects.get(pk=V100.uuid), None).state

    yard.host.draining = True
    yard.host.save(update_fields=["draining"])
    assert state() == "draining"
    yard.inventory.report()
    assert state() == "drained"


def test_drained_host_finishes_its_trial_then_lets_go_and_finds_its_new_driver(yard, steer):
    running, waiting = yard.assigned(), yard.submit()
    yard.host.draining = True
    yard.host.save(update_fields=["draining"])
    yard.inventory.report()
    yard.host.refresh_from_db()
    assert yard.host.state == "draining"
    steer("drain")
    yard.host.refresh_from_db()
    assert (Run.objects.get(pk=running.run_id).state, yard.host.state) == ("succeeded", "drained")
    assert "has drained" in why(waiting)

    (yard.lab.folder / "mismatch").touch()
    steer("enable")
    assert ("mismatch" in yard.host.gpu_problem, waiting.runs.get().state) == (True, "queued")
    (yard.lab.folder / "mismatch").unlink()
    (yard.lab.folder / "driver").write_text("580.1")
    yard.work()
    assert waiting.runs.get().trials.get().environment["driver"] == "580.1"
    assert Device.objects.get(pk=V100.uuid).driver == "580.1"


def test_disabled_host_is_refused_until_it_is_enabled(yard, steer):
    steer("disable")
    with pytest.raises(InvalidRequest):
        yard.submit()
    steer("enable")
    assert yard.finished().state == "succeeded"


@pytest.mark.parametrize("place", [V100, None], ids=["device", "host"])
def test_reservation_keeps_others_off_until_it_ends(yard, steer, colleague, place):
    steer("", place, user=colleague.email)
    mine, theirs = yard.submit(), yard.finished(user=colleague)
    assert ("reservation" in why(mine), theirs.state) == (True, "succeeded")
    steer("unreserve", place)
    assert mine.runs.get().state == "succeeded"


def test_administrator_holds_and_promotes_and_nobody_else_does(yard, administrator):
    yard.assigned()
    first, second, third = yard.submit(), yard.submit(), yard.submit()
    for request, action in ((first, "hold"), (third, "promote")):
        url = f"/requests/{request.pk}/steer/"
        assert browser_of(yard.owner).post(url, {"action": action}).status_code == 403
        browser_of(administrator).post(url, {"action": action})
    assert browser_of(yard.owner).post("/fleet/steer/?action=drain").status_code == 403
    yard.work()
    assert [trial.run.request for trial in Trial.objects.order_by("pk")[1:]] == [third, second]
    browser_of(administrator).post(f"/requests/{first.pk}/steer/", {"action": "release"})
    assert Lease.objects.get(released_at=None).trial.run.request == first


def test_pages_show_places_reasons_and_expected_work_but_nothing_private(yard, colleague):
    Device.objects.update(price=1.5)
    yard.assigned(topology="vgg_19", name="Secret", private=True, wall_time="30s")
    yard.submit(topology="vgg_16", name="Secret", private=True, wall_time="30s")
    run = yard.submit(name="Shared").runs.get()
    browser = browser_of(colleague)
    fleet, queue = browser.get("/fleet/").text, browser.get("/queue/").text
    assert ("Secret" in fleet + queue, "VGG" in fleet + queue) == (False, False)
    assert all(
        words in fleet
        for words in ("1.50 USD an hour", "A private run", "Shared", "within 6 h 1 min")
    )
    assert all(words in queue for words in ("2 in default", "GPU to come free", "within 1 min"))
    assert "Place 2 in the default queue" in browser.get(run.get_absolute_url()).text


def test_card_with_an_idle_desktop_on_it_takes_work(yard):
    yard.lab.host(V100, *GEFORCE.desktop)
    assert yard.finished().state == "succeeded"


@pytest.mark.parametrize("flag", ["needs-reset", "all-unknown"])
def test_card_that_answers_only_with_errors_takes_no_work(yard, flag):
    request = yard.submit(gpu_model="any")
    yard.work()
    yard.lab.change(V100, flags=flag)
    yard.inventory.report()
    assert "NVML" in Device.objects.get(pk=V100.uuid).quarantine
    again = yard.finished(gpu_model="any")
    assert [one.runs.get().device_id for one in (request, again)] == [V100.uuid, A100.uuid]
