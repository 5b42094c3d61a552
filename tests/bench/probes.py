"""Measurements that are made inside a portal's own process. Call these through `inside`."""

import logging
import time
from functools import partial
from unittest import mock

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from accounts.models import User
from benchmarks.agent.execution import claim
from benchmarks.dispatch.endings import end_trial
from benchmarks.dispatch.passes import dispatch
from benchmarks.dispatch.queue_forecast import queue_forecast
from benchmarks.dispatch.snapshots import take_snapshot
from benchmarks.models import Request, Run, TelemetryBlock, Trial
from benchmarks.runner.plan import Outcome
from benchmarks.scheduling.assignment import assign
from benchmarks.submission.intake import draft, submit
from tests.bench import seeding

_RUNS_A_REQUEST = 100


def query_counts(addresses, token):
    client, counts = Client(headers={"Host": "127.0.0.1", "Authorization": f"Bearer {token}"}), {}
    client.force_login(User.objects.earliest("pk"))
    for address in addresses:
        with CaptureQueriesContext(connection) as queries:
            assert client.get(address).status_code == 200, address
        counts[address] = len(queries)
    return counts


def bytes_a_sample():
    """On disk, with indexes. A sample is charged with its share of the step times, too."""
    table = TelemetryBlock._meta.db_table
    size = f"SELECT pg_total_relation_size('{table}')"
    if connection.vendor == "sqlite":
        names = f"SELECT name FROM sqlite_master WHERE tbl_name = '{table}'"
        size = f"SELECT sum(pgsize) FROM dbstat WHERE name IN ({names})"
    with connection.cursor() as cursor:
        cursor.execute(size)
        [blocks] = cursor.fetchone()
        cursor.execute(f"""SELECT sum("end" - "offset") FROM {table} WHERE series = 'readings'""")
        [samples] = cursor.fetchone()
    return blocks / int(samples)


def passes(gpus, waiting):
    """Twenty people's requests of 100 runs, each for one GPU model or any, on any host."""
    logging.disable(logging.WARNING)  # of the trials that are ended here
    models = [*seeding.hosts(gpus), "any"]
    people = [User.objects.create(email=f"{number}@example.com") for number in range(20)]
    fields = {"stack": "simulated", "topology": "lenet", "host": "any"}
    with mock.patch("benchmarks.submission.intake.dispatch"):  # one pass will see them all
        for number in range(-(-(gpus + waiting + 20) // _RUNS_A_REQUEST)):
            own = {"gpu_model": models[number % 5], "iterations": 100 + number}
            batches = list(range(1, _RUNS_A_REQUEST + 1))
            submit(people[number % 20], {**fields, **own, "batch_size": batches})
    seeding.settle()
    found = {"Filling the idle fleet": [_timed(dispatch)]}
    assert Trial.objects.filter(state="assigned").count() == gpus
    for _ in range(waiting // 500 + 1):  # until every run has been told why it waits
        dispatch(is_tick=True)
    seeding.settle()
    found["A pass with every card busy"] = [_timed(dispatch) for _ in range(10)]
    found["The periodic tick"] = [_timed(partial(dispatch, is_tick=True)) for _ in range(10)]
    snapshot = take_snapshot()
    found["Decisions about every waiting run, without the database"] = [
        _timed(assign, snapshot) for _ in range(10)
    ]
    found["The end of a trial, with the pass that starts the next"] = ends = []
    for trial in Trial.objects.filter(state="assigned")[:10]:
        claim(trial)
        ends.append(_timed(end_trial, trial.pk, Outcome("out_of_memory")))
    assert Trial.objects.filter(state="assigned").count() == gpus
    assert Run.objects.filter(state="queued").count() >= waiting
    found["The forecast for the Queue page"] = [_timed(queue_forecast, None, 50) for _ in range(5)]
    own = {**fields, "batch_size": 8}
    found["A quote for one run"] = [
        _timed(lambda: draft(people[0], own, to_quote=True).quote()) for _ in range(5)
    ]
    found["The whole forecast, for the Fleet page"] = [_timed(queue_forecast)]
    return found


def _timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def until_purged(request_id):
    while Request.objects.filter(pk=request_id).exists():
        time.sleep(0.2)
