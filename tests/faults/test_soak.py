"""10,000 short runs on eight hosts of eight cards, under faults drawn from a seed.

`scripts/test --soak` runs it. SOAK_SEED picks the order of the faults, and SOAK_RUNS another number
of runs, in hundreds.
"""

import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.faults.soak_faults import NAMES, SILENCE_S, Faults
from tests.standin.lab import A100, V100
from tests.support.fleet import Fleet, small_disk
from tests.support.hub import SMOL, model_files, put
from tests.support.portal import Portal
from tests.support.projects import Repo
from tests.support.services import Postgres

pytestmark = [pytest.mark.slow, pytest.mark.soak, pytest.mark.timeout(3 * 3600)]

RUNS = int(os.environ.get("SOAK_RUNS", "10000"))
HOSTS, CARDS = 8, 8
# Outside Docker it locks its cards, which finds a rival on one, and writes its trial into a ledger.
# It reports the cards and the batch that it was given.
WORKLOAD = """
import fcntl, json, os, time
job = json.load(open("job.json"))
cards = os.environ.get("NVIDIA_VISIBLE_DEVICES") or os.environ["CUDA_VISIBLE_DEVICES"]
if os.path.isdir({folder!r}):
    locks = [open({folder!r} + "/" + card, "w") for card in cards.split(",")]
    try:
        for lock in locks:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        open({folder!r} + "/doubled", "w")
    with open({folder!r} + "/ledger", "a") as ledger:
        ledger.write(os.environ["BENCHYARD_JOB"].rpartition("/")[2] + "\\n")
def emit(event, **fields):
    print(json.dumps(dict(event=event, **fields)), flush=True)
print("working", flush=True)
emit("environment", device="gpu", gpus=job["gpus"], given=cards, batch=job["batch_size"])
emit("phase", name="training")
time.sleep(1.5)
emit("steps", seconds=[0.4, 0.4])
emit("result", method="told", forward_step_s=0.1, training_step_s=0.4)
"""


@pytest.fixture
def large_fleet(tmp_path, nvml_library):
    """On a PostgreSQL with its default settings, whose disk the test can fill."""
    with ExitStack() as parts:
        folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="benchyard-soak-")))
        folder.chmod(0o755)
        fill = parts.enter_context(small_disk(folder / "disk", 2000))
        postgres = Postgres(folder / "disk", options=())
        parts.enter_context(postgres.running)
        postgres.start()
        fleet = Fleet(tmp_path, postgres, nvml_library, parts, SILENCE_S)
        fleet.fill_database = fill
        fleet.fill_disk = parts.enter_context(small_disk(tmp_path / "rack1/home", 100))
        yield fleet
        # The disk goes with the test, and a failure after an hour must leave something to look at.
        dump = [postgres.tools / "pg_dump", "--format=custom", f"--file={tmp_path}/database.dump"]
        subprocess.run([*dump, fleet.database], check=False)


def start(fleet, docker_engine, smtp):
    put(fleet.folder / "assets/models" / SMOL, model_files())
    for environment in (fleet.environment, fleet.portal.environment):
        environment["BENCHYARD_ASSETS"] = str(fleet.folder / "assets")
    smtp.start()
    fleet.portal.environment["EMAIL_URL"] = f"smtp://127.0.0.1:{smtp.port}"
    script = WORKLOAD.format(folder=str(fleet.folder))
    fleet.start(script, framework="pytorch")
    for number in range(HOSTS):
        docker = docker_engine.environment if number == 2 else {}
        host = fleet.add_host(CARDS, (V100, A100)[number % 2], **docker)
    in_docker = {"docker_recipe": {"image": docker_engine.base_image}, "local_recipe": None}
    boxed = host.lab.stack(name="boxed", script=script, **in_docker)
    fleet.portal.add_stacks(boxed, host.lab.serving_stack())


def requests_to_make(fleet, rng):
    """Each is of 100 runs, but for the last three, which share 100."""
    for number in range(RUNS // 100 - 1):
        host = rng.choice(fleet.hosts)
        kinds = [
            {"gpu_model": rng.choice(["V100", "A100"]), "gpus": 2},
            {"gpu_model": "any", "host": host.name},
            *8 * [{"gpu_model": rng.choice(["V100", "A100"])}],
        ]
        yield {**kinds[number % 10], "batch_size": list(range(1, 101))}
    yield {"stack": "boxed", "batch_size": list(range(1, 41))}
    yield {"gpu_model": "A100", "gpus": [4, 8], "batch_size": list(range(1, 11))}
    yield {"gpu_model": rng.choice(fleet.hosts).lab.cards[3].uuid, "batch_size": list(range(1, 21))}
    serving = {"topology": "llm_serving", "stack": "simulated-server", "batch_size": None}
    load = {"model": SMOL, "concurrency": [1, 2, 3, 4], "output_tokens": [4, 5, 6, 7, 8]}
    yield {**serving, "gpu_model": "A100", "args": {**load, "requests": 8}}


def start_bisection(fleet):
    """By a second person, whose turn comes beside the first one's long queue."""
    repo = Repo(fleet.folder / "repo", stack="simulated")
    commits = [repo.commit({"latency.txt": "10" if at < 4 else "11"}) for at in range(7)]
    project = {"name": "engine", "url": repo.url, "local_engine": True}
    fleet.portal.call("POST", "projects", json=project).raise_for_status()
    colleague = Portal(fleet.portal.folder, **fleet.portal.environment)
    colleague.url = fleet.portal.url
    colleague.add_user("colleague@example.com")
    terms = {"project": "engine", "good": repo.first}
    answer = colleague.call("POST", "bisections", params=terms, json={"gpu_model": "V100"})
    assert answer.status_code == 201, answer.text
    return commits[4]


def release_cards(fleet):
    """As an administrator would."""
    answer = fleet.portal.call("GET", "devices")
    for device in answer.json() if answer.is_success else []:
        if device["state"] == "quarantined":
            fleet.portal.call("POST", f"devices/{device['id']}/steer?action=enable")


def suffer(fleet, faults, rng):
    """Round after round, with one upgrade once a third of the runs have ended."""
    suffered, began = Counter(), time.monotonic()
    while True:
        for name in rng.sample(NAMES, len(NAMES)):
            [(ended,)] = fleet.query("SELECT COUNT(finished_at) FROM benchmarks_run")
            waits = fleet.query(
                "SELECT id FROM benchmarks_request WHERE finished_at IS NULL UNION ALL "
                "SELECT id FROM benchmarks_bisection WHERE state = 'running'"
            )
            if not waits and suffered.keys() >= {*NAMES, "upgrade"}:
                return suffered
            if ended > RUNS / 3 and not suffered["upgrade"]:
                fleet.upgrade()
                suffered["upgrade"] += 1
            print(f"{time.monotonic() - began:.0f} s, {ended} runs ended: {name}", flush=True)
            getattr(faults, name)(rng.choice(fleet.hosts))
            suffered[name] += 1
            time.sleep(rng.uniform(5, 20))
            release_cards(fleet)


def assert_each_ran_once_where_it_should(fleet, asked):
    started = (fleet.folder / "ledger").read_text().split()
    assert len(started) == len(set(started))
    rows = fleet.query(
        "SELECT t.id, r.request_id, r.batch_size, COALESCE((r.spec->>'gpus')::int, 1),"
        " t.environment, ARRAY(SELECT ARRAY[d.id, d.model, h.name] FROM benchmarks_lease l"
        "  JOIN benchmarks_device d ON d.id = l.device_id"
        "  JOIN benchmarks_host h ON h.id = d.host_id"
        "  WHERE l.trial_id = t.id AND (d.id = t.device_id OR t.further_devices ? d.id)) "
        "FROM benchmarks_trial t JOIN benchmarks_run r ON r.id = t.run_id "
        "WHERE t.state = 'succeeded' AND r.topology = 'lenet'"
    )
    started = set(started)
    for trial, request, batch, gpus, seen, cards in rows:
        fields = asked[request]
        assert f"trial-{trial}" in started or fields.get("stack") == "boxed"
        assert (seen["batch"], len(cards)) == (batch, gpus)
        assert sorted(seen["given"].split(",")) == sorted(uuid for uuid, _, _ in cards)
        for uuid, model, host in cards:
            assert fields.get("gpu_model", "V100") in f"any {uuid} {model}"
            assert fields.get("host", host) == host
    return len(rows)


def test_no_run_is_lost_doubled_or_misplaced_under_random_faults(large_fleet, docker_engine, smtp):
    fleet, rng = large_fleet, random.Random(seed := int(os.environ.get("SOAK_SEED", "1")))
    start(fleet, docker_engine, smtp)
    culprit, began = start_bisection(fleet), time.monotonic()
    wanted = list(requests_to_make(fleet, rng))
    rng.shuffle(wanted)
    asked = {fleet.submit(**{"host": "any", **fields})["id"]: fields for fields in wanted}
    faults = Faults(fleet, rng, fleet.fill_disk, fleet.fill_database, docker_engine, smtp)
    suffered = suffer(fleet, faults, rng)

    own = f"FROM benchmarks_run WHERE request_id IN ({', '.join(map(str, asked))})"
    ends = fleet.query(f"SELECT state, reason, COUNT(*) {own} GROUP BY 1, 2")
    trials = fleet.query(
        "SELECT state, reason, set_aside, COUNT(*) FROM benchmarks_trial GROUP BY 1, 2, 3"
    )
    kinds = fleet.query(
        f"SELECT topology, COALESCE(spec->>'gpus', '1'), COUNT(*) {own} AND state = 'succeeded' "
        "GROUP BY 1, 2 ORDER BY 1, 2"
    )
    print(f"Seed {seed}, {suffered.total()} faults, {time.monotonic() - began:.0f} s.")
    print(f"Runs: {ends}\nTrials: {trials}\nSucceeded, by workload and cards: {kinds}")
    fleet.assert_settled()
    for host in fleet.hosts:
        assert host.interrupt() == 0
    assert sum(count for *_, count in ends) == RUNS
    assert {reason for _, reason, _ in ends} <= {"", "device_lost", "platform_error", "worker_lost"}
    assert assert_each_ran_once_where_it_should(fleet, asked) > 0.9 * RUNS
    assert len(kinds) == 5  # on 1, 2, 4 and 8 cards, and serving
    assert fleet.portal.get("bisections/1").json()["first_bad"] == culprit
    logged = "SELECT id FROM benchmarks_chunk WHERE trial_id = t.id AND stream = 'log'"
    assert not fleet.query(
        f"SELECT id FROM benchmarks_trial t WHERE state = 'succeeded' AND NOT EXISTS ({logged})"
    )
    fleet.portal.wait(
        lambda: str([m.get_content() for m in smtp.messages]).count("Workbook:") >= len(asked), 900
    )
    assert docker_engine.containers() == []
