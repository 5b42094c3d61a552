"""Intervals, changes, regressions and step times, against values worked out elsewhere."""

import math
import random
from functools import partial

import pytest
from scipy import stats

from benchmarks.analysis import telemetry
from benchmarks.analysis.changes import change_in
from benchmarks.analysis.intervals import Estimate, MetricResult
from benchmarks.analysis.regressions import judge
from benchmarks.analysis.steps import step_figures, step_samples
from tests.analysis import histories

[RATE, _] = histories.PHASES
change = partial(change_in, RATE)


def standing(baseline, result):
    return judge(*({RATE.name: MetricResult(RATE, one)} for one in (baseline, result)))[0]


def test_interval_is_students_over_the_trials():
    # The standard deviation is 2, and t(0.975, 2) is 4.303.
    assert Estimate.of([98, 100, 102]).margin == pytest.approx(4.303 * 0.02 / math.sqrt(3), 1e-3)
    assert Estimate.of([100]).margin is None


def test_interleaved_change_has_welchs_interval():
    before, after = [100, 101, 99.5, 100.2], [97, 95.5, 96.4]
    found = change(Estimate.of(before), Estimate.of(after), interleaved=True)
    logs = [list(map(math.log, values)) for values in (after, before)]
    low, high = stats.ttest_ind(*logs, equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx((math.expm1(low), math.expm1(high)), abs=1e-4)
    assert found.conclusion == "slower"


def test_results_of_different_days_need_a_larger_change_than_interleaved_ones():
    before, after = Estimate(100, 5, 0.2), Estimate(102, 5, 0.2)
    assert change(before, after, interleaved=True).conclusion == "faster"
    assert change(before, after).conclusion == "no measurable difference"


def test_two_single_trials_have_no_interval_and_one_borrows_the_others_noise():
    assert change(Estimate(100, 1), Estimate(50, 1)).conclusion == "cannot tell"
    borrowed, own = (change(Estimate(100, *n), Estimate(90, 6, 1.8)) for n in ((1,), (6, 2)))
    assert borrowed.low < own.low < own.high < borrowed.high < 0


def test_equal_trials_and_wild_ones_both_give_an_interval():
    assert change(Estimate(9, 3, 0), Estimate(9, 3, 0), interleaved=True).low == 0
    assert standing(Estimate.of([1, 1000]), Estimate(1, 1)) == "unclear"


@pytest.mark.parametrize(
    ("mean", "spread", "name"),
    [
        (94, 0.002, "regression"),
        (96, 0.002, "steady"),  # clear, but under 5%
        (94, 0.04, "unclear"),  # over 5%, but not clear
        (99, 0.06, "unclear"),
        (120, 0.002, "steady"),
    ],
)
def test_regression_is_both_clear_and_large(mean, spread, name):
    assert standing(Estimate(100, 3, 0.2), Estimate(mean, 3, mean * spread)) == name


@pytest.mark.slow
def test_synthetic_histories_raise_few_false_alarms_and_catch_most_slowdowns():
    assert histories.requests_with_a_false_alarm(200, seed=11) <= 0.05
    assert histories.standings(500, 12, speed=0.9, metrics=[RATE])["regression"] >= 0.9


def test_median_and_p95_are_of_single_steps():
    figures = step_figures(random.Random(1).sample(range(1, 101), 100), 100)
    assert (figures.median_s, figures.p95_s) == (50.5, 95)


def test_jitter_is_no_drift_and_a_trend_under_it_is():
    rng = random.Random(2)
    jitter = [rng.lognormvariate(0, 0.2) for _ in range(5000)]
    steady = step_figures(jitter, 5000)
    assert (steady.drift, steady.variation < 0.02) == (0, True)
    warming = step_figures((s * (1 + n / 50_000) for n, s in enumerate(jitter)), 5000)
    assert warming.drift == pytest.approx(0.095, abs=0.03)


def test_chart_of_steps_keeps_one_slow_step_and_the_gap_between_phases():
    events = [
        {"event": "steps", "seconds": [0.001] * 9999 + [0.5] + [0.001] * 10_000, "time": 21},
        {"event": "phase", "name": "training", "time": 21},
        {"event": "steps", "seconds": [0.003] * 5000, "time": 36},
    ]
    samples = [sample for event in events for sample in step_samples(event)]
    series = telemetry.thin(telemetry.columns_of(samples, telemetry.STEPS), 100)
    assert (len(series["time"]) < 400, None in series["step_s"]) == (True, True)
    assert series["time"][series["step_s"].index(0.5)] == pytest.approx(11)
