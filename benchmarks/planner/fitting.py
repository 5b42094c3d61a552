"""Fitting the model of time and power to a sweep of clocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from benchmarks.planner.model import CORE_RANGE, Floats, voltage

_SWEPT_BY = 1.02  # clocks that differ by less count as one


class Seen(NamedTuple):
    core: float  # as ratios to the factory's clocks
    memory: float
    seconds: float
    watts: float


@dataclass(frozen=True)
class Fit:
    """The weights of (1, 1/core, 1/memory), and of (1, memory, V²·core)."""

    time: tuple[float, ...]
    power: tuple[float, ...]
    time_errors: tuple[float, float]  # root mean square and worst, as shares of what was seen
    power_errors: tuple[float, float]
    seen: tuple[Seen, ...]

    def at(self, core: float, memory: float) -> Seen:
        time, power = _terms(np.array([core]), np.array([memory]))
        return Seen(core, memory, float(time[0] @ self.time), float(power[0] @ self.power))


def fit(measured: Sequence[Seen]) -> Fit | None:
    """Of those within the model's range. None unless there are more settings than weights.

    A clock that was not swept gets no weight: its part cannot be told from the constant.
    """
    seen = tuple(one for one in measured if CORE_RANGE[0] <= one.core <= CORE_RANGE[1])
    if not seen:
        return None
    core, memory, seconds, watts = np.array(seen).T
    by_core, by_memory = (bool(clock.max() > _SWEPT_BY * clock.min()) for clock in (core, memory))
    settings = {(round(one.core, 2), round(one.memory, 2)) for one in seen}
    if not (by_core or by_memory) or len(settings) <= 1 + by_core + by_memory:
        return None
    time_terms, power_terms = _terms(core, memory)
    time, time_errors = _solve(time_terms * [1, by_core, by_memory], seconds)
    power, power_errors = _solve(power_terms * [1, by_memory, by_core], watts)
    return Fit(time, power, time_errors, power_errors, seen)


def _terms(core: Floats, memory: Floats) -> tuple[Floats, Floats]:
    ones = np.ones_like(core)
    return np.c_[ones, 1 / core, 1 / memory], np.c_[ones, memory, voltage(core) ** 2 * core]


def _solve(terms: Floats, values: Floats) -> tuple[tuple[float, ...], tuple[float, float]]:
    """Least squares of the relative errors, with no weight below zero."""
    weights, _ = nnls(terms / values[:, None], np.ones_like(values))
    errors = np.abs(terms @ weights / values - 1)
    return tuple(weights.tolist()), (float(np.sqrt(np.mean(errors**2))), float(errors.max()))
