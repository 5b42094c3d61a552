"""The search for the highest rate, against queues whose true limit is known."""

from dataclasses import replace
from statistics import fmean

import pytest

from benchmarks.runner.timeline import Timeline
from benchmarks.workloads.scripts.rate_search import RateSearch
from tests.serving.simulated_queue import Queue


@pytest.mark.parametrize(("slots", "percentile"), [(4, 99), (16, 90)])
def test_rate_found_is_the_true_one_on_average(slots, percentile):
    queue = Queue(slots)
    found = [queue.search(500, percentile, seed=99 * number)[0] for number in range(12)]
    assert fmean(found) == pytest.approx(queue.true_rate(500, percentile), rel=0.1)


def test_lenient_target_does_not_pass_a_rate_at_which_the_queue_grows():
    queue = Queue()
    found = [queue.search(600_000, seed=99 * number)[0] for number in range(5)]
    assert fmean(found) == pytest.approx(queue.capacity, rel=0.1)


def test_target_that_an_idle_server_misses_holds_at_no_rate():
    rate, report = Queue(first_token_s=0.6).search(500)
    assert (rate, report.load.concurrency) == (0, 1)


def test_rate_that_fails_its_confirmation_is_lowered_and_its_load_is_not_the_measurement():
    queue, timeline, confirmations = Queue(), Timeline(), []

    def drive(load, give_up_at):
        if timeline.is_timing:
            confirmations.append(load.rate)
        is_unlucky = timeline.is_timing and len(confirmations) == 1
        return (replace(queue, slots=1) if is_unlucky else queue).drive(load)

    def begin(phase):
        timeline.begin(phase, len(timeline.phases))

    rate, report = RateSearch(queue.load(500), 90, drive, begin, least_s=30).run()
    assert rate == report.load.rate == confirmations[-1] < confirmations[0]
    assert timeline.timed == timeline.phases[-1:]


@pytest.mark.parametrize(("share", "said"), [(0.5, False), (1.5, True)])
def test_any_load_above_the_capacity_says_that_latency_kept_growing(share, said):
    queue = Queue()
    load = replace(queue.load(500), concurrency=None, rate=share * queue.capacity, requests=200)
    assert any("kept growing" in remark for remark in queue.drive(load).remarks) == said
