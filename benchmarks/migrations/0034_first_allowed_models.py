"""Once, so that what an administrator removes stays away. All are under the Apache licence."""

from django.apps.registry import Apps
from django.db import migrations

_MODELS = (
    *(f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B")),
    *(f"Qwen/Qwen2.5-{size}-Instruct" for size in ("0.5B", "1.5B", "7B")),
)


def allow(apps: Apps, schema_editor: object) -> None:
    for pattern in _MODELS:
        apps.get_model("benchmarks", "AllowedModel").objects.get_or_create(
            pattern=pattern, defaults={"max_size_bytes": 20 * 2**30}
        )


class Migration(migrations.Migration):
    dependencies = [("benchmarks", "0033_models_and_data_sets")]
    operations = [migrations.RunPython(allow, migrations.RunPython.noop)]
