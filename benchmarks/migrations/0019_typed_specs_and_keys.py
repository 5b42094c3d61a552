"""A run's request fields become its typed spec, and its keys are computed from that.

A registered script's digest leaves the configuration key. The rule is copied here from
`spec.sameness` as it stood, so that later changes there cannot change what this does.
"""

import hashlib
import json
from collections import defaultdict
from functools import partial
from typing import NamedTuple

from django.apps.registry import Apps
from django.db import connection, migrations
from django.db.models import F, Model, Q
from django.utils import timezone

from benchmarks.migrations._batches import in_batches

_SETTING = ("power_limit", "gpu_clock", "memory_clock", "gpu_boost")
_STEP = ("topology", "batch_size", "precision", "weight_update", "input_shape", "framework")
_CONFIGURATION = (*_STEP, "gpu_model", "soak", *_SETTING, "eco")
_WORK = (*_STEP, "soak", *_SETTING, "iterations", "warmup")
_WRITTEN_DEFAULTS = {
    "precision": "fp32",
    "gpu_model": "any",
    "gpu_boost": "on",
    **dict.fromkeys(["iterations", "warmup"], "auto"),
    **dict.fromkeys(["weight_update", "profiling", "exclusive", "eco"], False),
}
_KEYS = ("work_key", "network_key", "configuration_key")


class _Digests(NamedTuple):
    upload: str | None = None
    script: str | None = None


def _digests(apps: Apps, run_ids: list[int]) -> dict[int | None, _Digests]:
    """By the id of a definition."""
    used = apps.get_model("benchmarks", "Run").objects.filter(pk__in=run_ids).values("definition")
    definitions: type[Model] = apps.get_model("benchmarks", "Definition")
    rows = definitions._default_manager.filter(pk__in=used)
    found: dict[int | None, _Digests] = {None: _Digests()}
    for pk, prototxt, workload in rows.values_list("pk", "prototxt", "workload").iterator(50):
        if workload:
            script = workload["script"].replace("\r\n", "\n").strip()
            found[pk] = _Digests(script=_sha256(f"{workload['command']}\0{script}"))
        else:
            found[pk] = _Digests(upload=_sha256(prototxt))
    return found


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _spec(asked: dict[str, object]) -> dict[str, object]:
    """The typed values of the fields that are not at their default."""
    spec: dict[str, object] = {} if asked["precision"] else {"precision": ""}
    for name, value in asked.items():
        if value is None or value == _WRITTEN_DEFAULTS.get(name):
            continue
        match name, value:
            case ("batch_size", "max") | ("repeats", "auto"):
                spec[name] = None
            case "gpu_boost", "off":
                spec[name] = False
            case (("soak" | "wall_time"), str(seconds)):
                spec[name] = float(seconds.removesuffix("s"))
            case "memory", str(mebibytes):
                spec[name] = round(float(mebibytes.removesuffix("M")) * 2**20)
            case "input_shape", str(sizes):
                spec[name] = [int(size) for size in sizes.split("x")]
            case "args", dict(args):
                spec[name] = list(args.items())
            case _:
                spec[name] = value
    return spec


def _key(
    spec: dict[str, object], args: object, names: tuple[str, ...], *digests: str | None
) -> str:
    chosen = {**{name: spec[name] for name in names if name in spec}, "args": args or {}}
    return _sha256(json.dumps([chosen, *digests], sort_keys=True))[:32]


def _convert(apps: Apps, run_ids: list[int]) -> None:
    model, digests = apps.get_model("benchmarks", "Run"), _digests(apps, run_ids)
    read = ("pk", "asked", "definition", "batch_size", "device_model", "setting", *_KEYS)
    rows, renamed = [], {}
    for run in model.objects.filter(pk__in=run_ids).values_list(*read, named=True):
        spec, args, own = _spec(run.asked), run.asked["args"], digests[run.definition]
        setting = zip(_SETTING, run.setting or (), strict=False)
        held = spec | {name: one for name, one in setting if one is not None and one is not True}
        measured = held | {"batch_size": run.batch_size, "gpu_model": run.device_model}
        # A key that is blank stays so: an import has no work, and a waiting run no device.
        work = run.work_key and _key(held, args, _WORK, *own)
        network = run.network_key and _key(spec, args, _STEP, *own)
        configuration = run.configuration_key and _key(measured, args, _CONFIGURATION, own.upload)
        rows.append((json.dumps(spec), work, network, configuration, run.pk))
        if run.setting:  # or else its old key may be of a setting that eco has taken back
            renamed[run.work_key] = work
    cast = "::jsonb" if connection.vendor == "postgresql" else ""
    with connection.cursor() as cursor:  # bulk_update takes many times as long
        cursor.executemany(
            f"UPDATE {model._meta.db_table} SET asked = %s{cast}, "
            "work_key = %s, network_key = %s, configuration_key = %s WHERE id = %s",
            rows,
        )
    _rename_history(apps, renamed)


def _rename_history(apps: Apps, renamed: dict[str, str]) -> None:
    """Scripts that differed only in their line ends get one key, and their trials are joined."""
    history = apps.get_model("benchmarks", "WorkHistory").objects
    for row in history.filter(work_key__in=renamed):
        row.work_key = renamed[row.work_key]
        kind = {
            name: getattr(row, name) for name in ("work_key", "purpose", "model", "private_to_id")
        }
        if twin := history.filter(**kind).exclude(pk=row.pk).first():
            row.trials = [*twin.trials, *row.trials]
            twin.delete()
        row.save()


def _keep_baselines_of_edited_scripts(apps: Apps) -> None:
    """Each version of a script had its own baseline. That of the latest version goes on.

    It is pinned, because the first version's would otherwise take its place.
    """
    results = apps.get_model("benchmarks", "Run").objects.filter(
        state="succeeded", excluded="", device__isnull=False, definition__prototxt=""
    )
    sound = Q(verdict="clean", trials_counted__gte=2, judged_at__isnull=False)
    fit = results.filter(Q(pinned_at__isnull=False) | Q(standing="baseline") | sound)
    preferred = fit.order_by(F("pinned_at").desc(nulls_last=True), "judged_at", "pk")
    by_card = defaultdict(list)
    read = ("pk", "definition", "configuration_key", "device", "request__private", "request__owner")
    for run in preferred.filter(request__deleted=False).values_list(*read, named=True):
        by_card[run.configuration_key, run.device].append(run)
    for runs in (runs for runs in by_card.values() if len(runs) > 1):
        digests = _digests(apps, [*{run.definition: run.pk for run in runs}.values()])
        # The public baseline comes first. A later pin outranks it for an owner of private results.
        pinned = False
        for owner in (None, *{run.request__owner for run in runs if run.request__private}):
            seen = [run for run in runs if not run.request__private or run.request__owner == owner]
            latest = seen and digests[max(seen).definition]
            baseline = next((run for run in seen if digests[run.definition] == latest), None)
            outranked = pinned or baseline != next(iter(seen), None)
            if baseline and outranked and baseline.request__private == bool(owner):
                results.filter(pk=baseline.pk).update(pinned_at=timezone.now())
                pinned = pinned or not owner


def fill(apps: Apps, schema_editor: object) -> None:
    written = Q(asked__gpu_boost="on") | Q(asked__gpu_boost="off")  # a spec has false, or nothing
    runs = apps.get_model("benchmarks", "Run").objects
    in_batches("Computing the keys of runs", runs.filter(written), partial(_convert, apps))
    _keep_baselines_of_edited_scripts(apps)


class Migration(migrations.Migration):
    atomic = False
    dependencies = [("benchmarks", "0018_owed_mail_as_notices")]

    operations = [migrations.RunPython(fill, migrations.RunPython.noop)]
