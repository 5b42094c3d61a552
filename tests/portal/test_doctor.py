import json
import re
from contextlib import ExitStack

import psycopg
import pytest

from tests.standin.lab import A100, V100
from tests.support.needs import free_port
from tests.support.services import redis_on

pytestmark = pytest.mark.slow


def findings(portal):
    done = portal.command("doctor")
    assert "Traceback" not in done.stderr
    found = {}
    for line in done.stdout.splitlines():
        found.setdefault(line[6:19].strip(), []).append(line[:6].strip())
    return done.returncode, found, done.stdout


def test_host_without_a_gpu_docker_or_services_is_well(portal):
    status, found, _ = findings(portal)
    assert (status, found["Driver"], found["Docker"], found["Database"]) == (0, *[["note"]] * 3)


def test_everything_works(portal, lab, docker_engine, postgres, smtp, tmp_path):
    smtp.start()
    with redis_on(free_port(), tmp_path) as redis:
        services = {
            "DATABASE_URL": postgres(),
            "REDIS_URL": redis,
            "EMAIL_URL": f"smtp://127.0.0.1:{smtp.port}",
        }
        portal.environment.update(lab.add_cuda() | docker_engine.environment | services)
        status, found, text = findings(portal.add_user())
    assert (status, found.pop("NVML"), found.pop("Disk")) == (
        0,
        ["ok", "ok", "note"],
        ["ok", "ok"],
    ), text
    assert found.pop("CUDA") == ["ok"] * 3
    well = ("Driver", "Docker", "GPU runtime", "Database", "Connections", "Broker", "Mail")
    assert found.pop("Health") == ["ok"] * 3
    assert found == {name: ["ok"] for name in well}
    assert docker_engine.containers() == []


def test_database_without_room_for_another_host_is_noted(portal, postgres):
    url = portal.environment["DATABASE_URL"] = postgres()
    portal.add_user()
    with ExitStack() as held:
        for _ in range(94):  # of PostgreSQL's 100, which keeps 3 for itself
            held.enter_context(psycopg.connect(url))
        status, found, text = findings(portal)
    assert (status, found["Connections"]) == (0, ["note"])
    assert re.search(r"[89]\d of the database's 97 are in use.* max_connections", text)


def test_each_fault_comes_with_its_remedy(portal, lab, docker_without_gpus):
    nobody = f"127.0.0.1:{free_port()}"
    services = {
        "DATABASE_URL": f"postgres://{nobody}/x",
        "REDIS_URL": f"redis://{nobody}",
        "EMAIL_URL": f"smtp://{nobody}",
    }
    portal.environment.update(lab.add_cuda() | docker_without_gpus.environment | services)
    lab.change(A100, flags="lost")
    lab.break_cuda(V100, 802)
    status, found, text = findings(portal)
    assert (status, {name for name in found if "FAULT" in found[name]}) == (
        1,
        {"NVML", "CUDA", "GPU runtime", "Database", "Broker", "Mail"},
    )
    for words in ("Fabric Manager", "Container Toolkit", "DATABASE_URL", "REDIS_URL", "EMAIL_URL"):
        assert words in text
    (lab.folder / "mismatch").touch()
    assert "version mismatch. After a driver upgrade" in findings(portal)[2]


@pytest.mark.full
def test_full_check_needs_no_portal_and_tries_the_cpu_through_each_engine(
    portal, docker_engine, framework_bench
):
    framework_bench("caffe-cpu")  # in the cache that the portal has too
    portal.environment.update(docker_engine.environment)
    done = portal.command("doctor", "--full", "--json")
    report = json.loads(done.stdout)
    trials = [
        one for one in report["findings"] if (one["subject"], one["level"]) == ("Trial", "ok")
    ]
    assert (done.returncode, report["ok"]) == (0, True), report["bug_report"]
    assert {one["engine"] for one in trials if "built-in" in one["text"]} == {"docker", "local"}
    assert [one for one in trials if one["engine"] == "local" and "images/s" in one["text"]]
    assert str(portal.home) not in report["bug_report"]
    assert docker_engine.containers() == []
