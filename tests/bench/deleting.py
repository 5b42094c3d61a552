"""Deleting a large request, while someone else goes on writing."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.rig import client_of, inside, ms
from tests.bench.scale import _with_one_real_run, highest_memory


def deletion(rig):
    for runs in (1000, 10_000):
        portal = _with_one_real_run(rig)
        measured = inside(portal, "seeding.sweep", runs)["request"]
        client = client_of(portal.start())
        yield f"{runs:,} measured runs: {_delete(portal, client, measured)}"
        fields = {"stack": "simulated", "topology": "lenet", "batch_size": [*range(1, runs + 1)]}
        sweep = client.post("/api/v1/requests?runs=false", json=fields).raise_for_status().json()
        yield f"{runs:,} waiting runs: {_delete(portal, client, sweep['id'])}"
        portal.interrupt()


def _delete(portal, client, request_id):
    """Asks the database, since the API stops showing the request at once."""
    began, writes = time.monotonic(), []
    with highest_memory(portal) as highest, ThreadPoolExecutor(2) as threads:
        answer = threads.submit(client.delete, f"/api/v1/requests/{request_id}")
        gone = threads.submit(inside, portal, "probes.until_purged", request_id)
        while not gone.done():
            write = client.patch("/api/v1/account", json={"name": str(len(writes))})
            writes.append(write.raise_for_status().elapsed.total_seconds())
            time.sleep(0.1)
    gone.result()
    answered_s = answer.result().raise_for_status().elapsed.total_seconds()
    return (
        f"answered in {answered_s:.1f} s, purged in {time.monotonic() - began:.0f} s, "
        f"{highest[0] / 1e6:.0f} MB; the slowest of {len(writes)} other writes {ms(max(writes))}"
    )
