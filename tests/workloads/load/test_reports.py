"""Metrics, remarks and doubts, from recordings of chosen figures."""

from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.workloads.scripts.load_report import report_of
from benchmarks.workloads.scripts.load_terms import (
    Cause,
    Failure,
    Load,
    Recording,
    Request,
    Targets,
)

LOAD = Load("http://server", "model", 100, rate=10, prompt_tokens=50, output_tokens=11)
GOOD = Request(
    due_s=0,
    ended_s=10,
    ttft_ms=100,
    tpot_ms=5,
    e2e_ms=150,
    chunks=11,
    output_tokens=11,
    counted_by_server=True,
    prompt_tokens=50,
)
FAILED = replace(GOOD, ttft_ms=1, output_tokens=5, failure=Failure(Cause.DROPPED, "Gone"))
RISING = [replace(GOOD, ttft_ms=number) for number in range(1, 101)]


def report(requests, load=LOAD, **recorded):
    return report_of(load, Recording(requests, **recorded))


def reasons(found):
    return [doubt.reason for doubt in found.doubts]


def test_sound_load_has_its_figures_and_no_remark():
    found = report(RISING, gaps_us=Counter({4000: 900, 6000: 90, 9000: 10}))
    assert found.metrics == {
        "output_throughput": 110,
        "request_throughput": 10,
        "goodput": 10,
        "failed_requests": 0,
        **{"ttft_p50": 50, "ttft_p90": 90, "ttft_p99": 99},
        **{"tpot_p50": 5, "tpot_p90": 5, "tpot_p99": 5},
        **{"itl_p50": 4, "itl_p90": 4, "itl_p99": 6},
        **{"e2e_p50": 150, "e2e_p90": 150, "e2e_p99": 150},
    }
    assert (found.remarks, found.doubts) == ([], [])


@pytest.mark.parametrize("failing", [slice(0, 5), slice(95, 100), slice(40, 100), slice(0, 100)])
def test_failing_any_requests_improves_no_metric(failing):
    whole, requests = report(RISING).metrics, list(RISING)
    requests[failing] = [FAILED for _ in requests[failing]]
    found = report(requests)
    for name, value in found.metrics.items():
        assert (
            value >= whole[name] if name[-2:].isdigit() or "failed" in name else value < whole[name]
        )
    assert "ttft_p99" not in found.metrics
    assert (reasons(found), found.first_failure.text) == (["failed_requests"], "Gone")


def test_failed_requests_are_the_slowest_and_add_their_time_but_no_tokens():
    requests = [*RISING[:80], *[replace(FAILED, ended_s=20)] * 20]
    metrics = report(requests, gaps_us=Counter({4000: 450, 6000: 350})).metrics
    assert (metrics["ttft_p50"], metrics["itl_p50"], metrics["failed_requests"]) == (50, 6, 20)
    assert (metrics["output_throughput"], metrics["goodput"]) == (44, 4)
    assert metrics.keys().isdisjoint({"ttft_p90", "itl_p90"})


@pytest.mark.parametrize("load", [LOAD, replace(LOAD, rate=None, concurrency=4)])
def test_last_request_gains_no_throughput_by_failing_at_once(load):
    first = [replace(GOOD, ended_s=1, e2e_ms=1000)] * 4
    answered = report([*first, replace(GOOD, due_s=1, ended_s=2, e2e_ms=1000)], load).metrics
    failed = report([*first, replace(FAILED, due_s=1, ended_s=1)], load).metrics
    assert failed["request_throughput"] == answered["request_throughput"] == 2.5


def test_goodput_needs_every_target_and_a_percentile_holds_each_by_itself():
    requests = [*[GOOD] * 98, replace(GOOD, ttft_ms=101), replace(GOOD, tpot_ms=6)]
    load = replace(LOAD, targets=Targets(ttft_ms=100, tpot_ms=5))
    found = report(requests, load)
    assert (found.metrics["goodput"], found.holds(99)) == (9.8, True)
    found = report([FAILED, *requests[1:]], load)
    assert (found.holds(99), found.holds(90)) == (False, True)
    assert not report(requests, load, gave_up=True).holds(50)


@pytest.mark.parametrize(("count", "thin"), [(4, [50, 90, 99]), (10, [99]), (99, [99]), (100, [])])
def test_percentile_of_too_few_requests_says_so(count, thin):
    found = report([GOOD] * count)
    assert found.too_few_for == thin
    assert [one for one in (50, 90, 99) if f"p{one}" in "".join(found.remarks)] == thin


@pytest.mark.parametrize(
    "change",
    [
        {"output_tokens": 9},
        {"prompt_tokens": 60},
        {"counted_by_server": False},
        {"cached_tokens": 49},
    ],
)
def test_other_load_than_was_asked_for_is_doubted(change):
    assert reasons(report([replace(GOOD, **change)] * 100)) == ["unlike_the_load"]


def test_shared_prefix_may_come_from_the_cache():
    load = replace(LOAD, shared_prefix_tokens=40)
    assert report([replace(GOOD, cached_tokens=41)] * 100, load).doubts == []


@pytest.mark.parametrize(
    ("late_ms", "load", "recorded", "is_limit"),
    [
        (1, LOAD, {"busy_share": 0.5, "lags_ms": [1] * 99 + [500]}, False),
        (6, LOAD, {}, True),
        (0, LOAD, {"busy_share": 0.9}, True),
        (0, LOAD, {"lags_ms": [1] * 95 + [500] * 5}, True),
        (0, LOAD, {"shortage": "Too many open files"}, True),
        (6, replace(LOAD, rate=None, concurrency=2), {}, False),
        (20, replace(LOAD, rate=None, concurrency=2), {}, True),
    ],
)
def test_generator_notices_when_it_is_the_limit(late_ms, load, recorded, is_limit):
    found = report([replace(GOOD, late_ms=late_ms)] * 100, load, **recorded)
    assert reasons(found) == (["generator_limited"] if is_limit else [])
