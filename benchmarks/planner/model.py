"""A job's time and power at a setting. Clocks and voltage are ratios to the factory's."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from benchmarks.planner.jobs import Jobs

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Flags = NDArray[np.bool_]
_Clock = TypeVar("_Clock", float, Floats)

CORE_RANGE: tuple[float, float] = (0.5, 0.5 + 0.375**0.5)  # where the voltage is 0.5 to 1.25
MEMORY_RANGE = (0.5, 1.2)
LATE_AFTER = 1e-6  # minutes past a deadline; less is rounding
ROUNDING = 1e-7  # what a policy may use of that


def voltage(core: _Clock) -> _Clock:
    return 0.5 + 2 * (core - 0.5) ** 2


def minutes_at(jobs: "Jobs", core: Floats | float, memory: Floats | float) -> Floats:
    return jobs.t0 + jobs.D * (jobs.delta / core + (1 - jobs.delta) / memory)


def power_at(jobs: "Jobs", core: Floats, memory: Floats | float) -> Floats:
    return jobs.power_basic + jobs.gamma * memory + jobs.cg * voltage(core) ** 2 * core
