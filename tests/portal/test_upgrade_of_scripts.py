from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from django.db import connection
from django.db.migrations.loader import MigrationLoader

from benchmarks import migrations
from benchmarks.models import Run, Trial


def recorded():
    return [
        [row.get("script_digest") for row in rows]
        for rows in (
            Run.objects.order_by("pk").values_list("fingerprint", flat=True),
            Trial.objects.order_by("pk").values_list("environment", flat=True),
        )
    ]


def test_stored_runs_get_the_digest_that_a_new_run_of_their_script_has(yard):
    yard.register()
    network, plain, on_scripted = (
        yard.finished(topology=name).runs.get() for name in ("lenet", "own", "own")
    )
    new = recorded()
    of_the_stack, of_the_workload, _ = new[0]
    assert None not in new[0]
    assert of_the_stack != of_the_workload

    for run in (network, plain, on_scripted):
        trial = run.trials.get()
        del run.fingerprint["script_digest"], trial.environment["script_digest"]
        if run != plain:
            trial.environment["script_digest"] = of_the_stack
        run.save(update_fields=["fingerprint"])
        trial.save(update_fields=["environment"])
    [file] = Path(migrations.__file__).parent.glob("*_scripts_in_fingerprints.py")
    migration = import_module(f"{migrations.__name__}.{file.stem}")
    apps = MigrationLoader(connection).project_state().apps  # with plain JSON in its columns
    for _ in range(2):
        migration.record_scripts(apps, SimpleNamespace(connection=connection))
        assert recorded() == new
