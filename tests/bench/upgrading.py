"""Upgrading a database of the first release that holds 100,000 runs."""

import json
import subprocess
import sys
import time
import zipfile

from tests.bench.rig import inside
from tests.support.format_1 import FOLDER

RUNS = 100_000
_COPIED = ("Request", "Definition", "Run", "Trial", "Lease")
_STRIDE = 1000  # above every id of the lab that is copied
_UPGRADE = "from portal.startup import prepare; prepare(migrate=True)"


def upgrade(rig):
    """It is killed half-way through each step that shows its progress, and started again."""
    portal = rig.portal(with_user=False)
    stored = inside(portal, "upgrading.first_release_with", RUNS)
    yield f"{stored['runs']:,} runs and {stored['trials']:,} trials"
    began, killed_in = time.monotonic(), []
    while step := _until_half_of_a_step(portal, killed_in):
        killed_in.append(step)
    yield f"  Upgraded in {time.monotonic() - began:.0f} s, after being killed in: {killed_in}"
    assert inside(portal, "upgrading.totals") == stored


def _until_half_of_a_step(portal, spared):
    """The step in which it was killed, or None once it has finished."""
    command = [sys.executable, "-c", _UPGRADE]
    with subprocess.Popen(
        command, env=portal.environment, stderr=subprocess.PIPE, text=True
    ) as one:
        for line in one.stderr:
            step, _, progress = line.strip().partition(": ")
            done, of, total = progress.replace(",", "").partition(" of ")
            if of and step not in spared and 2 * int(done) >= int(total):
                one.kill()
                return step
    assert one.returncode == 0, line
    return None


def first_release_with(runs):
    """The lab of `tests/portal/format_1`, with its ended requests copied many times."""
    from django.db import connection, transaction

    from portal import backups, startup

    with zipfile.ZipFile(FOLDER / "backup.zip") as archive:
        manifest = json.loads(archive.read("manifest.json"))
        models = backups._prepare_tables(manifest, startup.migration_executor())
        with transaction.atomic():
            backups._load(archive, manifest["tables"], models, replace=True)
    old = {model.__name__: model for model in models}
    ended = {"Request": "", "Definition": "request__", "Run": "request__"}
    ended |= {"Trial": "run__request__", "Lease": "trial__run__request__"}
    ids = {
        name: list(
            old[name].objects.exclude(**{f"{path}finished_at": None}).values_list("pk", flat=True)
        )
        for name, path in ended.items()
    }
    with transaction.atomic(), connection.cursor() as cursor:
        for name in _COPIED:
            cursor.execute(_copy(old[name], ids[name], runs // len(ids["Run"]), connection))
    for model in models:
        backups._advance_sequence(model)
    values = old["Run"].objects.values_list("forward_throughput", "training_throughput")
    return {
        "runs": old["Run"].objects.count(),
        "trials": old["Trial"].objects.count(),
        "metrics": sum(value is not None for pair in values for value in pair),
    }


def _copy(model, ids, times, connection):
    quote, names, values = connection.ops.quote_name, [], []
    for field in (one for one in model._meta.concrete_fields if not one.generated):
        target = model if field.primary_key else field.related_model
        names.append(column := quote(field.column))
        if field.name in ("idempotency_key", "mail_owed", "retried_in"):
            values.append({"idempotency_key": "''", "mail_owed": "false"}.get(field.name, "NULL"))
        else:
            moves = target and target.__name__ in _COPIED
            values.append(f"{column} + {_STRIDE} * copies.n" if moves else column)
    table = quote(model._meta.db_table)
    return (
        "WITH RECURSIVE copies(n) AS "
        f"(SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < {times}) "
        f"INSERT INTO {table} ({', '.join(names)}) SELECT {', '.join(values)} "
        f"FROM copies, {table} WHERE id IN ({', '.join(map(str, ids))})"
    )


def totals():
    from benchmarks.models import Run, RunMetric, Trial

    counted = {"runs": Run, "trials": Trial, "metrics": RunMetric}
    return {name: model.objects.count() for name, model in counted.items()}
