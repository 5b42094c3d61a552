import random

import pytest

from benchmarks.planner.fitting import Seen, fit
from benchmarks.planner.model import voltage
from tests.analysis.power_curves import advised, curves


def test_v100_trains_resnet_50_on_22_percent_less_at_150_watts():
    every = curves("v100")
    [curve] = [
        every[key]
        for key in every
        if key[0] == "resnet50" and key[2] == 256 and key[3] == "adadelta"
    ]
    limit, advice = advised(curve, 0.2)
    assert (limit, round(advice.saving, 3), round(advice.slowdown, 2)) == (150, 0.225, 0.18)


@pytest.mark.parametrize("card", ["v100", "a40"])
def test_advice_on_every_measured_curve_is_the_best_that_is_allowed(card):
    every = curves(card)
    assert len(every) > 40
    for curve in every.values():
        for slowdown in (0, 0.05, 0.2, 5):
            longest = (1 + slowdown) / curve[max(curve)].value
            least = min(
                one.joules for one in curve.values() if 1 / one.value <= longest * (1 + 1e-12)
            )
            assert curve[advised(curve, slowdown)[0]].joules == least


def test_fit_recovers_both_clocks_and_reports_the_noise_as_its_error():
    rng = random.Random(1)
    seen = [
        Seen(
            c, m, (1 + 3 / c + 2 / m) * rng.gauss(1, 0.01), 60 + 30 * m + 120 * voltage(c) ** 2 * c
        )
        for c in (0.55, 0.7, 0.85, 1, 1.1)
        for m in (0.5, 0.75, 1)
    ]
    found = fit(seen)
    assert found.power == pytest.approx((60, 30, 120))
    assert found.time[1:] == pytest.approx((3, 2), rel=0.1)
    assert 0.003 < found.time_errors[0] < found.time_errors[1] < 0.03


def test_no_fit_is_made_that_could_not_be_wrong():
    assert fit([Seen(1, 1, 1, 200), Seen(0.7, 1, 1.3, 120), Seen(0.3, 1, 3, 70)]) is None
    assert fit([Seen(1, 1, 1, 200)] * 5) is None
