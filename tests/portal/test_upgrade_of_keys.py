"""After an upgrade from the first release, a new run finds the history of its old likes."""

import json
import sqlite3
import zipfile
from contextlib import closing, suppress
from importlib import import_module
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import connection

from accounts.models import User
from benchmarks import migrations
from benchmarks.dispatch.endings import cancel_request
from benchmarks.dispatch.passes import dispatch
from benchmarks.imports.intake import import_logs
from benchmarks.migrations import _batches
from benchmarks.models import Chunk, Device, Host, Install, Request, Run, Stack, Trial, clock
from benchmarks.models.baselines import baseline_for
from benchmarks.reports.trends import trend
from benchmarks.runner.spool import LOG
from benchmarks.spec import configuration
from benchmarks.spec.parsing import parse_request
from benchmarks.submission.intake import draft, submit
from tests.support.format_1 import FOLDER

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(connection.vendor != "sqlite", reason="The home has an SQLite database"),
]

[FILE] = Path(migrations.__file__).parent.glob("*_typed_specs_and_keys.py")
MIGRATION = import_module(f"{migrations.__name__}.{FILE.stem}")
# Runs of the first release. The script was edited between its two.
BUILT_IN, UPLOAD, FIRST_SCRIPT, EDITED_SCRIPT, SWEPT_POWER, IMPORTED, WAITING = (
    8,
    7,
    2,
    4,
    16,
    22,
    24,
)
# No run of that lab has these, so its waiting run is given them as that release wrote them.
RARE = {
    **{"batch_size": "max", "repeats": "auto", "iterations": 7, "warmup": 0, "soak": "90.5s"},
    **{"weight_update": True, "precision": "bf16", "gpu_boost": "off", "memory_clock": 877},
    **{"wall_time": "600s", "memory": "1536M", "host": "rack1", "engine": "local"},
}


def load_the_first_release(folder):
    with zipfile.ZipFile(FOLDER / "home.zip") as home:
        file = home.extract("benchyard.sqlite3", folder)
    with closing(sqlite3.connect(file)) as old, old:
        old.execute(
            "UPDATE benchmarks_run SET standing = 'baseline' WHERE id IN (?, ?)",
            (FIRST_SCRIPT, EDITED_SCRIPT),
        )
        old.execute(
            "UPDATE benchmarks_run SET asked = json_patch(asked, ?), setting = ? WHERE id = ?",
            (json.dumps(RARE), "[null, null, 877, false]", WAITING),
        )
        old.commit()
        connection.ensure_connection()
        old.backup(connection.connection)


def upgrade_with_an_interruption(monkeypatch):
    convert, batches = MIGRATION._convert, []

    def interrupted(apps, ids):
        batches.append(ids)
        convert(apps, ids)
        if len(batches) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(_batches, "_ROWS_AT_ONCE", 5)
    monkeypatch.setattr(MIGRATION, "_convert", interrupted)
    with suppress(KeyboardInterrupt):
        call_command("migrate", verbosity=0)
    call_command("migrate", verbosity=0)
    assert batches[2] == batches[1] != batches[0]


def empty_the_lab():
    for request in Request.objects.filter(state__in=Request.OPEN):
        cancel_request(request, request.owner)
    Host.objects.update(seen_at=clock.now())
    Device.objects.update(enabled=True, draining=False)
    Stack.objects.filter(name="old-caffe").update(enabled=True)


def placed_again(old_id, **changes):
    """A new run of the same fields, once it has been given the same card."""
    old = Run.objects.get(pk=old_id)
    fields = {**old.fields_to_repeat(), "budget": None, "deadline": None, **changes}
    request = submit(old.request.owner, fields)
    Install.objects.update(state="ready")
    dispatch()
    run = request.runs.get()
    assert run.device == old.device, (old_id, run.state, run.waiting_for)
    cancel_request(request, request.owner)
    return run


def trend_of(run):
    series = trend(run, Run.objects.all()).series
    return [one.id for card in series if card.card == run.device_id for one in card.runs]


def test_new_runs_continue_old_trends_and_meet_old_baselines(
    transactional_db, tmp_path, monkeypatch
):
    load_the_first_release(tmp_path)
    upgrade_with_an_interruption(monkeypatch)
    rare = Run.objects.get(pk=WAITING)
    [meant] = parse_request({**rare.spec.as_fields(), **RARE}).runs
    assert rare.spec.as_fields() == meant.as_fields() == {**meant.as_fields(), **RARE}
    for run in Run.objects.filter(imported=False):
        assert run.work_key == run.key_of_work()
        assert run.network_key == next(configuration.network_keys([run.spec], run.workload))
        assert run.configuration_key in ("", run.key_on(run.device_model))
    empty_the_lab()

    for old, earlier in (
        (BUILT_IN, [BUILT_IN, 9]),
        (UPLOAD, [UPLOAD]),
        (EDITED_SCRIPT, [FIRST_SCRIPT, EDITED_SCRIPT]),
    ):
        run = placed_again(old)
        assert (baseline_for(run).pk, trend_of(run)) == (old, earlier)

    owner = User.objects.get(email="owner@example.com")
    for old in (BUILT_IN, UPLOAD, EDITED_SCRIPT):
        fields = {**Run.objects.get(pk=old).fields_to_repeat(), "budget": None}
        assert draft(owner, fields, to_quote=True).quote().from_history == 1
    [eco] = draft(
        owner, {**Run.objects.get(pk=SWEPT_POWER).fields_to_repeat(), "eco": True}
    ).waiting
    [points] = eco.points.values()
    assert {point.setting.power_limit for point in points} == {None, 100, 150, 200}

    log = b"".join(Chunk.read(Trial.objects.get(run=IMPORTED), LOG))
    later = SimpleUploadedFile("old.log", log + b"\n")
    again = import_logs(owner, [later], {"batch_size": "8", "precision": ""}).runs.get()
    assert trend_of(again) == [IMPORTED, again.pk]
