"""What the portal takes from a measurement, and how soon it is ready."""

import json
import math
import os
import statistics
import subprocess
import time

from scipy import stats

from benchmarks.workloads.job import Job
from benchmarks.workloads.registry import BUILT_IN
from tests.bench.rig import frozen, spread
from tests.support.portal import ROOT

_PAIRS = 30


def throughput(rig):
    portal = rig.portal()
    portal.add_stacks(portal.lab.stack(0.01)).start()
    steps = {"batch_size": 16, "iterations": 40, "warmup": 1}
    job = Job(
        "tensorflow", BUILT_IN["lenet"], device_kind="gpu", script=portal.lab.script(0.01), **steps
    )
    found = _paired(portal, {"stack": "simulated", **steps}, job, f"{ROOT}/.venv/bin")
    yield f"The stand-in, which sleeps as a host waits for its GPU: {found}"


def _paired(portal, fields, job, programs):
    """The order within a pair alternates. By hand, the portal's processes are frozen."""
    [stage], folder = job.workload.stages(job), portal.folder / "by-hand"
    folder.mkdir(exist_ok=True)
    for name, text in stage.files.items():
        (folder / name).write_text(text)
    environment = {**stage.environment, "PATH": f"{programs}:{os.defpath}"}
    environment["CUDA_VISIBLE_DEVICES"] = portal.lab.cards[0].uuid

    def by_hand():
        with frozen(portal):
            done = subprocess.run(
                stage.command, cwd=folder, env=environment, capture_output=True, check=True
            )
        return job.batch_size / _told_step_s((done.stdout + done.stderr).decode())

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


def _told_step_s(output):
    [result] = (json.loads(line) for line in output.splitlines() if '"result"' in line)
    return result["training_step_s"]


def second_start(rig):
    portal, seconds = rig.portal(), []
    for _ in range(6):
        began = time.time()
        portal.start([ROOT / "scripts/start", "--port", "0"])
        # `start` looks only twice a second. The last thing written says that the portal is ready.
        seconds.append((portal.folder / "output").stat().st_mtime - began)
        portal.interrupt()
    yield f"scripts/start to ready, after the first time: {spread(seconds[1:])}"
