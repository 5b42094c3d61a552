"""What is made of serving trials: when a run stops, how it stands, and what its pages show."""

import re

import pytest

from benchmarks.models import Device, Stack
from benchmarks.workloads.serving.workload import LLM_SERVING
from tests.standin.lab import V100
from tests.support.cast import browser_of
from tests.support.results import end_with, next_trial

SERVING = {"topology": "llm_serving", "batch_size": None, "stack": None}


@pytest.fixture
def yard(yard):
    Stack.objects.update(enabled=False)
    for name in ("vllm", "sglang"):
        Stack.objects.create(**yard.lab.serving_stack(name=name, framework=name))
    return yard


def figures(tokens_per_s, **more):
    rates = {"output_throughput": tokens_per_s, "request_throughput": 1, "goodput": 1}
    return {**rates, "failed_requests": 0, "tpot_p50": 10, "ttft_p99": 100, **more}


def served(yard, figures_of, how=lambda trial: {}, **fields):
    request = yard.submit(**SERVING | fields)
    while trial := next_trial(yard):
        end_with(trial, figures_of(trial.run, trial.number), **how(trial))
    return request


def test_noisy_tail_neither_prolongs_a_run_nor_leaves_it_unclear(yard):
    def noisy(run, number):
        return figures(100 + number / 10, ttft_p99=100 * 3**number)

    first, second = (served(yard, noisy, repeats="auto").runs.get() for _ in "12")
    assert (first.trials_counted, first.verdict, first.standing) == (3, "clean", "baseline")
    assert second.standing == "steady"


def test_wide_interval_of_a_rate_a_latency_or_a_cost_ends_at_zero(yard):
    def noisy(run, number):
        more = ("ttft_p99", "cost_per_million_tokens", "tokens_per_joule")
        return figures(10 * number, **dict.fromkeys(more, 100 * number))

    run = served(yard, noisy, repeats=2).runs.get()
    names = ("output_throughput", "ttft_p99", "cost_per_million_tokens", "tokens_per_joule")
    assert [run.metrics[name].interval[0] for name in names] == [0, 0, 0, 0]


def test_comparison_and_trend_show_a_cost_in_the_labs_currency(yard):
    def priced(run, number):
        return figures(100 + number / 10, cost_per_million_tokens=2 + number / 99)

    first, second = (served(yard, priced, repeats=2).runs.get() for _ in "12")
    browser = browser_of(yard.owner)
    compared = browser.get("/compare/", {"runs": f"{first.pk},{second.pk}"}).text
    assert compared.count('<span class="unit">USD</span>') == 2
    assert 'data-unit-shown="USD"' in browser.get(f"/runs/{second.pk}/trend/").text


def test_clearly_worse_tail_is_a_regression_and_a_higher_price_is_not(yard):
    def run_with(**more):
        def of(run, number):
            return figures(100 + number / 10, **{k: v + number / 99 for k, v in more.items()})

        return served(yard, of, repeats=4).runs.get()

    run_with(ttft_p99=100, cost_per_million_tokens=10)
    assert run_with(ttft_p99=100, cost_per_million_tokens=30).standing == "steady"
    assert run_with(ttft_p99=300, cost_per_million_tokens=10).against.regressed == ["ttft_p99"]


def test_percentile_that_failed_requests_took_from_one_trial_is_not_the_mean_of_the_rest(yard):
    def of(run, number):
        return figures(100, **({"e2e_p99": 500} if number == 1 else {}))

    def how(trial):
        return {"doubts": {"failed_requests": "2 failed."}} if trial.number == 2 else {}

    run = served(yard, of, how, repeats=2).runs.get()
    assert ("e2e_p99" in run.metrics, "ttft_p99" in run.metrics) == (False, True)
    assert [doubt.reason for doubt in run.doubts] == ["failed_requests"]


def test_energy_and_cost_of_a_token_follow_from_power_and_price_or_are_absent():
    reported = {"output_throughput": 500}
    assert LLM_SERVING.derived_metrics(reported, 250, 3.6) == pytest.approx(
        {"tokens_per_joule": 2, "cost_per_million_tokens": 2}
    )
    assert LLM_SERVING.derived_metrics(reported, None, 0) == {}


def test_request_page_has_a_curve_for_each_server_and_names_the_better(yard):
    def of(run, number):
        load, is_vllm = dict(run.spec.args)["concurrency"], run.framework == "vllm"
        tpot = (20 if is_vllm else 10) + number / 10
        tokens_per_s = load * (200 if is_vllm else 100) + number
        return figures(tokens_per_s, tpot_p50=tpot, ttft_p99=100 * number + 10 * is_vllm)

    fields = {"framework": ["vllm", "sglang"], "args": {"concurrency": [4, 1]}, "repeats": 3}
    url, browser = served(yard, of, **fields).get_absolute_url(), browser_of(yard.owner)
    series = browser.get(f"{url}latency-curve/?latency=ttft_p99").json()["series"]
    assert {
        one["name"]: [(p["label"], p["x"], p["y"]) for p in one["points"]] for one in series
    } == {
        "vLLM": [("1", 202, 210), ("4", 802, 210)],
        "SGLang": [("1", 102, 200), ("4", 402, 200)],
    }
    answer = browser.get(f"{url}head-to-head/").json()
    rows = re.findall(r'(?s)data-metric="(\w+)".*?"better">\s*<[^>]*>([^<]*)', answer["html"])
    assert len(answer["menus"][0]["choices"]) == 2
    assert {name: dict(rows)[name] for name in ("output_throughput", "tpot_p50", "ttft_p99")} == {
        "output_throughput": "vLLM",
        "tpot_p50": "SGLang",
        "ttft_p99": "Cannot be told apart",
    }


def test_run_page_has_the_percentiles_the_cost_and_the_requests_in_flight(yard):
    Device.objects.filter(pk=V100.uuid).update(price=3.6)
    args = {"concurrency": 3, "requests": 3, "prompt_tokens": 20, "output_tokens": 4}
    run = yard.finished(**SERVING, args=args).runs.get()
    values = {name: result.value for name, result in run.metrics.items()}
    assert values["cost_per_million_tokens"] == pytest.approx(1000 / values["output_throughput"])
    assert any("p99" in note for note in run.notes)
    news = browser_of(yard.owner).get(f"{run.get_absolute_url()}live/").json()
    assert max(news["telemetry"]["requests"]["in_flight"]) == 3
    assert news["parts"]["result"].count('id="ttft_p99-value"') == 1


def test_form_offers_the_allowed_models(yard):
    page = browser_of(yard.owner).get("/requests/new/").text
    assert '<option value="HuggingFaceTB/SmolLM2-135M-Instruct">' in page
