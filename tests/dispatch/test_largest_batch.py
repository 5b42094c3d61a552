"""`batch_size: max`, on a workload that runs out of memory above a known size."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.runner.batch_search import largest_batch
from tests.support.cast import browser_of, script_of
from tests.support.gpus import REPORT

pytestmark = pytest.mark.slow


def failing(condition, words="CUDA out of memory"):
    return f"""
import timing
job = timing.read_job()
size, probe = job["batch_size"], job["iterations"] == 1
if {condition}: raise RuntimeError({words!r})
{REPORT}"""


@settings(derandomize=True, database=None)
@given(st.integers(0, 2000), st.integers(1, 1500))
def test_search_is_exact_and_takes_few_tries(largest, start):
    tried = []
    found = largest_batch(lambda size: tried.append(size) or size <= largest, start, limit=1000)
    assert found == min(largest, 1000)
    assert len(set(tried)) == len(tried) <= 20


def test_largest_batch_is_found_and_then_measured_on_the_same_card(yard):
    yard.use(script=failing("size > 77"))
    request = yard.submit(batch_size="max", gpu_model="any")
    api = script_of(yard.owner)
    assert api.get(f"/api/v1/requests/{request.pk}").json()["runs"][0]["batch_size"] == "max"
    yard.work()
    run = request.runs.get()
    assert (run.state, run.batch_size, run.metrics["training_throughput"].value) == (
        "succeeded",
        77,
        77 / 0.4,
    )
    search, measure = run.trials.all()
    assert (search.purpose, search.measurement, search.device) == ("search", None, measure.device)
    page = browser_of(yard.owner).get(run.get_absolute_url()).text
    assert "77, the largest that fits. The GPU ran out of memory at a batch of 78." in page
    assert run.fields_to_repeat()["batch_size"] == "max"


def test_measurement_that_does_not_fit_after_all_retreats_and_says_so(yard):
    yard.use(script=failing("size > (100 if probe else 95)"))
    run = yard.finished(batch_size="max").runs.get()
    assert [trial.batch_size for trial in run.trials.all()] == [None, 100, 98, 93]
    assert (run.state, run.batch_size) == ("succeeded", 93)
    assert "The search found a batch of 100" in " ".join(run.notes)


def test_workload_that_swallows_its_error_has_not_fitted(yard):
    yard.use(
        script=failing("size > 70")
        .replace("raise RuntimeError(", "raise SystemExit(print(", 1)
        .replace("memory')", "memory'))")
    )
    assert yard.finished(batch_size="max").runs.get().batch_size == 70


def test_retreat_has_an_end(yard):
    yard.use(script=failing("size > 64 or not probe"))
    run = yard.finished(batch_size="max").runs.get()
    assert (run.reason, run.trials.count()) == ("out_of_memory", 6)


def test_other_error_above_a_size_that_ran_bounds_the_search_and_is_quoted(yard):
    yard.use(script=failing("size > 65", "too many blocks"))
    run = yard.finished(batch_size="max").runs.get()
    assert run.batch_size == 65
    assert run.trials.first().detail.endswith("at a batch of 66. RuntimeError: too many blocks")


@pytest.mark.parametrize(
    ("words", "reason", "detail"),
    [
        ("CUDA out of memory", "out_of_memory", "Not even a batch of 1 fits."),
        ("a plain bug", "workload_error", "RuntimeError: a plain bug"),
    ],
)
def test_workload_that_never_runs_fails_with_its_own_reason(yard, words, reason, detail):
    yard.use(script=failing("True", words))
    run = yard.finished(batch_size="max").runs.get()
    assert (run.reason, run.detail, run.batch_size, run.half_batch) == (reason, detail, None, None)
