"""Years of results: every page over 100,000 runs on SQLite, and over 1,000,000 on PostgreSQL.

With BENCH_KEEP set to a folder, the filled databases stay there, and later calls use them again.
"""

import json
import os
import re
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote_plus

from tests.bench.rig import client_of, inside, ms, p95, spread
from tests.bench.scale import highest_memory
from tests.standin.lab import Lab
from tests.support.portal import PASSWORD, portal_in
from tests.support.services import Postgres

_ASKED, _TO_WARM_UP = 20, 4
_PAGE_TARGET_S = 0.15
_SEARCHES = (
    *("resnet", "nothing-has-this", "driver check", "7@example.com", "tuning resnet"),
    *("LeNet on TensorFlow, batch 64", "LeNet, 2 GPUs", "LeNet, 3 GPUs"),
)
_FILTERS = (
    *("state=failed", "state=cancelled", "result=regression", "result=suspect", "owner=me"),
    *("topology=lenet&batch=64", "batch=7", "days=30", "metric=training_throughput"),
)
_SORTS = ("-training", "run", "-state", "device", "submitted")


def stored(rig):
    with filled_portal(rig) as (portal, made):
        yield f"{made['runs']:,} runs"
        client = client_of(portal.start())
        for is_administrator, addresses in enumerate((for_anyone(made), for_administrators(made))):
            own = f"User.objects.filter(pk=1).update(is_superuser={bool(is_administrator)})"
            portal.run_code(own)  # for anyone else, lists must hide private requests
            yield from _pages(portal, client, addresses)
        yield from _long_chart(client, made["long"])
        yield f"  Telemetry: {inside(portal, 'probes.bytes_a_sample'):.1f} bytes a sample"


def downloads(rig):
    with filled_portal(rig) as (portal, made):
        client = client_of(portal.start())
        for sweep in made["sweeps"]:
            for extension in ("csv", "json", "xlsx"):
                with highest_memory(portal) as highest:
                    address = f"/api/v1/requests/{sweep['request']}/export.{extension}"
                    seconds = _timed(client, address)
                size = f"{highest[0] / 1e6:.0f} MB in a web process"
                yield f"{sweep['runs']:,} runs as {extension}: {seconds:.1f} s, {size}"


@contextmanager
def filled_portal(rig):
    """The portal, not yet started, and the ids of some of its rows."""
    folder = _folder(rig)
    note = folder / "filled.json"
    made = json.loads(note.read_text()) if note.exists() else None
    assert made or not (folder / "home").exists(), f"Filling {folder} broke off. Delete it."
    lab = Lab(folder / "cards", rig.library, rig.cards(8))
    settings = {"DOCKER_HOST": f"unix://{folder}/no-docker", **lab.environment}
    if rig.postgres:
        server = Postgres(folder, options=())
        rig.parts.enter_context(server.running)
        server.start()
        url = f"postgres://test@127.0.0.1:{server.port}/postgres"
        settings |= {"DATABASE_URL": url, "REDIS_URL": rig.redis_url}
    with portal_in(folder, **settings) as portal:
        if not made:
            made = _fill(portal, lab, 1_000_000 if rig.postgres else 100_000)
            note.write_text(json.dumps(made))
        portal.token = made["token"]
        yield portal, made


def _folder(rig):
    kept = os.environ.get("BENCH_KEEP")
    if not kept:
        return Path(rig.parts.enter_context(tempfile.TemporaryDirectory(prefix="benchyard-years-")))
    folder = Path(kept, "postgresql" if rig.postgres else "embedded").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _fill(portal, lab, runs):
    """All stored rows are varied copies of those of one real run."""
    began = time.monotonic()
    done = portal.command(
        "adduser", "owner@example.com", "--admin", "--password-stdin", stdin=PASSWORD, timeout_s=600
    )
    portal.token = done.stdout.splitlines()[-1]
    portal.add_stacks(lab.stack(0.01)).start()
    portal.ended(portal.submit(stack="simulated", iterations=100, warmup=1))
    portal.interrupt()
    made = inside(portal, "years.history", runs)
    print(f"  Filled in {time.monotonic() - began:.0f} s", flush=True)
    return {**made, "runs": runs, "token": portal.token}


def for_anyone(made):
    run, request = f"/runs/{made['run']}", f"/requests/{made['request']}"
    return [
        *("/", "/history/", f"/history/?page={made['runs'] // 50}"),
        *(f"/history/?q={quote_plus(words)}" for words in _SEARCHES),
        *(f"/history/?{query}" for query in _FILTERS),
        *(f"/history/?sort={column}" for column in _SORTS),
        *(f"{run}/", f"{run}/live/", f"{run}/trend/"),
        *(f"{request}/{part}" for part in ("", "chart/", "answer/", "settings/")),
        *(f"/requests/{sweep['request']}/" for sweep in made["sweeps"]),
        *("/compare/", f"/compare/?requests={made['request']}"),
        *("/leaderboard/", "/leaderboard/?topology=resnet_50"),
        *("/fleet/", f"/devices/{made['card']}/", f"/hosts/{made['host']}/", "/queue/"),
        *("/stacks/", "/stacks/simulated/", "/presets/", "/projects/", "/planner/", "/import/"),
        *("/teams/", f"/teams/{made['team']}/", "/requests/new/", "/requests/new/speed/"),
        *("/accounts/", "/api/v1/runs", "/api/v1/requests"),
    ]


def for_administrators(made):
    now = datetime.now(UTC)

    def figure(counted, days, ago=0, narrowed=""):
        ends = (f"{now - timedelta(days=back):%Y-%m-%dT%H:%M:%SZ}" for back in (ago + days, ago))
        return "/history/?counted={}&since={}&until={}{}".format(counted, *ends, narrowed)

    return [
        *("/dashboard/", "/dashboard/?days=30", "/dashboard/?days=365"),
        f"/dashboard/?month={now - timedelta(days=700):%Y-%m}",
        *(
            figure(counted, 365)
            for counted in ("use", "held", "started", "failed", "failed-trials")
        ),
        *(figure("use", 7), figure("use", 30, ago=300)),
        figure("use", 365, narrowed=f"&user={made['user']}&card={made['card']}"),
        *("/audit/", "/webhooks/", "/metrics"),
    ]


def _timed(client, address):
    return client.get(address).raise_for_status().elapsed.total_seconds()


def _pages(portal, client, addresses):
    addresses = [one for one in addresses if re.search(os.environ.get("BENCH_PAGES", ""), one)]
    queries = inside(portal, "probes.query_counts", addresses, portal.token)
    for address in addresses:
        seconds = [_timed(client, address) for _ in range(_TO_WARM_UP + _ASKED)][_TO_WARM_UP:]
        missed = f", over {ms(_PAGE_TARGET_S)}" if p95(seconds) > _PAGE_TARGET_S else ""
        yield f"  {address}: {spread(seconds)}, {queries[address]} queries{missed}"


def _long_chart(client, made):
    address, spike = f"/runs/{made['run']}/live/", made["spike"]
    whole = client.get(address).json()["telemetry"]
    assert spike["power_w"] in whole["columns"]["power_w"]
    assert spike["step_s"] in whole["steps"]["step_s"]
    seconds = [_timed(client, address) for _ in range(_ASKED)]
    yield f"  Chart of {made['hours']:g} hours, with its spikes: {spread(seconds)}"
    zoomed = f"{address}?from={1000 * spike['time']:.0f}&to={1000 * spike['time'] + 60_000:.0f}"
    count = len(client.get(zoomed).json()["columns"]["time"])
    seconds = [_timed(client, zoomed) for _ in range(_ASKED)]
    yield f"  Zoomed to a minute, {count} samples: {spread(seconds)}"
