"""What the portal and a host take of CPU time, memory and the database."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import psycopg

from tests.bench.rig import frozen
from tests.support.portal import BENCHYARD, portal_in

_GPUS = 8
_WATCH_S = 60
_SHORT = {"stack": "simulated", "gpu_model": "each", "warmup": 1, "iterations": 1}
_ENDLESS = {**_SHORT, "iterations": 10**6}


class _Use(NamedTuple):
    """Of some processes' threads together, in each second."""

    cpu_s: float
    waiting_s: float  # ready to run, while another thread had the core
    switches: float


def footprint(rig):
    portal = rig.portal(_GPUS)
    portal.add_stacks(portal.lab.stack(0.05)).start()
    portal.ended(portal.submit(**_SHORT))
    portal.wait(portal.mail)  # writing the first one imports every page
    own = portal.own_processes()
    [idle] = _watch(own, seconds=_WATCH_S / 2)
    yield f"Idle, with {_GPUS} GPUs and the CPU: {idle.cpu_s:.1%} of a core"
    portal.submit(**_ENDLESS)
    portal.wait(lambda: len(portal.workloads()) == _GPUS)
    time.sleep(5)
    busy, services = _watch(own, _services())
    yield f"In {_GPUS} trials: {busy.cpu_s:.1%} of a core, {busy.cpu_s / _GPUS:.2%} for each device"
    yield f"Each trial adds {(busy.cpu_s - idle.cpu_s) / _GPUS:.2%}"
    if rig.postgres:
        yield f"PostgreSQL and Redis beside it: {services.cpu_s / _GPUS:.2%} for each device"


def cpu_workload(rig):
    """Caffe's own speed varies too much to show a loss of 1%. The kernel's accounts can show it."""
    portal = rig.portal(0).start()
    caffe = {"stack": "caffe-cpu", "gpu_model": "cpu", "batch_size": 16}
    portal.ended(portal.submit(**caffe, iterations=10), 900)  # installs it
    portal.wait(portal.mail)  # writing the first one imports every page
    request = portal.submit(**caffe, iterations=10**6)
    portal.wait(lambda: "Iteration: 200 " in portal.log(request))
    workload, cores = portal.workloads(), len(os.sched_getaffinity(0))
    own = [one for one in portal.own_processes() if one not in workload]
    ours, services, beside = _watch(own, _services(), workload)
    with frozen(portal):
        [alone] = _watch(workload, seconds=5)  # any longer, and its output would fill the pipe
    taken = (ours.cpu_s + services.cpu_s) / cores
    yield f"The portal and its services take {taken:.2%} of the {cores} cores that Caffe uses"
    yield f"They are switched in {ours.switches + services.switches:.0f} times a second"
    for name, use in (("Beside the portal", beside), ("With the portal frozen", alone)):
        yield (
            f"{name}, Caffe has {use.cpu_s / cores:.2%} of the cores, and waits for one "
            f"{use.waiting_s / cores:.2%} of the time"
        )


def host(rig):
    """One host, in the hosts' role, for a portal that runs no worker."""
    if not rig.postgres:
        yield "A host of its own needs PostgreSQL."
        return
    portal = rig.portal(_GPUS)
    portal.add_stacks(portal.lab.stack(0.05))
    portal.start([BENCHYARD, "up", "--port", "0", "--no-worker"])
    url = portal.command("host-role").stdout.rpartition("DATABASE_URL=")[2].strip()
    settings = {**portal.environment, "DATABASE_URL": url}
    del settings["BENCHYARD_HOME"]
    worker = rig.parts.enter_context(portal_in(rig.folder / "host", **settings))
    worker.start([BENCHYARD, "worker"], ready="(worker is ready)")
    with psycopg.connect(portal.environment["DATABASE_URL"], autocommit=True) as database:
        worker.wait(lambda: len(worker.own_processes()) > _GPUS)
        time.sleep(10)
        yield f"Newly started: {_memory(worker)}, {_connections(database)[0]} connections"
        request = portal.submit(**_SHORT, batch_size=[1, 2, 3], repeats=3)
        seen = []
        while portal.get(f"requests/{request['id']}?runs=false").json()["finished_at"] is None:
            seen += [_connections(database, pause_s=0.02) for _ in range(25)]
        yield f"In {9 * _GPUS} short trials: at most {max(seen)[0]} connections"
        yield f"The portal itself has at most {max(portals for _, portals in seen)}"
        yield f"Idle after them: {_memory(worker)}, {_connections(database)[0]} connections"
        portal.submit(**_ENDLESS)
        worker.wait(lambda: len(worker.workloads()) == _GPUS)
        with frozen(portal):
            yield from _while_busy(database, worker)
    worker.process.terminate()  # the first signal only drains


def _while_busy(database, worker):
    database.execute("ALTER SYSTEM SET autovacuum = off")  # its transactions are not the host's
    database.execute("SELECT pg_reload_conf()")
    time.sleep(12)  # PostgreSQL reports an idle session's counts within ten seconds
    before = _counters(database)
    time.sleep(_WATCH_S)
    transactions, rows, log_bytes = (
        (now - then) / _WATCH_S for now, then in zip(_counters(database), before, strict=True)
    )
    yield f"All cards busy: {_memory(worker)}, {_connections(database)[0]} connections"
    yield (
        f"In each second: {transactions:.1f} transactions, {rows:.0f} rows written, "
        f"{log_bytes / 1000:.0f} kB of write-ahead log"
    )


def _memory(host):
    workloads = host.workloads()
    own = [one for one in host.own_processes() if one not in workloads]
    megabytes = sum(one.memory_full_info().pss for one in own) / 1e6
    return f"{megabytes:.0f} MB (PSS) in {len(own)} processes"


def _connections(database, pause_s=0.0):
    """The host's, and the portal's."""
    time.sleep(pause_s)
    return database.execute(
        "SELECT count(*) FILTER (WHERE usename != current_user),"
        "count(*) FILTER (WHERE usename = current_user) - 1 "
        "FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL"
    ).fetchone()


def _counters(database):
    return database.execute(
        "SELECT xact_commit + xact_rollback, tup_inserted + tup_updated + tup_deleted,"
        "(pg_current_wal_lsn() - '0/0')::bigint "
        "FROM pg_stat_database WHERE datname = current_database()"
    ).fetchone()


def _services():
    children = psutil.Process().children(recursive=True)
    return [one for one in children if one.name() in ("postgres", "redis-server")]


def _watch(*groups, seconds=_WATCH_S):
    before, began = [_accounts(group) for group in groups], time.monotonic()
    time.sleep(seconds)
    after, passed_s = [_accounts(group) for group in groups], time.monotonic() - began
    return [
        _Use(*((now - then) / passed_s for now, then in zip(*ends, strict=True)))
        for ends in zip(after, before, strict=True)
    ]


def _accounts(processes):
    """The totals that `_Use` has rates of. A process's CPU time includes its ended threads'."""
    cpu_s = waiting_s = switches = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess, OSError):
            cpu_s += sum(process.cpu_times()[:2])
            for thread in Path(f"/proc/{process.pid}/task").iterdir():
                waiting_s += int((thread / "schedstat").read_text().split()[1]) / 1e9
                counts = re.findall(r"ctxt_switches:\s+(\d+)", (thread / "status").read_text())
                switches += sum(map(int, counts))
    return cpu_s, waiting_s, switches
