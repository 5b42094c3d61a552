"""Each job's best clocks, for a whole set at once.

In the logarithms of the clocks, power, time and so energy are convex over the whole range.
With the best memory clock for each core clock, one valley is left, whose floor a
golden-section search finds.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from benchmarks.planner.jobs import Jobs
from benchmarks.planner.model import CORE_RANGE, MEMORY_RANGE, Floats, minutes_at, power_at

_GOLDEN = (5**0.5 - 1) / 2
# A fixed number, so that no job's result depends on the others in the set.
_STEPS = 44
_TINY = 1e-100


@dataclass(frozen=True, eq=False)
class Settings:
    core: Floats
    memory: Floats
    minutes: Floats
    energy: Floats


def at(jobs: Jobs, core: Floats | float, memory: Floats | float) -> Settings:
    cores, memories = np.full(len(jobs), core), np.full(len(jobs), memory)
    minutes = minutes_at(jobs, cores, memories)
    return Settings(cores, memories, minutes, minutes * power_at(jobs, cores, memories))


def factory(jobs: Jobs) -> Settings:
    return at(jobs, 1.0, 1.0)


def shortest_minutes(jobs: Jobs) -> Floats:
    return minutes_at(jobs, CORE_RANGE[1], MEMORY_RANGE[1])


def least_energy(jobs: Jobs, limit: Floats, credit_w: float = 0, steps: int = _STEPS) -> Settings:
    """Within `limit` minutes, or else as fast as the job can go.

    Each minute earns `credit_w`: positive where the GPU would otherwise idle, and negative where
    others wait for the job. A positive credit voids the proof above, but never the limit.
    """
    limit = np.maximum(limit, shortest_minutes(jobs))
    core_work, memory_work = jobs.D * jobs.delta, jobs.D * (1 - jobs.delta)

    def best_memory(core: Floats) -> Floats:
        other_w = np.maximum(power_at(jobs, core, 0.0) - credit_w, 0)
        other_minutes = jobs.t0 + core_work / core
        free = np.sqrt(other_w * memory_work / np.maximum(jobs.gamma * other_minutes, _TINY))
        return np.clip(np.maximum(free, _memory_for(jobs, core, limit)), *MEMORY_RANGE)

    def cost(core: Floats, memory: Floats | float) -> Floats:
        return (power_at(jobs, core, memory) - credit_w) * minutes_at(jobs, core, memory)

    lowest, highest = _core_for(jobs, MEMORY_RANGE[1], limit), np.full(len(jobs), CORE_RANGE[1])
    core = _valley(lambda core: cost(core, best_memory(core)), lowest, highest, steps)
    return _where_it_matters(jobs, core, best_memory(core))


def _where_it_matters(jobs: Jobs, core: Floats, memory: Floats) -> Settings:
    """A clock that changes neither time nor power stays at the factory's."""
    by_core = (jobs.D * jobs.delta > 0) | (jobs.cg > 0)
    by_memory = (jobs.D * (1 - jobs.delta) > 0) | (jobs.gamma > 0)
    return at(jobs, np.where(by_core, core, 1.0), np.where(by_memory, memory, 1.0))


def taking(jobs: Jobs, minutes: Floats) -> Settings:
    """The least energy with which each job takes just this long, or as near to it as it can."""

    def memory(core: Floats) -> Floats:
        return np.clip(_memory_for(jobs, core, minutes), *MEMORY_RANGE)

    lowest, highest = (_core_for(jobs, clock, minutes) for clock in reversed(MEMORY_RANGE))
    core = _valley(lambda core: power_at(jobs, core, memory(core)), lowest, highest, _STEPS)
    return _where_it_matters(jobs, core, memory(core))


def retimed(jobs: Jobs, usual: Settings, minutes: Floats) -> Settings:
    """`usual`, except for the jobs to which a policy gave another time."""
    changed = minutes != usual.minutes
    core, memory = usual.core.copy(), usual.memory.copy()
    if changed.any():
        other = taking(jobs[changed], minutes[changed])
        core[changed], memory[changed] = other.core, other.memory
    return at(jobs, core, memory)


def _memory_for(jobs: Jobs, core: Floats, minutes: Floats) -> Floats:
    left = minutes - jobs.t0 - jobs.D * jobs.delta / core
    return jobs.D * (1 - jobs.delta) / np.maximum(left, _TINY)


def _core_for(jobs: Jobs, memory: float, minutes: Floats) -> Floats:
    left = minutes - jobs.t0 - jobs.D * (1 - jobs.delta) / memory
    return np.clip(jobs.D * jobs.delta / np.maximum(left, _TINY), *CORE_RANGE)


def _valley(cost: Callable[[Floats], Floats], low: Floats, high: Floats, steps: int) -> Floats:
    """Where `cost` is least. `near` and `far` are the ends of the bracket, in either order."""
    near, far = low, high
    best = far + _GOLDEN * (near - far)
    least = cost(best)
    for _ in range(steps):
        probe = near + _GOLDEN * (far - near)
        found = cost(probe)
        better = found < least
        near, far = np.where(better, best, probe), np.where(better, far, near)
        best, least = np.where(better, probe, best), np.minimum(found, least)
    for end in (high, low):
        found = cost(end)
        best, least = np.where(found <= least, end, best), np.minimum(found, least)
    return best
