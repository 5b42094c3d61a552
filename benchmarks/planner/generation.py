"""Job sets drawn at random, from the ranges that Wang et al. give."""

import math

import numpy as np

from benchmarks.planner.jobs import MAX_JOBS, BadJobs, Jobs

USUAL_LOADS = {"offline": 1.0, "online": 1.6}
_UTILIZATIONS = {"offline": (0.25, 0.75), "online": (0.15, 0.85)}
_ONLINE_LOAD_AT_START = 0.4
_DAY_MINUTES = 1440


def generate(kind: str, seed: int, load: float | None = None, gpus: int = 2048) -> Jobs:
    """`load` is in jobs for each GPU. Online, they follow a first batch at minute 0."""
    at_start, later = _counts(kind, load, gpus)
    if seed < 0:
        raise BadJobs(f"A seed is 0 or more, not {seed}.")
    random, count = np.random.default_rng(seed), at_start + later
    arrival = np.r_[np.zeros(at_start), np.sort(random.integers(1, _DAY_MINUTES, later))]
    length = random.integers(10, 50, count, endpoint=True)
    power_w = random.integers(175, 206, count, endpoint=True)
    basic_w, memory_w = (power_w * random.uniform(*of, count) for of in ((0.2, 0.41), (0.1, 0.2)))
    return Jobs(
        job_id=np.array([str(number) for number in range(count)]),
        arrival=arrival,
        utilization=random.uniform(*_UTILIZATIONS[kind], count),
        D=length * random.uniform(1.66, 7.61, count),
        t0=length * random.uniform(0.1, 0.95, count),
        delta=random.uniform(0.07, 0.91, count),
        power_basic=basic_w,
        gamma=memory_w,
        cg=power_w - basic_w - memory_w,
    )


def _counts(kind: str, load: float | None, gpus: int) -> tuple[int, int]:
    """At minute 0, and later."""
    if kind not in USUAL_LOADS:
        raise BadJobs(f'A generated set is offline or online, not "{kind}".')
    load = USUAL_LOADS[kind] if load is None else load
    if not 0 < load <= MAX_JOBS:
        raise BadJobs(f"The load must be above 0 and up to {MAX_JOBS:,}, not {load:g}.")
    drawn = math.floor(gpus * load + 1e-9)  # 100 × 0.29 is 28.999…
    counts = (drawn, 0) if kind == "offline" else (int(gpus * _ONLINE_LOAD_AT_START), drawn)
    if not 1 <= sum(counts) <= MAX_JOBS:
        raise BadJobs(
            f"A load of {load:g} on {gpus:,} GPUs gives {sum(counts):,} jobs. "
            f"A job set has from 1 to {MAX_JOBS:,}."
        )
    return counts
