"""What the portal takes from a measurement, and how soon it is ready."""

import json
import math
import os
import re
import statistics
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import psycopg
from scipy import stats

from benchmarks.engines.base import EngineSettings
from benchmarks.engines.recipe import Recipe
from benchmarks.engines.registry import engine_named
from benchmarks.workloads.job import Job
from benchmarks.workloads.registry import BUILT_IN
from tests.bench.rig import inside, spread
from tests.support.needs import CACHE
from tests.support.portal import ROOT

_PAIRS = 30
_GPUS = 8
_MINUTES = 6  # a worker holds up to 200 s of readings, until they fill a block


def throughput(rig):
    portal = rig.portal()
    portal.add_stacks(portal.lab.stack(0.01)).start()
    caffe = {"stack": "caffe-cpu", "gpu_model": "cpu", "batch_size": 16, "iterations": 100}
    portal.ended(portal.submit(**caffe), 900)  # installs it
    settings = EngineSettings("bench", CACHE / "stacks", "")
    recipe = Recipe.parse(inside(portal, "probes.recipe_of", "caffe-cpu"), "local")
    programs = f"{engine_named('local', settings).find(recipe).location}/bin"
    job = Job("caffe", BUILT_IN["lenet"], batch_size=16, device_kind="cpu", iterations=100)
    yield f"Caffe on the CPU: {_paired(portal, caffe, job, programs, _caffe_step_s)}"

    steps = {"batch_size": 16, "iterations": 40, "warmup": 1}
    job = Job(
        "tensorflow", BUILT_IN["lenet"], device_kind="gpu", script=portal.lab.script(0.01), **steps
    )
    found = _paired(portal, {"stack": "simulated", **steps}, job, f"{ROOT}/.venv/bin", _told_step_s)
    yield f"The stand-in, which sleeps as a host waits for its GPU: {found}"


def _paired(portal, fields, job, programs, step_s_in):
    """The order within a pair alternates. By hand, the portal's processes are frozen."""
    [stage], folder = job.workload.stages(job), portal.folder / "by-hand"
    folder.mkdir(exist_ok=True)
    for name, text in stage.files.items():
        (folder / name).write_text(text)
    environment = {**stage.environment, "PATH": f"{programs}:{os.defpath}"}
    environment["CUDA_VISIBLE_DEVICES"] = portal.lab.cards[0].uuid * (job.device_kind == "gpu")

    def by_hand():
        with _frozen(portal):
            done = subprocess.run(
                stage.command, cwd=folder, env=environment, capture_output=True, check=True
            )
        return job.batch_size / step_s_in((done.stdout + done.stderr).decode())

    def through_the_portal():
        request = portal.submit(**fields)
        time.sleep(3)  # asking would slow it
        [run] = portal.ended(request)["runs"]
        return run["trials"][0]["measurement"]["training_throughput"]

    ratios = []
    for number in range(_PAIRS):
        order = [by_hand, through_the_portal][:: (-1) ** number]
        rates = {way: way() for way in order}
        ratios.append(math.log(rates[through_the_portal] / rates[by_hand]))
    reach = stats.t.ppf(0.975, _PAIRS - 1) * statistics.stdev(ratios) / math.sqrt(_PAIRS)
    mean, low, high = (math.expm1(statistics.fmean(ratios) + by) for by in (0, -reach, reach))
    return f"{mean:+.2%} (95% interval {low:+.2%} to {high:+.2%}), {_PAIRS} pairs"


def _caffe_step_s(output):
    return sum(map(float, re.findall(r"Average \w+ pass: ([\d.]+) ms", output))) / 1000


def _told_step_s(output):
    [result] = (json.loads(line) for line in output.splitlines() if '"result"' in line)
    return result["training_step_s"]


@contextmanager
def _frozen(portal):
    processes = portal.own_processes()
    try:
        for process in processes:
            process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.Error):
                process.resume()


def footprint(rig):
    portal = rig.portal(_GPUS)
    portal.add_stacks(portal.lab.stack(0.05)).start()
    fields = {"stack": "simulated", "gpu_model": "each", "warmup": 1}
    portal.ended(portal.submit(**fields, iterations=1))
    own = portal.own_processes()
    idle, _ = _watch([own], 30)
    yield f"Idle, with {_GPUS} GPUs and the CPU: {idle[0]:.1%} of a core"
    portal.submit(**fields, iterations=10**6)
    portal.wait(lambda: len(portal.workloads()) == _GPUS)
    time.sleep(30)
    names = ("postgres", "redis-server")
    services = [one for one in psutil.Process().children(recursive=True) if one.name() in names]
    before = services and _database_counters(portal)
    (ours, theirs), sizes = _watch([own, services], 60 * _MINUTES)
    yield f"In {_GPUS} trials: {ours:.1%} of a core, which is {ours / _GPUS:.2%} for each device"
    yield f"Each trial adds {(ours - idle[0]) / _GPUS:.2%}"
    if services:
        yield f"PostgreSQL and Redis beside it: {theirs:.1%} of a core"
        connections, *counters = _database_counters(portal)
        commits, rows, log_bytes = (
            (now - then) / (60 * _MINUTES * _GPUS)
            for now, then in zip(counters, before[1:], strict=True)
        )
        yield (
            f"{connections} connections in all. For each device and second: {commits:.1f} "
            f"transactions, {rows:.1f} rows written, {log_bytes / 1000:.1f} kB of write-ahead log"
        )
    listed = ", ".join(f"{size:,.1f}" for size in sizes)
    yield f"Its processes' resident MiB, shared pages and all, over {_MINUTES} minutes: {listed}"


def _database_counters(portal):
    with psycopg.connect(portal.environment["DATABASE_URL"]) as connection:
        return connection.execute(
            "SELECT numbackends - 1, xact_commit, tup_inserted + tup_updated + tup_deleted,"
            "(pg_current_wal_lsn() - '0/0')::bigint "
            "FROM pg_stat_database WHERE datname = current_database()"
        ).fetchone()


def _watch(groups, seconds):
    """Each group's share of a core, and the first one's memory at seven moments."""

    def cpu_s(group):
        total = 0
        for process in group:
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:2])
        return total

    before, began, sizes = list(map(cpu_s, groups)), time.monotonic(), []
    for number in range(7):
        time.sleep(seconds / 6 * bool(number))
        sizes.append(sum(one.memory_info().rss for one in groups[0]) / 2**20)
    passed_s = time.monotonic() - began
    return [(cpu_s(group) - at) / passed_s for group, at in zip(groups, before, strict=True)], sizes


def second_start(rig):
    portal, seconds = rig.portal(), []
    for _ in range(6):
        began = time.monotonic()
        portal.start([ROOT / "scripts/start", "--port", "0"])
        seconds.append(time.monotonic() - began)
        portal.interrupt()
    yield f"scripts/start to ready, after the first time: {spread(seconds[1:])}"
