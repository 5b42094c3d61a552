"""Filling a database with varied copies of its one real run. Call these through `inside`."""

import copy
import random
from datetime import timedelta

from django.core.management.color import no_style
from django.db import connection, transaction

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
from benchmarks.models.streams import store
from benchmarks.spec.configuration import network_keys
from benchmarks.workloads.networks.topologies import TOPOLOGIES

SAMPLES_A_RUN = 500
MOMENTS = {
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


def like(row, **changes):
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
    made = like(run, request=request, device=card, device_model=card.model, batch_size=batch)
    made.topology, made.topology_title = topology.name, topology.title
    made.framework, made.searched_title = _chance.choice(["pytorch", "tensorflow"]), None
    made.spec = run.spec.but(topology=topology.name, batch_size=batch, framework=made.framework)
    if _chance.random() < 0.1:
        made.spec = made.spec.but(gpus=2)
    made.started_at += timedelta(seconds=_chance.expovariate(1 / 60))
    made.standing = _chance.choices(["steady", "regression"], [99, 1])[0]
    made.against = Against(run.pk, phase="training", change=0, low=0, high=0)
    made.configuration_key = made.key_on(card.model)
    [made.network_key] = network_keys([made.spec], made.workload)
    if _chance.random() < 0.03:
        made.state, made.reason, made.standing = "failed", "out_of_memory", ""
    return made


def _booked(run):
    request = run.request
    return {"user": request.owner, "team": request.team, "state": run.state, "reason": run.reason}


def add_runs(requests, each):
    run, trial, lease = (model.objects.earliest("pk") for model in (Run, Trial, Lease))
    cards = list(Device.objects.filter(kind="gpu"))
    runs = Run.objects.bulk_create(
        (_varied(run, request, cards) for request in requests for _ in range(each)), 200
    )
    trials = Trial.objects.bulk_create(
        (like(trial, run=one, device=one.device) for one in runs), 200
    )
    Lease.objects.bulk_create(like(lease, trial=one, device=one.device) for one in trials)
    of_run, of_trial = list(run.metric_rows.all()), list(trial.metric_rows.all())
    RunMetric.objects.bulk_create(
        like(row, run=one, value=_chance.uniform(100, 5000)) for one in runs for row in of_run
    )
    TrialMetric.objects.bulk_create(like(row, trial=one) for one in trials for row in of_trial)
    usage = Usage.objects.earliest("pk")
    Usage.objects.bulk_create(
        like(usage, trial_id=one.pk, run=one.run, device=one.device, **_booked(one.run))
        for one in trials
    )
    readings = [Block.of(trial, 0, _readings(0, SAMPLES_A_RUN))]
    store(readings, merging=readings)
    for model, rows in ((Chunk, list(trial.chunks.all())), (Block, list(trial.blocks.all()))):
        model.objects.bulk_create((like(row, trial=one) for one in trials for row in rows), 200)


def follow_ids():
    """After rows have been inserted with their ids."""
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), MOMENTS):
            cursor.execute(statement)


def settle():
    """What PostgreSQL would have done by itself in the years that have been skipped."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("VACUUM ANALYZE")
            cursor.execute("CHECKPOINT")


def sweep(count):
    with transaction.atomic():
        (request := like(Request.objects.earliest("pk"))).save()
        add_runs([request], count)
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
            blocks = [Block.of(trial, at, columns, series)]
            store(blocks, merging=blocks)
    return {"run": trial.run_id, "hours": hours, "spike": spike}


def hosts(gpus):
    """Of eight cards each, in four models, with the stack installed. No worker runs on them."""
    host, install = Host.objects.get(), Install.objects.get(stack__name="simulated")
    card, models = host.devices.filter(kind="gpu").first(), ("A100", "H100", "L40S", "V100")
    for number in range(gpus // 8):
        (made := like(host, name=f"host-{number}", installation=str(number))).save()
        like(install, host=made).save()
        Device.objects.bulk_create(
            like(card, pk=f"GPU-{number}-{at}", host=made, index=at, model=models[number % 4])
            for at in range(8)
        )
    Host.objects.exclude(pk=host.pk).update(seen_at=clock.now() + timedelta(days=1), stopping=False)
    host.devices.update(enabled=False)
    return models
