"""Job sets for the planner's tests, and two referees."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np

from benchmarks.planner.generation import generate
from benchmarks.planner.jobs import COLUMNS, Jobs, read_jobs
from benchmarks.planner.model import CORE_RANGE, MEMORY_RANGE, minutes_at

SHARED_SETS = ("offline_u1.0", "offline_u1.0_real2070s", "online_u1.6")
TOTALS = ("run_energy", "idle_energy", "turn_on_energy", "total_energy", "nodes_used")
_USUAL = {"arrival": 0, "utilization": 0.5, "D": 90, "t0": 10, "delta": 0.5}
_USUAL |= {"power_basic": 60, "gamma": 30, "cg": 110}


def jobs(*changes):
    """Each takes 100 minutes at 200 W at factory clocks, and has 200, unless changed."""
    rows = [_USUAL | {"job_id": f"j{number}"} | one for number, one in enumerate(changes)]
    return Jobs(*(np.array([row[name] for row in rows]) for name in COLUMNS))


def fixed(minutes, due, arrival=0):
    """A job at 100 W that does not respond to clocks."""
    timing = {"arrival": arrival, "t0": minutes, "utilization": minutes / (due - arrival)}
    return timing | {"D": 0, "power_basic": 100, "gamma": 0, "cg": 0}


def awkward(seed, gpus=30):
    """Every valid extreme, mixed: some of these jobs cannot be on time."""
    random, usual = np.random.default_rng(seed), generate("online", seed, gpus=gpus)

    def sometimes(column, *extremes):
        chosen = random.choice(extremes, len(usual))
        return np.where(random.random(len(usual)) < 0.3, chosen, column)

    scale = sometimes(1.0, 1e-6, 1e-3, 10)
    scaled = sometimes(usual.D, 0) * scale
    return replace(
        usual,
        arrival=sometimes(usual.arrival * random.choice([0.013, 1, 7.7]), 0, 0.25, 300.5),
        utilization=sometimes(usual.utilization, 1e-3, 1, 1.05, 3),
        D=scaled,
        t0=np.where(scaled > 0, sometimes(usual.t0, 0), usual.t0) * scale,
        delta=sometimes(usual.delta, 0, 1),
        **{name: sometimes(getattr(usual, name), 0) for name in ("power_basic", "gamma", "cg")},
    )


def schedule(plan):
    rows = list(csv.DictReader(io.StringIO(plan.schedule_csv())))
    assert [row.pop("job_id") for row in rows] == plan.jobs.job_id.tolist()
    return {name: np.array([float(row[name]) for row in rows]) for name in rows[0]}


def audit(plan):
    """Asserts that the written schedule is possible, and gives the ids of its late jobs."""
    node, gpu, start, core, memory = schedule(plan).values()
    cluster, end = plan.cluster, start + minutes_at(plan.jobs, core, memory)
    place = node * cluster.gpus_per_node + gpu
    assert ((gpu >= 0) & (gpu < cluster.gpus_per_node) & (node >= 0) & (place < cluster.gpus)).all()
    assert (start >= plan.jobs.arrival).all()
    for clock, (low, high) in ((core, CORE_RANGE), (memory, MEMORY_RANGE)):
        assert ((low <= clock) & (clock <= high)).all() if plan.dvfs else (clock == 1).all()
    order = np.lexsort((end, start, place))
    follows = np.diff(place[order]) == 0
    assert (end[order][:-1] <= start[order][1:] + 1e-7)[follows].all()
    return plan.jobs.job_id[end > plan.jobs.deadline + 1e-6].tolist()


def shared_set(folder, name):
    return read_jobs((folder / f"jobs_{name}.csv").read_bytes())


def checked(folder, name, plan, scratch):
    """The totals by check_schedule.py, which fails on an impossible or late schedule."""
    (written := scratch / "schedule.csv").write_text(plan.schedule_csv())
    files = (folder / "check_schedule.py", folder / f"jobs_{name}.csv", written)
    command = [sys.executable, "-S", *files, str(plan.cluster.gpus_per_node)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def sound_references(folder):
    """The public simulator's rows that none of its faults touch."""
    rows = csv.DictReader((folder / "reference_results.csv").read_text().splitlines())
    return [row for row in rows if row["dvfs"] == "off" and row["job_set"].startswith("offline")]
