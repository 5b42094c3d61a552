import json
import zipfile

import pytest

from tests.portal.test_commands import assert_refused
from tests.standin.lab import A100, V100
from tests.support.fleet import GATED, trials_of
from tests.support.gpus import REPORT
from tests.support.portal import BENCHYARD, portal_in

pytestmark = pytest.mark.slow


def results(portal, request):
    run, path = request["runs"][0]["id"], f"requests/{request['id']}"
    parts = (f"runs/{run}/log", f"runs/{run}/telemetry", f"{path}/export.csv")
    return (
        portal.get(path).json()["runs"],
        portal.get("presets").json(),
        [portal.get(part).content for part in parts],
    )


def rewritten(backup, change):
    copy = backup.with_name("rewritten.zip")
    with zipfile.ZipFile(backup) as old, zipfile.ZipFile(copy, "w") as new:
        files = {name: old.read(name) for name in old.namelist()}
        manifest = json.loads(files["manifest.json"])
        change(manifest, files)
        for name, content in {**files, "manifest.json": json.dumps(manifest)}.items():
            new.writestr(name, content)
    return copy


def succeeds(done):
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "moves", [False, pytest.param(True, marks=pytest.mark.full)], ids=["in place", "and moved"]
)
def test_backup_of_a_running_lab_is_restored(portal, lab, tmp_path, moves, request):
    portal.environment.update(lab.with_only(V100, A100).environment)
    script = GATED.format(folder=str(tmp_path)) + REPORT
    portal.add_user().add_stacks(lab.stack(script=script)).start()
    on_v100 = {"stack": "simulated", "gpu_model": "V100"}
    done = portal.ended(portal.submit(**on_v100, name="Größe", budget="1.50", wall_time="1.5m"))
    portal.call("POST", "presets", json={"request": done["id"], "repeat": "weekly"})
    running = portal.submit(**on_v100, batch_size=32)
    portal.wait(lambda: "at the gate" in portal.log(running))
    succeeds(portal.command("backup", backup := tmp_path / "lab.zip"))
    assert backup.stat().st_mode & 0o077 == 0
    assert_refused(portal.command("backup", backup), "never replaces")
    before = results(portal, done)

    # Into the lab that it came from, whose trial is still running.
    later = portal.submit(stack="simulated", gpu_model="A100", batch_size=32)
    portal.wait(lambda: len(portal.workloads()) == 2)
    earlier = portal.workloads()
    assert_refused(portal.command("restore", backup), "Pass --replace")
    succeeds(portal.command("restore", backup, "--replace"))
    assert portal.call("GET", f"requests/{later['id']}").status_code == 404
    portal.wait(lambda: not set(earlier) & set(portal.workloads()))
    (tmp_path / "gate").touch()
    *lost, last = trials_of(portal.ended(running)["runs"][0])
    assert (set(lost), last) == ({("lost", "interrupted")}, ("succeeded", None))
    assert (results(portal, done), portal.interrupt()) == (before, 0)
    if not moves:
        return

    # To PostgreSQL, and from there back to SQLite.
    portal.environment["DATABASE_URL"] = request.getfixturevalue("postgres")()
    succeeds(portal.command("restore", backup))
    assert results(portal.start(), done) == before
    assert (
        portal.ended(running)["state"]
        == portal.ended(portal.submit(**on_v100))["state"]
        == "succeeded"
    )
    succeeds(portal.command("backup", again := tmp_path / "again.zip"))
    succeeds(portal.command("restore", again, "--replace"))
    assert portal.ended(portal.submit(**on_v100))["state"] == "succeeded"

    with portal_in(tmp_path / "elsewhere") as other:
        succeeds(other.command("restore", again))
        other.token = portal.token
        assert results(other.start([BENCHYARD, "up", "--port", "0", "--no-worker"]), done) == before


@pytest.mark.full
def test_damaged_or_later_backup_changes_nothing_and_an_earlier_one_is_migrated(portal, tmp_path):
    succeeds(portal.add_user().command("backup", backup := tmp_path / "lab.zip"))
    portal.add_user("later@example.com")
    (tmp_path / "cut.zip").write_bytes(backup.read_bytes()[:-300])
    assert_refused(portal.command("restore", tmp_path / "cut.zip", "--replace"), "damaged")
    for change, words in (
        (
            lambda manifest, files: files.update({"benchmarks.stack.jsonl": b""}),
            "rows of benchmarks.stack are missing",
        ),
        (
            lambda manifest, files: manifest["migrations"].append(["benchmarks", "0099_x"]),
            "Install that",
        ),
    ):
        assert_refused(portal.command("restore", rewritten(backup, change), "--replace"), words)
    assert_refused(portal.command("adduser", "later@example.com"), "already an account")

    earlier = rewritten(
        backup,
        lambda m, _: m["migrations"].remove(
            max(one for one in m["migrations"] if one[0] == "account")
        ),
    )
    assert_refused(portal.command("restore", earlier, "--replace"), "a new, empty database")
    with portal_in(tmp_path / "new") as new:
        succeeds(new.command("restore", earlier))
        succeeds(new.command("backup", tmp_path / "current.zip"))  # which needs every migration
        assert_refused(new.command("adduser", "owner@example.com"), "already an account")
