"""Runs through a real Slurm."""

import time
from dataclasses import replace

import pytest

from tests.standin.lab import V100, Lab
from tests.support.fleet import GATED, trials_of
from tests.support.gpus import REPORT
from tests.support.needs import CACHE, free_port
from tests.support.portal import BENCHYARD, portal_in

pytestmark = pytest.mark.slow

CARDS = [V100, replace(V100, uuid="GPU-55555555-eeee")]


@pytest.fixture
def pooled(slurm, fleet):
    """A portal with no worker, and the pools `hpc`, of GPUs, and `cpus`."""
    fleet.lab = Lab(fleet.folder / "node-cards", fleet.library, CARDS)
    fleet.portal.environment.update(slurm.environment, PORTALS_OWN="secret")
    settings = {**fleet.lab.environment, "BENCHYARD_CACHE": CACHE / "stacks"}
    setup = "".join(f"export {name}={value}\n" for name, value in settings.items())
    usual = {
        "partition": "gpu",
        "node_memory_bytes": 2**34,
        "cpus": 1,
        "setup": f'{setup}[ -z "$PORTALS_OWN" ] || exit',
    }
    gpus = {"gpu_model": V100.name, "gres_type": "v100", "capability": "7.0", "node_gpus": 2}
    pools = [
        {**usual, **gpus, "name": "hpc", "max_jobs": 3, "price": 36},
        {**usual, "name": "cpus"},
    ]
    says_its_gpus = 'timing.emit("environment", gpus=timing.read_job()["gpus"])'
    fleet.start(GATED.format(folder=str(fleet.folder)) + REPORT + says_its_gpus)
    fleet.portal.run_code(f"for fields in {pools!r}: Pool.objects.create(**fields)")
    fleet.portal.wait(
        lambda: [d["state"] for d in fleet.portal.get("devices").json()] == ["idle"] * 7
    )
    yield fleet
    fleet.assert_settled()
    fleet.portal.wait(lambda: not slurm("squeue", "--noheader"))
    assert not (fleet.folder / "doubled").exists()


def runs_of(fleet, request):
    return fleet.portal.get(f"requests/{request['id']}").json()["runs"]


def job_of(fleet, request):
    return fleet.run_of(request)["trials"][-1]["environment"]["slurm_job"]


def test_runs_get_their_requirements_and_cards_from_slurm_and_look_like_any_other(pooled, slurm):
    wanted = {"pool": "hpc", "wall_time": "10m", "memory": "1G"}
    request = pooled.submit(**wanted, variants=[{"batch_size": 32}] * 4)
    pooled.portal.wait(
        lambda: "pending in Slurm (Resources)" in (runs_of(pooled, request)[2]["waiting_for"] or "")
    )
    assert (
        slurm("squeue", "-h", "-o", "%b %m %l").splitlines() == ["gres:gpu:v100:1 1.50G 26:00"] * 3
    )
    assert "as many jobs as it may" in runs_of(pooled, request)[3]["waiting_for"]
    pooled.portal.wait(lambda: "at the gate" in pooled.portal.log(request))
    pooled.open_gate()
    runs = pooled.portal.ended(request)["runs"]
    assert {
        (run["state"], run["host"], run["pool"], run["training_throughput"]) for run in runs
    } == {("succeeded", "node1", "hpc", 80)}
    assert {run["device"] for run in runs} == {card.uuid for card in CARDS}
    assert runs[0]["cost"] == pytest.approx(runs[0]["trials"][0]["used_s"] / 100, abs=1e-5)
    assert set(pooled.portal.get(f"runs/{runs[0]['id']}/telemetry").json()["power_w"]) == {
        V100.idle_w
    }

    pooled.query(
        "UPDATE benchmarks_queue SET pool_id = (SELECT id FROM benchmarks_pool WHERE name = 'cpus')"
    )
    [real] = pooled.portal.ended(
        pooled.portal.submit(framework="caffe", iterations=3, profiling=True), 600
    )["runs"]
    assert (real["state"], real["pool"], real["parameters"]) == ("succeeded", "cpus", 431_080)


@pytest.mark.full
def test_job_takes_several_cards_and_all_of_its_runs_repeats(pooled, slurm):
    request = pooled.at_the_gate(pool="hpc", gpus=2, repeats=3, wall_time="10m", memory="1G")
    assert slurm("squeue", "-h", "-o", "%b %c %l").split() == ["gres:gpu:v100:2", "2", "56:00"]
    single = pooled.submit(pool="hpc", repeats="auto", wall_time="1m")
    pooled.portal.wait(lambda: "pending" in (pooled.run_of(single)["waiting_for"] or ""))
    pooled.open_gate()
    for one in (request, single):
        assert pooled.portal.ended(one)["state"] == "succeeded"
        trials = pooled.run_of(one)["trials"]
        places = {(t["environment"]["slurm_job"], t["environment"]["device_id"]) for t in trials}
        assert (len(trials) >= 3, len(places)) == (True, 1)
    run = pooled.run_of(request)
    assert run["devices"] == [card.uuid for card in CARDS]
    assert run["cost"] == pytest.approx(sum(t["used_s"] for t in run["trials"]) / 50, abs=1e-4)
    second = pooled.portal.get(f"runs/{run['id']}/telemetry?device={CARDS[1].uuid}").json()
    assert set(second["power_w"]) == {V100.idle_w}
    health = pooled.portal.get(f"devices/{CARDS[1].uuid}/health").json()["items"]
    assert [(one["run"], one["rank"], one["host"]) for one in health] == [
        (run["id"], 1, "node1")
    ] * len(run["trials"])
    booked = pooled.query(
        "SELECT u.device_id, SUM(u.cost) FROM benchmarks_usage u JOIN benchmarks_trial t "
        f"ON t.id = u.trial_id WHERE t.run_id = {run['id']} GROUP BY 1"
    )
    half = pytest.approx(run["cost"] / 2, abs=1e-4)
    assert {card: float(cost) for card, cost in booked} == {card.uuid: half for card in CARDS}


@pytest.mark.full
def test_cancel_reaches_slurm_and_slurms_ends_become_reasons(pooled, slurm):
    ours, theirs = (pooled.at_the_gate(pool="hpc") for _ in range(2))
    pending = pooled.submit(pool="hpc")
    pooled.portal.wait(lambda: "pending" in (pooled.run_of(pending)["waiting_for"] or ""))
    pooled.portal.call("POST", f"requests/{pending['id']}/cancel")
    pooled.portal.wait(lambda: "CANCELLED" in slurm("squeue", "-h", "-t", "all", "-o", "%T"))
    pooled.portal.call("POST", f"requests/{ours['id']}/cancel")
    slurm("scancel", job_of(pooled, theirs))
    assert "Cancelled by owner" in pooled.portal.ended(ours)["runs"][0]["detail"]
    assert "cancelled in Slurm" in pooled.portal.ended(theirs)["runs"][0]["detail"]
    assert "at the gate" in pooled.portal.log(theirs)

    slow = pooled.at_the_gate(pool="hpc")
    slurm("scontrol", "update", f"job={job_of(pooled, slow)}", "endtime=now+1second")
    assert trials_of(pooled.portal.ended(slow)["runs"][0]) == [("failed", "wall_time")]

    stranded = pooled.at_the_gate(pool="hpc")
    slurm("scontrol", "update", "node=node1", "state=down", "reason=test")
    pooled.portal.wait(lambda: pooled.run_of(stranded)["trials"][0]["state"] == "lost")
    slurm("scontrol", "update", "node=node1", "state=resume")
    pooled.portal.wait(
        lambda: (
            "at the gate" in pooled.portal.log(stranded)
            and len(pooled.run_of(stranded)["trials"]) == 2
        )
    )
    pooled.open_gate()
    [run] = pooled.portal.ended(stranded)["runs"]
    assert trials_of(run) == [("lost", "worker_lost"), ("succeeded", None)]
    assert "NODE_FAIL" in run["trials"][0]["detail"]


@pytest.mark.full
def test_pool_that_cannot_work_says_why_and_a_job_outlives_its_controller(pooled, slurm):
    def detail(**fields):
        [run] = pooled.portal.ended(pooled.submit(pool="hpc", **fields))["runs"]
        assert run["reason"] == "platform_error"
        return run["detail"]

    assert "The partition allows 2 h" in detail(wall_time="3h")
    pooled.lab.change(CARDS[0], name="Tesla T4")
    assert "gave it a Tesla T4 on node1" in detail()
    pooled.lab.change(CARDS[0], name=V100.name)

    request = pooled.at_the_gate(pool="hpc")
    slurm.controller.close()
    pooled.portal.wait(
        lambda: "Unable to contact" in (pooled.portal.get("devices").json()[-1]["problem"] or "")
    )
    pooled.open_gate()
    assert trials_of(pooled.portal.ended(request)["runs"][0]) == [("succeeded", None)]
    slurm.start_controller()

    pooled.query(
        f"UPDATE benchmarks_pool SET setup = 'export DATABASE_URL=postgres://127.0.0.1:{free_port()}/x'"
    )
    assert "before its trial began. Cannot open the database" in detail()
    pooled.query("UPDATE benchmarks_pool SET gres_type = 'h100'")
    assert "sbatch: error" in detail()


@pytest.mark.full
def test_restored_copy_leaves_the_originals_job_alone_and_a_restore_in_place_ends_it(pooled, slurm):
    portal, backup = pooled.portal, pooled.folder / "lab.zip"
    request = pooled.at_the_gate(pool="hpc")
    portal.command("backup", backup).check_returncode()
    with portal_in(pooled.folder / "copy", **slurm.environment) as copy:
        copy.command("restore", backup).check_returncode()
        copy.run_code("Request.objects.update(held=True)").token = portal.token
        copy.start([BENCHYARD, "up", "--port", "0", "--no-worker"])
        copy.wait(lambda: copy.get("devices").json()[-1]["state"] == "idle")
        time.sleep(4)  # one more look at Slurm
    assert trials_of(pooled.run_of(request)) == [("running", None)]

    later = pooled.at_the_gate(pool="hpc")
    jobs = {job_of(pooled, one) for one in (request, later)}
    portal.command("restore", backup, "--replace").check_returncode()
    portal.wait(lambda: jobs.isdisjoint(slurm("squeue", "-h", "-o", "%i").split()))
    pooled.open_gate()
    assert portal.ended(request)["state"] == "succeeded"
