"""Stored trials and runs learn the digest of the script that they ran."""

import hashlib
import json
from collections.abc import Mapping

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import Q

from benchmarks.migrations._batches import in_batches

KEY = "script_digest"


def record_scripts(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    Definition, Run, Trial = (
        apps.get_model("benchmarks", name) for name in ("Definition", "Run", "Trial")
    )
    registered = Definition.objects.filter(workload__isnull=False)
    digests = {
        pk: _digest(copy) for pk, copy in registered.values_list("pk", "workload").iterator()
    }

    def write(table: str, column: str, values: Mapping[int, object]) -> None:
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany(
                f"UPDATE {table} SET {column} = %s WHERE id = %s",
                [(json.dumps(value), pk) for pk, value in values.items()],
            )

    def convert(run_ids: list[int]) -> None:
        runs = Run.objects.filter(pk__in=run_ids)
        definitions = dict(runs.values_list("pk", "definition"))
        environments, of_runs = {}, dict[int, str | None]()
        trials = Trial.objects.filter(run__in=run_ids).exclude(environment={}).order_by("pk")
        for pk, run_id, environment in trials.values_list("pk", "run", "environment"):
            if definitions[run_id]:  # what it has is of its stack's script, which it did not run
                environment[KEY] = digests.get(definitions[run_id], "")
                environments[pk] = environment
            of_runs[run_id] = environment.get(KEY) or of_runs.get(run_id)
        fingerprints = {
            pk: {**fingerprint, KEY: of_runs[pk]}
            for pk, fingerprint in runs.values_list("pk", "fingerprint")
            if fingerprint and of_runs.get(pk)
        }
        write(Trial._meta.db_table, "environment", environments)
        write(Run._meta.db_table, "fingerprint", fingerprints)

    started = Trial.objects.exclude(environment={})
    with_a_digest = started.filter(environment__has_key=KEY).exclude(**{f"environment__{KEY}": ""})
    without = started.exclude(environment__has_key=KEY)
    unfinished = Run.objects.filter(
        Q(pk__in=without.values("run"), definition__in=registered)
        | Q(pk__in=with_a_digest.values("run")) & ~Q(fingerprint={}) & ~Q(fingerprint__has_key=KEY)
    )
    in_batches("Recording each run's script", unfinished, convert)


def _digest(workload: Mapping[str, str]) -> str:
    script = workload["script"].replace("\r\n", "\n").strip()
    return hashlib.sha256(f"{workload['command']}\0{script}".encode()).hexdigest()[:16]


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("benchmarks", "0013_stacks_for_any_device")]
    operations = [migrations.RunPython(record_scripts, migrations.RunPython.noop)]
