"""Redis, the database and disks that fail."""

import sqlite3
from contextlib import closing

import httpx
import pytest

from tests.standin.lab import V100
from tests.support.fleet import small_disk, trials_of, wait_out_the_silence
from tests.support.gpus import REPORT
from tests.support.portal import ROOT

pytestmark = pytest.mark.slow

ONCE = [("succeeded", None)]


def test_redis_that_is_down_at_submission_or_restarted_empty_loses_nothing(fleet):
    fleet.start().add_host()
    running = fleet.at_the_gate()
    fleet.redis.close()
    waiting = fleet.submit()
    fleet.open_gate()
    fleet.portal.wait(lambda: trials_of(fleet.run_of(waiting)) == [("assigned", None)])
    headers = {"Authorization": f"Bearer {fleet.portal.token}"}
    metrics = httpx.get(f"{fleet.portal.url}/metrics", headers=headers, trust_env=False).text
    assert "benchyard_broker_up 0.0" in metrics
    fleet.start_redis()
    fleet.assert_settled()
    assert [trials_of(fleet.run_of(request)) for request in (running, waiting)] == [ONCE] * 2


@pytest.mark.full
def test_doubled_message_and_a_run_past_the_visibility_timeout_execute_once(fleet):
    settings = {"DJANGO_SETTINGS_MODULE": "tests.faults.short_visibility", "PYTHONPATH": str(ROOT)}
    host = fleet.start().add_host(**settings)
    request = fleet.at_the_gate()
    imported = "from benchmarks.dispatch.worker_messages import announce_trial"
    announce = f"{imported}; announce_trial(Trial.objects.get())"
    fleet.portal.run_code(announce)
    wait_out_the_silence()
    fleet.open_gate()
    fleet.portal.ended(request)
    fleet.portal.run_code(announce)
    fleet.portal.ended(fleet.submit())  # behind those messages
    fleet.assert_settled()
    assert trials_of(fleet.run_of(request)) == ONCE
    assert (fleet.portal.log(request).count("at the gate"), host.output.count("starts on")) == (
        1,
        2,
    )


@pytest.mark.full
def test_database_that_is_away_for_longer_than_the_silence_disturbs_no_trial(fleet):
    host = fleet.start().add_host()
    request = fleet.at_the_gate()
    fleet.postgres.stop()
    try:
        answer = fleet.portal.call("GET", "devices")
        assert (answer.status_code, "cannot use its database" in answer.text) == (503, True)
        wait_out_the_silence()
        fleet.open_gate()
        host.wait(lambda: list(host.home.glob("spool/*/outcome.json")))
        for link in host.links:  # so that the portal is back first
            link.cut()
    finally:
        fleet.postgres.start()
    fleet.portal.wait(lambda: fleet.portal.call("GET", "devices").status_code == 200)
    for link in host.links:
        link.mend()
    fleet.assert_settled()
    run = fleet.run_of(request)
    assert (trials_of(run), "through the gate" in fleet.portal.log(request)) == (ONCE, True)
    times = fleet.portal.get(f"runs/{run['id']}/telemetry").json()["time"]
    assert (times[-1] > 10, len(times) > 2 * times[-1]) == (True, True)


@pytest.mark.full
def test_host_whose_disk_fills_says_so_and_takes_no_work_until_there_is_room(fleet):
    with small_disk(fleet.folder / "rack1/home", 100) as fill:
        host = fleet.start().add_host()
        request = fleet.at_the_gate()
        ballast = fill()
        [run] = fleet.portal.ended(request)["runs"]
        assert (run["reason"], "No space left" in run["detail"]) == ("platform_error", True)
        assert "at the gate" in fleet.portal.log(request)
        fleet.portal.wait(
            lambda: "is full" in (fleet.portal.get("devices").json()[0]["problem"] or "")
        )
        following = fleet.submit()
        fleet.portal.wait(
            lambda: any("rack1 is faulty" in m["Subject"] for m in fleet.portal.mail())
        )
        assert fleet.run_of(following)["trials"] == []
        ballast.unlink()
        fleet.assert_settled()
        assert trials_of(fleet.run_of(following)) == ONCE
        assert host.interrupt() == 0


@pytest.mark.full
def test_portal_whose_own_disk_is_full_refuses_clearly_and_stays_whole(portal, lab):
    portal.environment.update(lab.with_only(V100).environment)
    with small_disk(portal.home, 100) as fill:
        portal.add_user().add_stacks(lab.stack(script=REPORT)).start()
        portal.ended(portal.submit(stack="simulated"))
        ballast = fill()
        sweep = {"stack": "simulated", "topology": "lenet", "batch_size": list(range(1, 9000))}
        answer = portal.call("POST", "requests", json=sweep)
        assert (answer.status_code, "disk is full" in answer.text) == (503, True)
        ballast.unlink()
        assert portal.ended(portal.submit(stack="simulated"))["state"] == "succeeded"
        assert (portal.get("runs").json()["count"], portal.interrupt()) == (2, 0)
        with closing(sqlite3.connect(portal.home / "benchyard.sqlite3")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
