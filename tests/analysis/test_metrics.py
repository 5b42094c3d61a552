"""Any metric is judged in its own direction, by its own threshold, and on either side of zero."""

import pytest
from scipy import stats

from benchmarks.analysis.changes import change_in
from benchmarks.analysis.intervals import Estimate, MetricResult
from benchmarks.analysis.peers import shortfall
from benchmarks.analysis.regressions import judge
from benchmarks.analysis.sweet_spot import Operating, advise
from benchmarks.metrics import COST, Better, Metric
from tests.analysis import histories

LATENCY = Metric("latency", "ms", Better.LOWER)
RATE = Metric("output", "tokens/s", Better.HIGHER)
SCORE = Metric("score", "", Better.HIGHER)
ERRORS = Metric("errors", "", Better.LOWER)


def around(value):
    return [value * share for share in (0.999, 1, 1.001, 1)]


def results(*pairs):
    return {metric.name: MetricResult(metric, Estimate.of(values)) for metric, values in pairs}


@pytest.mark.parametrize(
    ("metric", "before", "after", "conclusion", "share", "standing"),
    [
        (LATENCY, around(10), around(110), "worse", 10, "regression"),
        (LATENCY, around(10), around(5), "better", -0.5, "steady"),
        (LATENCY, around(10), around(10.4), "worse", 0.04, "steady"),
        (
            Metric("latency", "ms", Better.LOWER, 0.03),
            around(10),
            around(10.8),
            "worse",
            0.08,
            "regression",
        ),
        (
            Metric("latency", "ms", Better.LOWER, 0.2),
            around(10),
            around(11.5),
            "worse",
            0.15,
            "steady",
        ),
        (RATE, around(10), around(5), "slower", -0.5, "regression"),
        (SCORE, around(-10), around(-12), "worse", -0.2, "regression"),
        (SCORE, around(-10), around(-8), "better", 0.2, "steady"),
        (SCORE, around(10), around(-10), "worse", -2, "regression"),
        (SCORE, around(10), [0, 0, 0], "worse", -1, "regression"),
        (SCORE, [-1, 1, 0.03], [-1, 1, -0.03], "no measurable difference", -2, "unclear"),
        (ERRORS, [0, 0, 0], [0, 0, 0], "no measurable difference", None, "steady"),
        (ERRORS, around(1e-300), around(1e20), "worse", None, "regression"),
        (ERRORS, [0, 0, 0], [4, 4, 4], "worse", None, "regression"),
        (ERRORS, [0, 0, 0], [0, 1, 0], "no measurable difference", None, "unclear"),
        (ERRORS, [3, 3, 3], [0, 0, 0], "better", -1, "steady"),
        (ERRORS, [0] * 3, [1] * 3, "worse", None, "unclear"),  # chance does that once in 64
        (ERRORS, [0] * 8, [1] * 8, "worse", None, "regression"),
    ],
)
def test_change_and_standing_follow_the_metric(metric, before, after, conclusion, share, standing):
    found, against = judge(results((metric, before)), results((metric, after)))
    [change] = against.changes
    assert (change.conclusion, change.change, found) == (conclusion, pytest.approx(share), standing)
    assert metric.name in against.sentence(found)


def test_noisy_cost_has_no_negative_interval_but_a_score_may():
    noisy = Estimate.of([0.48, 0.63])
    assert MetricResult(Metric(COST, "", Better.LOWER), noisy).interval[0] == 0
    assert MetricResult(SCORE, noisy).interval[0] < 0


def test_interval_across_zero_is_welchs_for_the_difference():
    before, after = [-1.0, 0.5, 0.2, -0.3], [2.0, 3.1, 2.4]
    found = change_in(SCORE, Estimate.of(before), Estimate.of(after), interleaved=True)
    expected = stats.ttest_ind(after, before, equal_var=False).confidence_interval()
    assert found.difference_interval == pytest.approx(tuple(expected))


def test_gain_in_one_metric_does_not_hide_a_loss_in_another():
    before = results((RATE, around(100)), (LATENCY, around(10)))
    standing, against = judge(before, results((RATE, around(120)), (LATENCY, around(110))))
    assert (standing, against.metric) == ("regression", "latency")
    assert "Better: output +20.0%" in against.sentence(standing)


def test_metric_that_the_baseline_lacks_or_has_in_another_unit_is_named_and_not_called_steady():
    before = results((RATE, around(100)), (Metric("latency", "s", Better.LOWER), around(0.01)))
    after = results((RATE, around(100)), (LATENCY, around(10)), (SCORE, around(1)))
    standing, against = judge(before, after)
    assert (standing, "latency, score" in against.why) == ("unclear", True)
    assert judge(before, results((SCORE, around(1)))) is None


def test_wider_threshold_needs_less_precision():
    values = [97, 100, 103, 100, 99, 101]
    wide, usual = (Metric("latency", "ms", Better.LOWER, share) for share in (0.2, 0.05))
    assert [MetricResult(one, Estimate.of(values)).is_precise for one in (wide, usual)] == [
        True,
        False,
    ]


@pytest.mark.parametrize(("own", "doubted"), [(13, True), (7, False)])
def test_card_is_unlike_its_peers_only_in_the_worse_direction(own, doubted):
    peers = {card: results((LATENCY, around(10))) for card in "abc"}
    assert bool(shortfall(results((LATENCY, around(own))), peers)) == doubted


def test_sweet_spot_allows_a_latency_to_grow_by_the_share_given():
    points = [Operating(10, 100), Operating(10.8, 80), Operating(13, 70), Operating(14, 90)]
    advice = advise(LATENCY, points, points[0], 0.1)
    assert (advice.best, advice.saving, advice.slowdown) == pytest.approx((1, 0.2, 0.08))


@pytest.mark.slow
def test_false_alarms_of_a_request_stay_rare_with_many_metrics():
    how = {"runs": 10, "metrics": histories.many(50), "most": 3}
    assert histories.requests_with_a_false_alarm(100, seed=13, **how) <= 0.05


def test_every_metric_that_regressed_is_named():
    before = results((RATE, around(100)), (LATENCY, around(10)), (SCORE, around(10)))
    after = results((RATE, around(80)), (LATENCY, around(15)), (SCORE, around(9.6)))
    standing, against = judge(before, after)
    assert against.regressed == ["latency", "output"]
    assert all(
        words in against.sentence(standing) for words in ("regressed: output", "Worse: score")
    )
