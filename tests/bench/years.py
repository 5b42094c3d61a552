"""Years of a lab's work, multiplied inside the database. Call these through `inside`."""

import math
import random
from contextlib import contextmanager
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import F, Max

from accounts.models import User
from benchmarks.models import Chunk, Device, Request, Run, Team, TelemetryBlock, Trial, Usage, clock
from benchmarks.upkeep.searched_titles import store_titles
from benchmarks.upkeep.usage_sums import sum_past_spans
from tests.bench.seeding import MOMENTS, add_runs, follow_ids, like, long_trial, settle, sweep

_BATCH, _RUNS_A_REQUEST, _PEOPLE, _TEAMS = 1000, 10, 20, 4
_YEARS = timedelta(days=3 * 365)
_AGE_OF_SWEEPS = timedelta(days=3)
_COPIED = [model for model in MOMENTS if model not in (Chunk, TelemetryBlock)]
_PURPOSES = ("Nightly", "Driver check", "Batch sweep", "New cards", "Release test", "Tuning")


def history(count):
    """A thousand runs of twenty people, and copies of those, evenly over three years. The copies
    have no logs and no telemetry, which no list reads. Then two large sweeps, and a long trial."""
    _multiply(count)
    Device.objects.update(added_at=clock.now() - _YEARS)
    own = Run.objects.filter(state="succeeded", request__owner=1, request__private=False)
    run, before = own.latest("pk"), _last_ids()
    made = {"run": run.pk, "request": run.request_id, "team": run.request.team_id, "user": 1}
    made |= {"card": run.device_id, "host": run.device.host_id}
    made |= {"sweeps": [sweep(1000), sweep(10_000)], "long": long_trial(24)}
    for model, last in before.items():
        if moved := {name: F(name) - _AGE_OF_SWEEPS for name in MOMENTS[model]}:
            model.objects.filter(pk__gt=last).update(**moved)
    store_titles(math.inf)
    settle()
    sum_past_spans(math.inf)
    settle()
    return made


def _multiply(count):
    before = _last_ids()
    with transaction.atomic():
        add_runs(_requests(), _RUNS_A_REQUEST)
    store_titles(math.inf)
    ids = {model: (before[model] + 1, last) for model, last in _last_ids().items()}
    with _without_indexes(), connection.cursor() as cursor:
        for model in _COPIED:
            cursor.execute(_copies(model, ids, count))
            if aged := [f"{one} = {_aged(one, model, ids, count, 0)}" for one in MOMENTS[model]]:
                batch = "id BETWEEN {} AND {}".format(*ids[model])
                cursor.execute(f"UPDATE {model._meta.db_table} SET {', '.join(aged)} WHERE {batch}")
    follow_ids()


def _last_ids():
    return {model: model.objects.aggregate(last=Max("pk"))["last"] for model in _COPIED}


def _requests():
    """Four in five people work for a team, and a tenth of the requests are private."""
    first, chance = Request.objects.get(), random.Random(0)
    others = [User.objects.create(email=f"{n}@example.com") for n in range(_PEOPLE - 1)]
    teams = [*(Team.objects.create(name=f"Team {n}") for n in range(_TEAMS)), None]
    people = {one: teams[n % len(teams)] for n, one in enumerate([first.owner, *others])}
    for person, team in people.items():
        if team:
            team.memberships.create(user=person)
    owners = list(people) * (_BATCH // _RUNS_A_REQUEST // _PEOPLE)
    return Request.objects.bulk_create(
        like(
            first,
            owner=owner,
            team=people[owner],
            name=f"{chance.choice(_PURPOSES)} {number}",
            private=chance.random() < 0.1,
        )
        for number, owner in enumerate(owners)
    )


def _copies(model, ids, count):
    """One statement for all copies of the model's rows. Each request gets a name of its own."""
    quote, values = connection.ops.quote_name, {}
    for field in (one for one in model._meta.concrete_fields if not one.generated):
        value = name = quote(field.column)
        target = model if field.primary_key else field.related_model
        if (model, field.name) == (Usage, "trial_id"):
            target = Trial
        if target in ids:
            value = f"{name} + copy * {ids[target][1] - ids[target][0] + 1}"
        elif field.name in MOMENTS[model]:
            value = _aged(name, model, ids, count, "copy")
        elif (model, field.name) == (Request, "name"):
            value = f"{name} || '-' || copy"
        values[name] = value
    table, (first, last) = model._meta.db_table, ids[model]
    return (
        f"INSERT INTO {table} ({', '.join(values)}) WITH RECURSIVE copies (copy) AS "
        f"(SELECT 1 UNION ALL SELECT copy + 1 FROM copies WHERE copy < {count // _BATCH - 1}) "
        f"SELECT {', '.join(values.values())} FROM copies CROSS JOIN "
        f"(SELECT * FROM {table} WHERE id BETWEEN {first} AND {last} "
        f"ORDER BY id LIMIT {count}) batch"
    )


def _aged(column, model, ids, count, copy):
    """The column, moved back so that each request comes a little after the one before it."""
    first, last = ids[model]
    in_batch, requests = _BATCH // _RUNS_A_REQUEST, count // _RUNS_A_REQUEST
    number = f"({copy} * {in_batch} + (id - {first}) * {in_batch} / {last - first + 1})"
    seconds = f"({requests} - {number}) * {_YEARS.total_seconds() / requests:.0f}"
    if connection.vendor == "postgresql":
        return f"{column} - {seconds} * interval '1 second'"
    return f"strftime('%Y-%m-%d %H:%M:%f', {column}, (-{seconds}) || ' seconds')"


@contextmanager
def _without_indexes():
    """Building an index at the end is several times quicker than adding each row to it."""
    tables = ", ".join(f"'{model._meta.db_table}'" for model in _COPIED)
    listing = f"SELECT name, sql FROM sqlite_master WHERE type = 'index' AND tbl_name IN ({tables})"
    unchecked = "PRAGMA foreign_keys = OFF"
    if connection.vendor == "postgresql":
        listing = (
            f"SELECT indexname, indexdef FROM pg_indexes WHERE tablename IN ({tables}) "
            "AND indexname NOT IN (SELECT conname FROM pg_constraint)"
        )
        unchecked = "SET session_replication_role = replica; SET maintenance_work_mem = '1GB'"
    with connection.cursor() as cursor:
        cursor.execute(unchecked)
        cursor.execute(listing)
        indexes = {name: definition for name, definition in cursor.fetchall() if definition}
        for name in indexes:
            cursor.execute(f'DROP INDEX "{name}"')
        yield
        for definition in indexes.values():
            cursor.execute(definition)
