"""What the first release stored opens whole, says the same, and carries on."""

import re
import zipfile

import httpx
import pytest

from tests.standin.lab import V100
from tests.support.format_1 import ABOUT, FOLDER, losses, old_answers, parsed
from tests.support.portal import BENCHYARD

pytestmark = pytest.mark.slow

# Places where an answer may differ from the first release's, as patterns of their paths.
MAY_DIFFER = [
    # What a portal says afresh: its own address, the time, and why a run waits just now.
    r"\.(url|waiting_for)$",
    r"xlsx.*\.About\.Written$",
    r"xlsx.*\.About\.(Conclusion|Against the baseline)$",  # a glossary, which covers any metric
    r"^devices\[0\]\.(state|problem)$",  # the pool, which has no Slurm here
    r"^tokens\[0\]\.used_at$",
    # Who cancelled a run is said once, by the run, so that it goes when that user does.
    r"\.trials\[0\]\.detail$",
]


def open_the_home(portal, request):
    with zipfile.ZipFile(FOLDER / "home.zip") as home:
        home.extractall(portal.home)


def restore_the_backup(portal, request):
    portal.command("restore", FOLDER / "backup.zip").check_returncode()


def restore_into_postgres(portal, request):
    portal.environment["DATABASE_URL"] = request.getfixturevalue("postgres")()
    restore_the_backup(portal, request)


def start(portal, *options):
    # The lab has a pool. Without a file of settings, Slurm would look for a cluster on the network.
    (no_cluster := portal.folder / "slurm.conf").touch()
    portal.environment["SLURM_CONF"] = str(no_cluster)
    portal.start([BENCHYARD, "up", "--port", "0", *options]).token = ABOUT["token"]


def assert_same_answers(portal):
    lost = [
        loss
        for path, old in old_answers().items()
        for loss in losses(parsed(path, old), parsed(path, portal.get(path).content), path)
        if not any(re.search(pattern, loss[0]) for pattern in MAY_DIFFER)
    ]
    assert not lost, "\n".join(f"{path}: {old!r:.200} is {new!r:.200}" for path, old, new in lost)
    headers = {"Authorization": f"Bearer {portal.token}"}
    metrics = httpx.get(f"{portal.url}/metrics", headers=headers, trust_env=False).text
    assert set(ABOUT["totals"]) <= set(metrics.splitlines())


@pytest.mark.parametrize(
    "upgrade",
    [
        open_the_home,
        restore_the_backup,
        pytest.param(restore_into_postgres, marks=pytest.mark.full),
    ],
)
def test_lab_of_the_first_release_gives_the_same_answers_and_sends_its_mail(
    portal, upgrade, request
):
    upgrade(portal, request)
    sent_before = len(portal.mail())

    def sent():  # in time, the portal also says that the lab's pool has no Slurm here
        new = portal.mail()[sent_before:]
        return sorted((one["To"], one["Subject"]) for one in new if "hpc" not in one["Subject"])

    start(portal, "--no-worker")
    assert_same_answers(portal)
    portal.wait(lambda: len(sent()) >= 2)
    unsent, owed = sent()
    assert (unsent[0], "awaits approval" in unsent[1]) == ("admin@example.com", True)
    assert (owed[0], "Regression" in owed[1]) == ("owner@example.com", True)


def test_home_of_the_first_release_ends_its_waiting_runs_and_continues_its_trends(portal, lab):
    open_the_home(portal, None)
    portal.environment |= {**lab.environment, "BENCHYARD_HOST_NAME": "rack1"}
    start(portal)
    page = httpx.get(portal.url, cookies={"sessionid": ABOUT["session"]}, trust_env=False)
    assert (page.status_code, "owner@example.com" in page.text) == (200, True)

    waiting = {one["name"]: one for one in portal.get("requests?state=queued").json()["items"]}
    waiting |= {one["name"]: one for one in portal.get("requests?state=running").json()["items"]}
    portal.call("POST", f"devices/{V100.uuid}/steer?action=enable").raise_for_status()
    for name, trials, throughput in (
        ("Part-way", 3, 10 / 0.4),
        ("Waiting", 1, 5 / 0.4),
        ("Waiting workload", 1, 1 / 0.5),
    ):
        [run] = portal.ended(waiting[name])["runs"]
        assert (run["state"], run["summary"]["trials"]) == ("succeeded", trials)
        assert run["training_throughput"] == pytest.approx(throughput)

    fields = {"stack": "simulated", "gpu_model": "V100", "batch_size": 16, "repeats": 2}
    [run] = portal.ended(portal.submit(**fields))["runs"]
    assert run["against"]["baseline"] == ABOUT["baseline"]
    [series] = portal.get(f"runs/{run['id']}/trend").json()["series"]
    ids = [one["id"] for one in series["runs"]]
    assert ids == [ABOUT["baseline"], ABOUT["regression"], run["id"]]
