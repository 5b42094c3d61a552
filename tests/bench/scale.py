"""A sweep of 10,000 runs, and a fleet of 2,048 GPUs. Each is also measured at a tenth."""

import threading
import time
from contextlib import contextmanager

from tests.bench.rig import client_of, inside, spread


def _with_one_real_run(rig):
    """All stored rows are varied copies of its rows."""
    portal = rig.portal(8, BENCHYARD_MAX_RUNS="10000")
    portal.add_stacks(portal.lab.stack(0.01)).start()
    portal.ended(portal.submit(stack="simulated", iterations=100, warmup=1))
    portal.interrupt()
    return portal


@contextmanager
def highest_memory(portal):
    """Of any one web process, in the list that it yields."""
    web = [one for one in portal.own_processes() if "gunicorn" in one.cmdline()]
    done, highest = threading.Event(), [0]

    def watch():
        while not done.wait(0.05):
            highest[0] = max(*highest, *(one.memory_info().rss for one in web))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield highest
    finally:
        done.set()
        thread.join()


def submission(rig):
    portal = _with_one_real_run(rig)
    client = client_of(portal.start())
    for count in (1000, 10_000):
        yield from _submissions(client, count)


def _submissions(client, count):
    fields = {"stack": "simulated", "topology": "lenet", "iterations": 1000}
    fields["batch_size"] = list(range(1, count + 1))
    for query, how in (("runs=false", "summary"), ("runs=true", "every run")):
        seconds = []
        for _ in range(3):
            answer = client.post(f"/api/v1/requests?{query}", json=fields).raise_for_status()
            seconds.append(answer.elapsed.total_seconds())
            request = answer.json()
            assert sum(request["counts"].values()) == count
            client.post(f"/api/v1/requests/{request['id']}/cancel?runs=false").raise_for_status()
            time.sleep(4)
        yield f"  Submitting {count:,} runs, answered with {how}: {spread(seconds)}"


def fleet(rig):
    for gpus, waiting in ((208, 1000), (2048, 10_000)):
        found = inside(_with_one_real_run(rig), "probes.passes", gpus, waiting)
        yield f"{gpus:,} GPUs and {waiting:,} waiting runs"
        for name, seconds in found.items():
            yield f"  {name}: {spread(seconds)}"
