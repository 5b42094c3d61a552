"""A result has an interval unless its request says otherwise, and only such a one is a baseline."""

import pytest
import yaml

from benchmarks.analysis.regressions import Against
from benchmarks.editing.pins_and_exclusions import pin, unpin
from benchmarks.models import Device, Run
from benchmarks.models.baselines import baseline_for
from benchmarks.reports.request_file import request_yaml
from benchmarks.submission.intake import submit
from tests.support.cast import browser_of, script_of
from tests.support.results import INTRUDER, end_with, measured, next_trial


def noisy(yard, seconds, **fields):
    """The run of a request whose trials never come within ±2%."""
    request = yard.submit(**{"repeats": None, **fields})
    while trial := next_trial(yard):
        end_with(trial, 96 + 8 * (trial.number % 2), duration_s=seconds)
    return request.runs.get()


def test_default_run_has_an_interval_and_becomes_the_baseline(yard):
    run = measured(yard, 100, 100.5, 99.5, repeats=None)
    answer = script_of(yard.owner).get(f"/api/v1/runs/{run.pk}").json()
    assert (answer["state"], answer["repeats"], answer["standing"]) == (
        "succeeded",
        "auto",
        "baseline",
    )
    assert answer["summary"]["training"]["low"] < 100 < answer["summary"]["training"]["high"]
    assert (answer["provisional"], answer["notes"]) == (False, [])


@pytest.mark.parametrize(
    ("fields", "trials"),
    [
        ({"iterations": 50}, 1),
        ({"iterations": "auto"}, 6),
        ({"iterations": 50, "repeats": 2}, 2),
        ({"iterations": 50, "repeats": "auto"}, 12),
    ],
)
def test_number_of_iterations_makes_the_default_one_trial(yard, fields, trials):
    assert noisy(yard, 30, **fields).trials_counted == trials


@pytest.mark.parametrize(("seconds", "trials"), [(25, 8), (70, 3), (600, 2)])
def test_default_run_adds_no_trial_after_three_minutes_once_it_has_an_interval(
    yard, seconds, trials
):
    run = noisy(yard, seconds)
    assert (run.state, run.trials_counted) == ("succeeded", trials)
    assert "cut_short" not in [doubt.reason for doubt in run.doubts]
    assert f"stopped at {trials} trials" in run.notes[-1]


def test_disturbed_trial_is_replaced_however_long_the_run_has_taken(yard):
    run = measured(yard, 100, (60, INTRUDER), 100, repeats=None, how={"duration_s": 600})
    assert (run.state, run.metrics["training_throughput"].value, run.verdict) == (
        "succeeded",
        100,
        "clean",
    )


def test_first_trials_figure_shows_at_once_as_provisional(yard):
    run = measured(yard, 123, repeats=None)
    answer = script_of(yard.owner).get(f"/api/v1/runs/{run.pk}").json()
    assert (answer["training_throughput"], answer["provisional"]) == (123, True)
    for page in (run.get_absolute_url(), "/history/"):
        text = browser_of(yard.owner).get(page).text
        assert ("123.0" in text, "provisional" in text.lower()) == (True, True), page


def test_default_is_not_refused_for_trials_that_nobody_asked_for(yard):
    Device.objects.update(price=6)
    run = measured(yard, 100, 100, 100, repeats=None, wall_time="10m", budget=1)
    assert (run.state, run.trials_counted, run.verdict) == ("succeeded", 3, "clean")


@pytest.mark.parametrize("repeats", [None, 1, "auto"])
def test_request_file_and_run_again_keep_the_kind_of_repeats(yard, repeats):
    request = yard.submit(repeats=repeats)
    run = request.runs.get()
    for fields in (yaml.safe_load(request_yaml(request)), run.fields_to_repeat()):
        assert submit(yard.owner, fields).runs.get().repeats == run.repeats


def test_one_trial_is_a_baseline_only_while_it_is_pinned(yard):
    single = measured(yard, 100)
    assert (single.standing, baseline_for(single)) == ("unclear", None)
    pin(single, yard.owner)
    assert measured(yard, 80, 80.1, 79.9).against.baseline == single.pk
    unpin(single, yard.owner)
    assert baseline_for(single) != single


def test_stored_baseline_of_one_trial_stays_the_baseline(yard):
    stored = measured(yard, 100)
    Run.objects.update(standing="baseline", against=Against())
    slower = measured(yard, 80, 80.1, 79.9)
    assert (slower.standing, slower.against.baseline) == ("regression", stored.pk)
