"""One job's best clocks."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.planner import optimum
from benchmarks.planner.generation import generate
from benchmarks.planner.model import CORE_RANGE, MEMORY_RANGE, minutes_at, power_at, voltage
from tests.planner.cast import awkward, jobs


def test_core_range_is_that_of_the_voltage():
    assert [voltage(core) for core in (*CORE_RANGE, 1.0)] == pytest.approx([0.5, 1.25, 1])


@pytest.mark.parametrize("some", [generate("online", 1, gpus=30), awkward(1)])
def test_no_setting_on_a_fine_grid_beats_the_optimum(some):
    some = some[optimum.shortest_minutes(some) <= some.allowed]
    core = np.linspace(*CORE_RANGE, 150)[:, None, None]
    memory = np.linspace(*MEMORY_RANGE, 150)[:, None]
    minutes = minutes_at(some, core, memory)
    energy = np.where(minutes <= some.allowed, minutes * power_at(some, core, memory), np.inf)
    found = optimum.least_energy(some, some.allowed)
    assert (found.minutes <= some.allowed * (1 + 1e-12)).all()
    assert (found.energy <= energy.min(axis=(0, 1)) * (1 + 1e-12)).all()


def test_job_whose_optimum_is_too_slow_ends_just_at_its_deadline():
    pair = jobs({"utilization": 0.1}, {"utilization": 0.95})
    free, pressed = optimum.least_energy(pair, pair.allowed).minutes
    assert free > pressed == pytest.approx(100 / 0.95, abs=1e-6)


def test_job_that_cannot_be_on_time_goes_as_fast_as_it_can():
    found = optimum.least_energy(jobs({}), np.array([1.0]))
    assert [*found.core, *found.memory] == pytest.approx([CORE_RANGE[1], MEMORY_RANGE[1]])


def test_job_with_no_response_to_clocks_keeps_the_factory_setting():
    found = optimum.least_energy(jobs({"D": 0, "gamma": 0, "cg": 0}), np.array([50.0]))
    assert [*found.core, *found.memory, *found.energy] == [1, 1, 600]


@pytest.mark.parametrize("share", [0, 0.1, 0.6, 1])
def test_job_can_be_given_any_time_between_its_fastest_and_its_slowest(share):
    some = awkward(2)
    wanted = (1 - share) * optimum.shortest_minutes(some) + share * minutes_at(some, 0.5, 0.5)
    assert optimum.taking(some, wanted).minutes == pytest.approx(wanted, rel=1e-12)


def test_hurried_job_gets_the_optimum_for_its_shorter_time():
    some = generate("offline", 3, gpus=50)
    limit = some.t0 + some.D * 0.95
    exact = optimum.least_energy(some, limit)
    assert optimum.taking(some, exact.minutes).energy == pytest.approx(exact.energy, rel=1e-8)


def test_clock_that_changes_nothing_stays_at_the_factory_setting():
    some = generate("offline", 1, gpus=8)
    some = replace(some, delta=np.ones(8), gamma=np.zeros(8))
    assert set(optimum.least_energy(some, np.full(8, np.inf)).memory) == {1.0}
