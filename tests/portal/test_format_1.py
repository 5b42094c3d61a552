"""What the first release stored opens whole.

`format_1/backup.zip` was written by commit a827761, and `answers.json` is what its API said of that
lab. Never write them again with a later version. A restore makes the tables as they were, fills
them and migrates them, so this is also the way of a database that is upgraded in place.
"""

import json
from pathlib import Path

import httpx
import pytest

from tests.support.portal import BENCHYARD

pytestmark = pytest.mark.slow

FOLDER = Path(__file__).with_name("format_1")
# What a portal says afresh: its own address, its advice, and why a run waits just now.
NOT_STORED = ("url", "advice", "waiting_for")


def losses(old, new, path):
    """Where the new answer no longer says what the old one did. It may say more."""
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old.keys() - NOT_STORED:
            yield from losses(old[name], new.get(name, "nothing"), f"{path}.{name}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True)):
            yield from losses(*pair, f"{path}[{number}]")
    elif old != new:
        yield path, old, new


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.full)])
def test_backup_of_the_first_release_gives_the_same_answers(portal, database, request):
    if database == "postgres":
        portal.environment["DATABASE_URL"] = request.getfixturevalue("postgres")()
    kept = json.loads((FOLDER / "answers.json").read_text())
    portal.command("restore", FOLDER / "backup.zip").check_returncode()
    portal.start([BENCHYARD, "up", "--port", "0", "--no-worker"]).token = kept["token"]
    lost = []
    for path, old in kept["answers"].items():
        answer = portal.get(path)
        lost += losses(old, answer.text if isinstance(old, str) else answer.json(), path)
    # Who cancelled a run is said once, by the run, so that it goes when that user does.
    assert [path for path, *_ in lost] == ["requests/8.runs[0].trials[0].detail"], lost
    headers = {"Authorization": f"Bearer {portal.token}"}
    metrics = httpx.get(f"{portal.url}/metrics", headers=headers, trust_env=False).text
    assert set(kept["totals"]) <= set(metrics.splitlines())
