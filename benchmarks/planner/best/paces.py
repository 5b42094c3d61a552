"""What it costs each job to run faster or slower than its optimum."""

from dataclasses import dataclass

import numpy as np

from benchmarks.planner import optimum
from benchmarks.planner.jobs import Jobs
from benchmarks.planner.model import Floats

_HURRY_W = (-1300, -600, -280, -130, -60, -20)
_SHARES_OF_IDLE = (0.15, 0.35, 0.65, 1)
_ROUGH_STEPS = 14
USUAL = 1 + len(_HURRY_W)


@dataclass(frozen=True, eq=False)
class Paces:
    """A row for each job, and a column for each worth of a minute, from the fastest setting on.

    A row depends on its own job alone, so the table tells nothing of later arrivals.
    """

    credits_w: Floats
    minutes: Floats
    energy: Floats
    usual: list[float]
    shortest: list[float]
    deadline: list[float]  # for a job that cannot be on time, its earliest end

    def extra_energy(self, job: int, minutes: float) -> float:
        energy = self.energy[job]
        return float(np.interp(minutes, self.minutes[job], energy) - energy[USUAL])

    def minutes_for(self, job: int, credit_w: float) -> float:
        return float(np.interp(credit_w, self.credits_w, self.minutes[job]))

    def latest_start(self, job: int) -> float:
        return self.deadline[job] - self.usual[job]


def tabulate(jobs: Jobs, usual: optimum.Settings, idle_w: float, dvfs: bool) -> Paces:
    slower_w = [share * max(idle_w, 1e-6) for share in _SHARES_OF_IDLE]
    credits_w = np.array([4 * _HURRY_W[0], *_HURRY_W, 0, *slower_w], float)
    columns = [usual] * len(credits_w)
    if dvfs:
        at_once = np.zeros(len(jobs))  # a limit that makes the first column the fastest setting
        columns = [
            optimum.least_energy(jobs, jobs.allowed if column else at_once, credit_w, _ROUGH_STEPS)
            for column, credit_w in enumerate(credits_w)
        ]
        columns[USUAL] = usual
    minutes = np.column_stack([column.minutes for column in columns])
    # The rough search may leave neighbours out of order, and interpolation needs them in order.
    minutes[:, USUAL::-1] = np.minimum.accumulate(minutes[:, USUAL::-1], axis=1)
    minutes[:, USUAL:] = np.maximum.accumulate(minutes[:, USUAL:], axis=1)
    return Paces(
        credits_w,
        minutes,
        np.column_stack([column.energy for column in columns]),
        usual.minutes.tolist(),
        minutes[:, 0].tolist(),
        np.maximum(jobs.deadline, jobs.arrival + usual.minutes).tolist(),
    )
