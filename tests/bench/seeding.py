"""Filling a database with varied copies of its one real run. Call these through `inside`."""

import copy
import random
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import F, Max

from accounts.models import User
from benchmarks.analysis import telemetry
from benchmarks.analysis.regressions import Against
from benchmarks.models import (
    Chunk,
    Device,
    Host,
    Install,
    Lease,
    Request,
    Run,
    RunMetric,
    Trial,
    TrialMetric,
    Usage,
    clock,
)
from benchmarks.models import TelemetryBlock as Block
from benchmarks.spec.configuration import network_key
from benchmarks.workloads.networks.topologies import TOPOLOGIES

_BATCH, _RUNS_A_REQUEST, _SAMPLES_A_RUN = 1000, 10, 500
_YEARS = 3
_MOMENTS = {
    Request: ("created_at", "finished_at"),
    Run: ("started_at", "finished_at", "judged_at"),
    Trial: ("assigned_at", "started_at", "finished_at"),
    Lease: ("taken_at", "released_at"),
    Usage: ("started_at", "finished_at"),
    RunMetric: (),
    TrialMetric: (),
    Chunk: (),
    Block: (),
}
_chance = random.Random(0)


def _like(row, **changes):
    made = copy.copy(row)
    for name, value in {"pk": None, **changes}.items():
        setattr(made, name, value)
    return made


def _readings(first, count):
    """Each field has noise, and the clock jitter, so that they pack no better than a card's."""
    noise, numbers = _chance.gauss, range(first, first + count)
    return {
        "time": [0.2 * n + abs(noise(0, 0.002)) for n in numbers],
        "temperature_c": [round(noise(70, 1)) for _ in numbers],
        "clock_mhz": [1410 - 15 * _chance.randrange(4) for _ in numbers],
        "memory_clock_mhz": [1593] * count,
        "power_w": [noise(300, 10) for _ in numbers],
        "utilization_pct": [100 - _chance.randrange(4) for _ in numbers],
        "memory_bytes": [2**34 + 2**21 * _chance.randrange(3) for _ in numbers],
        "throttle_reasons": [4 * _chance.randrange(2) for _ in numbers],
        "energy_j": [60 * n + noise(0, 3) for n in numbers],
    }


def _steps(first, count):
    numbers = range(first, first + count)
    times = [_chance.gauss(0.1, 0.002) for _ in numbers]
    return {"time": [0.1 * n for n in numbers], "step_s": times}


def _varied(run, request, cards):
    topology, card = _chance.choice(list(TOPOLOGIES.values())), _chance.choice(cards)
    batch = 2 ** _chance.randrange(8)
    made = _like(run, request=request, device=card, device_model=card.model, batch_size=batch)
    made.topology, made.topology_title = topology.name, topology.title
    made.spec = run.spec.but(topology=topology.name, batch_size=batch)
    made.standing = _chance.choices(["steady", "regression"], [99, 1])[0]
    made.against = Against(run.pk, phase="training", change=0, low=0, high=0)
    made.configuration_key = made.key_on(card.model)
    made.network_key = network_key(made.spec, made.workload)
    if _chance.random() < 0.03:
        made.state, made.reason, made.standing = "failed", "out_of_memory", ""
    return made


def _add_runs(requests, each):
    run, trial, lease = (model.objects.earliest("pk") for model in (Run, Trial, Lease))
    cards = list(Device.objects.filter(kind="gpu"))
    runs = Run.objects.bulk_create(
        (_varied(run, request, cards) for request in requests for _ in range(each)), 200
    )
    trials = Trial.objects.bulk_create(
        (_like(trial, run=one, device=one.device) for one in runs), 200
    )
    Lease.objects.bulk_create(_like(lease, trial=one, device=one.device) for one in trials)
    of_run, of_trial = list(run.metric_rows.all()), list(trial.metric_rows.all())
    RunMetric.objects.bulk_create(
        _like(row, run=one, value=_chance.uniform(100, 5000)) for one in runs for row in of_run
    )
    TrialMetric.objects.bulk_create(_like(row, trial=one) for one in trials for row in of_trial)
    usage = Usage.objects.earliest("pk")
    Usage.objects.bulk_create(
        _like(usage, trial_id=one.pk, device=one.device, user=one.run.request.owner)
        for one in trials
    )
    Block.write(trial, 0, _readings(0, _SAMPLES_A_RUN))
    for model, rows in ((Chunk, list(trial.chunks.all())), (Block, list(trial.blocks.all()))):
        model.objects.bulk_create((_like(row, trial=one) for one in trials for row in rows), 200)


def history(count):
    """A thousand runs of twenty people, and then copies of those, evenly over three years."""
    first = Request.objects.get()
    people = [first.owner, *(User.objects.create(email=f"{n}@example.com") for n in range(19))]
    real = {model: model.objects.aggregate(last=Max("pk"))["last"] for model in _MOMENTS}
    with transaction.atomic():
        numbers = range(_BATCH // _RUNS_A_REQUEST)
        owned = (_like(first, owner=people[number % 20]) for number in numbers)
        _add_runs(Request.objects.bulk_create(owned), _RUNS_A_REQUEST)
        ends = {model: model.objects.aggregate(last=Max("pk"))["last"] for model in _MOMENTS}
        spans = {model: (real[model] + 1, ends[model]) for model in _MOMENTS}
        for number in range(1, count // _BATCH):
            _copy(spans, number)
        for number in range(count // _BATCH):
            _age(spans, number, timedelta(days=365 * _YEARS) * (1 - (number + 1) * _BATCH / count))
    settle()
    latest = Run.objects.filter(state="succeeded").latest("pk")
    return {"run": latest.pk, "request": latest.request_id, "samples": count * _SAMPLES_A_RUN}


def _ids(spans, model, number):
    first, last = spans[model]
    return first + number * (last - first + 1), last + number * (last - first + 1)


def _copy(spans, number):
    quote = connection.ops.quote_name
    for model, (first, last) in spans.items():
        names, values = [], []
        for field in (one for one in model._meta.concrete_fields if not one.generated):
            target = model if field.primary_key else field.related_model
            moved = _ids(spans, target, number)[0] - spans[target][0] if target in spans else 0
            names.append(quote(field.column))
            values.append(f"{names[-1]} + {moved}" if moved else names[-1])
        table = quote(model._meta.db_table)
        with connection.cursor() as cursor:
            cursor.execute(
                f"INSERT INTO {table} ({', '.join(names)}) SELECT {', '.join(values)} "
                f"FROM {table} WHERE id BETWEEN {first} AND {last}"
            )


def _age(spans, number, age):
    for model, names in _MOMENTS.items():
        if names:
            rows = model.objects.filter(pk__range=_ids(spans, model, number))
            rows.update(**{name: F(name) - age for name in names})


def settle():
    """What PostgreSQL would have done by itself in the years that have been skipped."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            for table in (model._meta.db_table for model in _MOMENTS):
                sequence = f"pg_get_serial_sequence('{table}', 'id')"
                cursor.execute(f"SELECT setval({sequence}, max(id)) FROM {table}")
            cursor.execute("VACUUM ANALYZE")
            cursor.execute("CHECKPOINT")


def sweep(count):
    with transaction.atomic():
        (request := _like(Request.objects.earliest("pk"))).save()
        _add_runs([request], count)
    settle()
    return {"request": request.pk, "runs": count}


def long_trial(hours):
    """Five readings and ten steps a second, each series with one odd sample."""
    trial = Trial.objects.get(run__request=sweep(1)["request"])
    spike = {"time": 1800.0 * hours, "power_w": 555.5, "step_s": 2.5}
    for series, make, rate in ((telemetry.READINGS, _readings, 5), (telemetry.STEPS, _steps, 10)):
        count, field = round(3600 * hours * rate), "step_s" if make is _steps else "power_w"
        for at in range(0, count, Block.FULL):
            columns = make(at, min(Block.FULL, count - at))
            if 0 <= (index := count // 2 + 7 - at) < Block.FULL:
                columns[field][index] = spike[field]
            Block.write(trial, at, columns, series)
    return {"run": trial.run_id, "hours": hours, "spike": spike}


def hosts(gpus):
    """Of eight cards each, in four models, with the stack installed. No worker runs on them."""
    host, install = Host.objects.get(), Install.objects.get(stack__name="simulated")
    card, models = host.devices.filter(kind="gpu").first(), ("A100", "H100", "L40S", "V100")
    for number in range(gpus // 8):
        (made := _like(host, name=f"host-{number}", installation=str(number))).save()
        _like(install, host=made).save()
        Device.objects.bulk_create(
            _like(card, pk=f"GPU-{number}-{at}", host=made, index=at, model=models[number % 4])
            for at in range(8)
        )
    Host.objects.exclude(pk=host.pk).update(seen_at=clock.now() + timedelta(days=1), stopping=False)
    host.devices.update(enabled=False)
    return models
