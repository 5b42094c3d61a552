"""Tells the lab's copies of older shipped stacks which Pythons their wheels exist for."""

from typing import Any

from django.db import migrations

_PYTHON_FOR = {
    "tensorflow[and-cuda]==2.18.1": "python<3.13",
    "tensorflow[and-cuda]==2.17.1": "python<3.13",
    "tensorflow[and-cuda]==2.15.1": "python<3.12",
    "tensorflow==2.14.1": "python<3.12",
    "torch==2.5.1": "python<3.14",
}


def name_python(apps: Any, schema_editor: Any) -> None:
    for stack in apps.get_model("benchmarks", "Stack").objects.all():
        for recipe in (stack.docker_recipe, stack.local_recipe):
            packages = (recipe or {}).get("pip", [])
            if packages and packages[0] in _PYTHON_FOR:
                packages.insert(0, _PYTHON_FOR[packages[0]])
                stack.save(update_fields=["docker_recipe", "local_recipe"])


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0008_fill_imported_logs")]

    operations = [migrations.RunPython(name_python, migrations.RunPython.noop)]
