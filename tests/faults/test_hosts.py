"""Hosts that are killed, stopped, cut off, renumbered or out of step."""

import shutil
import signal
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from tests.portal.test_commands import assert_refused
from tests.standin.lab import HERE
from tests.support.fleet import kill_all, start_host, trials_of, wait_out_the_silence

pytestmark = pytest.mark.slow

TRIED_AGAIN = [("lost", "worker_lost"), ("succeeded", None)]


def test_two_hosts_share_the_work_whatever_their_clocks_say(fleet):
    fleet.start().add_host()
    late = fleet.folder / "late.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", late, HERE / "late_clock.c"], check=True)
    assert (
        "It is 2 h from the database's"
        in fleet.add_host(LD_PRELOAD=str(late)).command("doctor").stdout
    )
    request = fleet.submit(
        batch_size=32,
        host=["rack1", "rack2"],
        deadline=(datetime.now(UTC) + timedelta(hours=1)).isoformat(),
    )
    fleet.portal.wait(lambda: all(host.workloads() for host in fleet.hosts))
    wait_out_the_silence()
    fleet.open_gate()
    runs = fleet.portal.ended(request)["runs"]
    assert [(run["host"], trials_of(run)) for run in runs] == [
        (host.name, [("succeeded", None)]) for host in fleet.hosts
    ]
    assert all(request["created_at"] < run["started_at"] < run["finished_at"] for run in runs)
    fleet.assert_settled()


@pytest.mark.parametrize(
    "victim",
    [pytest.param(one, marks=pytest.mark.full) for one in ("worker", "workers' parent", "agent")]
    + ["everything"],
)
def test_sigkill_in_mid_run_leaves_no_orphan_and_the_run_is_tried_again(fleet, victim):
    host = fleet.start().add_host()
    request = fleet.at_the_gate()
    [orphan] = host.workloads()
    if victim == "worker":
        orphan.parent().kill()
    elif victim == "workers' parent":
        orphan.parent().parent().kill()
    elif victim == "agent":
        host.process.kill()
        host.process.wait()
        start_host(host)
    else:
        kill_all(host)
        kill_all(fleet.portal)
        fleet.start_portal()
        start_host(host)
    fleet.portal.wait(
        lambda: (
            len(fleet.run_of(request)["trials"]) == 2 and "at the gate" in fleet.portal.log(request)
        )
    )
    assert orphan not in host.workloads()
    fleet.open_gate()
    fleet.assert_settled()
    assert trials_of(fleet.run_of(request)) == TRIED_AGAIN
    assert "at the gate" in fleet.portal.log(request, "?trial=1")


@pytest.mark.full
def test_first_sigterm_drains_and_the_second_requeues(fleet):
    host = fleet.start().add_host()
    request = fleet.at_the_gate()
    host.process.terminate()
    wait_out_the_silence()
    assert ("Draining" in host.output, fleet.run_of(request)["state"]) == (True, "running")
    host.process.terminate()
    assert (host.process.wait(60), host.own_processes()) == (0, [])
    assert (fleet.run_of(request)["state"], trials_of(fleet.run_of(request))) == (
        "queued",
        [("lost", "interrupted")],
    )

    start_host(host).wait(host.workloads)
    following = fleet.submit()
    host.process.terminate()
    fleet.portal.wait(lambda: fleet.portal.get("devices").json()[0]["state"] == "draining")
    fleet.open_gate()
    assert host.process.wait(60) == 0
    assert (fleet.run_of(request)["state"], fleet.run_of(following)["trials"]) == ("succeeded", [])
    start_host(host)
    fleet.assert_settled()


@pytest.mark.full
def test_sigterm_to_the_process_that_runs_a_trial_is_no_success(fleet):
    host = fleet.start().add_host()
    request = fleet.at_the_gate()
    host.workloads()[0].parent().send_signal(signal.SIGTERM)
    fleet.portal.wait(lambda: len(fleet.run_of(request)["trials"]) == 2)
    fleet.open_gate()
    fleet.assert_settled()
    assert trials_of(fleet.run_of(request)) == TRIED_AGAIN


@pytest.mark.full
@pytest.mark.parametrize("finishes_meanwhile", [True, False])
def test_run_of_a_host_that_is_cut_off_finishes_elsewhere_once(fleet, finishes_meanwhile):
    first = fleet.start().add_host()
    request = fleet.at_the_gate()
    second = fleet.add_host()
    for link in first.links:
        link.cut()
    second.wait(second.workloads)
    assert "rack1 was silent" in fleet.run_of(request)["trials"][0]["detail"]
    if finishes_meanwhile:
        fleet.open_gate()
        first.wait(lambda: list(first.home.glob("spool/*/outcome.json")))
    for link in first.links:
        link.mend()
    first.wait(lambda: not first.workloads())
    fleet.open_gate()
    fleet.assert_settled()
    run = fleet.run_of(request)
    assert (run["host"], trials_of(run)) == ("rack2", TRIED_AGAIN)
    assert ("through the gate" in fleet.portal.log(request, "?trial=1")) == finishes_meanwhile
    offline = "[Benchyard] rack1 is offline"
    fleet.portal.wait(lambda: offline in [mail["Subject"] for mail in fleet.portal.mail()])
    assert fleet.portal.ended(fleet.submit(host="rack1"))["state"] == "succeeded"


@pytest.mark.full
def test_host_that_is_cut_off_while_it_holds_the_lock_does_not_stop_the_fleet(fleet):
    host = fleet.start().add_host()
    code = (
        "import time; from benchmarks.models.transitions import scheduling_lock\n"
        "with scheduling_lock(): print('locked', flush=True); time.sleep(600)"
    )
    with host.code_running(code) as holder:
        assert any("locked" in line for line in holder.stdout)
        assert fleet.portal.ended(fleet.submit())["state"] == "succeeded"
        assert holder.poll() is None


@pytest.mark.full
def test_upgrade_with_runs_in_flight_gives_no_work_to_a_host_of_the_former_version(fleet):
    former, upgraded = fleet.start().add_host(), fleet.add_host()
    requests = [fleet.at_the_gate(host=host.name) for host in fleet.hosts]
    fleet.upgrade([upgraded])
    fleet.open_gate()
    assert former.process.wait(120) == 2
    assert_refused(former.command("worker"), "from a later version")
    assert fleet.portal.ended(requests[1])["state"] == "succeeded"
    assert trials_of(fleet.run_of(requests[0])) == [("lost", "interrupted")]
    devices = [one for one in fleet.portal.get("devices").json() if one["host"] == former.name]
    assert "from a later version" in devices[0]["problem"]
    fleet.upgrade_host(former)
    fleet.assert_settled()
    for request in requests:
        assert trials_of(fleet.run_of(request)) == [("lost", "interrupted"), ("succeeded", None)]


@pytest.mark.full
def test_host_keeps_its_identity_and_refuses_another_version(fleet):
    host = fleet.start().add_host(cards=2)
    before = {device["id"] for device in fleet.portal.get("devices").json()}
    copy = {
        "BENCHYARD_HOME": str(
            shutil.copytree(host.home, fleet.folder / "copy", ignore=shutil.ignore_patterns("tmp"))
        )
    }
    assert_refused(
        host.command("worker", environment={**copy, "BENCHYARD_HOST_NAME": "rack9"}),
        "has the id of rack1",
    )

    fresh = {"BENCHYARD_HOME": str(fleet.folder / "fresh")}
    assert_refused(host.command("worker", environment=fresh), "is named rack1")

    fleet.query("UPDATE benchmarks_lab SET version = '9.9'")
    assert (host.process.wait(60), "belongs to 9.9" in host.output) == (2, True)
    assert_refused(host.command("worker"), "belongs to 9.9")
    assert "belongs to 9.9" in fleet.portal.get("devices").json()[0]["problem"]
    fleet.query("DELETE FROM benchmarks_lab")
    later = (
        "INSERT INTO django_migrations (app, name, applied) VALUES ('benchmarks', '0099_x', now())"
    )
    fleet.query(later)
    assert_refused(host.command("worker"), "from a later version")
    fleet.query("DELETE FROM django_migrations WHERE name = '0099_x'")

    shutil.rmtree(host.home)
    host.lab.cards.reverse()
    host.lab.change(host.lab.cards[0])
    start_host(host)
    after = [device["id"] for device in fleet.portal.get("devices").json()]
    assert (set(after), after[0]) == (before, host.lab.cards[0].uuid)
    assert fleet.query("SELECT name FROM benchmarks_host") == [("rack1",)]
