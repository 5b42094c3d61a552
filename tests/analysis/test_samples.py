import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.analysis import telemetry
from benchmarks.analysis.energy import energy_over


def ramp(**overrides):
    """Power that rises by 10 W a second, so that the energy up to t is 5 t²."""
    times = [number / 5 for number in range(51)]
    return [{"time": t, "power_w": 10 * t, "energy_j": 5 * t * t, **overrides} for t in times]


def test_counter_is_preferred_and_read_between_samples():
    energy = energy_over(ramp(power_w=1), [(1.1, 8.3)])
    assert energy.method == "energy counter"
    assert energy.joules == pytest.approx(5 * (8.3**2 - 1.1**2), rel=1e-3)


def test_power_is_integrated_where_there_is_no_counter():
    energy = energy_over(ramp(energy_j=None), [(1.1, 8.3)])
    assert (energy.method, energy.mean_power_w) == ("integrated power", pytest.approx(47))


def test_time_between_two_timed_phases_is_left_out():
    energy = energy_over(ramp(), [(1, 3), (6, 8)])
    assert (energy.joules, energy.mean_power_w) == pytest.approx((40 + 140, 45))


def test_counter_that_was_reset_is_not_trusted():
    samples = ramp()
    for sample in samples[25:]:
        sample["energy_j"] -= 120
    assert energy_over(samples, [(1, 9)]).method == "integrated power"


@pytest.mark.parametrize(
    ("samples", "window"),
    [(ramp(), (1, 2.5)), (ramp(), (5, 12)), (ramp(power_w=None, energy_j=None), (1, 9))],
)
def test_energy_is_blank_rather_than_guessed(samples, window):
    assert energy_over(samples, [window]) is None


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.none() | st.integers(0, 2**45), max_size=50))
def test_packing_keeps_every_value_and_every_blank(values):
    columns = dict.fromkeys(telemetry.FIELDS, values)
    columns["power_w"] = [None if value is None else value / 1000 for value in values]
    columns["time"] = columns["energy_j"] = columns["power_w"]
    assert telemetry.unpack(telemetry.pack(columns)) == columns


def test_thinning_keeps_a_spike_of_one_sample():
    power = [100] * 50_000
    power[31_337] = 400
    thinned = telemetry.thin({"time": list(range(50_000)), "power_w": power}, 100)
    assert len(thinned["time"]) < 500
    assert thinned["time"][thinned["power_w"].index(400)] == 31_337
