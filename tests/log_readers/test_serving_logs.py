"""The results of GuideLLM and of `vllm bench serve`, in their layouts, with figures of our own."""

import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from benchmarks.log_readers import BadLog, read_log
from tests.support.cast import browser_of, script_of

VLLM = {
    **{"date": "20260302-141503", "model_id": "Qwen/Qwen2.5-7B-Instruct", "num_prompts": 200},
    **{"request_rate": "inf", "max_concurrency": 16, "duration": 50.0, "completed": 200},
    **{"total_input_tokens": 204_800, "total_output_tokens": 25_600, "output_throughput": 512.0},
    **{"median_ttft_ms": 81.5, "p99_ttft_ms": 240.0, "median_tpot_ms": 30.1, "p99_tpot_ms": 33.0},
    **{
        "median_itl_ms": 28.0,
        "p99_itl_ms": 95.0,
        "median_e2el_ms": 3900.0,
        "request_goodput": None,
    },
    "generated_texts": ["Forward across 100 steps"],
}


def guidellm(*strategies, errored=0):
    def spread(median, factor=2):
        tail = {"p90": 1.5 * median, "p99": factor * median}
        return {"successful": {"mean": median, "median": median, "percentiles": tail}}

    metrics = {
        "request_totals": {"successful": 120, "errored": errored, "incomplete": 0},
        **{"time_to_first_token_ms": spread(400), "inter_token_latency_ms": spread(20)},
        **{"time_per_output_token_ms": spread(25.9), "request_latency": spread(1.66)},
        **{"prompt_token_count": spread(256), "output_token_count": spread(64)},
    }
    common = {"type_": "generative_benchmark", "start_time": 1772460000.5, "duration": 60.0}
    benchmarks = [
        {**common, "metrics": metrics, "config": {"strategy": one, "backend": {"model": "org/m"}}}
        for one in strategies
    ]
    return json.dumps({"metadata": {"version": 2}, "benchmarks": benchmarks})


def runs_in(document):
    return read_log((document if isinstance(document, str) else json.dumps(document)).encode())


def test_vllms_figures_keep_their_meaning():
    (run,) = runs_in(VLLM | {"p99_ttft_ms": "240", "label": "> Forward across 1"})
    assert run.metrics == {
        **{"output_throughput": 512, "request_throughput": 4, "failed_requests": 0},
        **{"ttft_p50": 81.5, "ttft_p99": 240, "tpot_p50": 30.1, "tpot_p99": 33},
        **{"itl_p50": 28, "itl_p99": 95, "e2e_p50": 3900},
    }
    assert run.args == {
        **{"model": VLLM["model_id"], "concurrency": 16},
        **{"prompt_tokens": 1024, "output_tokens": 128},
    }
    assert run.logged_at.isoformat() == "2026-03-02T14:15:03+00:00"


def test_failed_requests_are_counted_where_vllm_does_not_and_none_answered_is_no_result():
    appended = (VLLM | {"completed": 150, "request_rate": 4.0}, VLLM | {"completed": 0})
    some, none = runs_in("\n".join(map(json.dumps, appended)))
    assert (some.metrics["failed_requests"], some.args["rate"]) == (50, 4)
    assert ("ttft_p50" in some.metrics, "ttft_p99" in some.metrics) == (True, False)
    assert (none.state, none.metrics) == ("failed", {})


def test_guidellms_inter_token_latency_is_tpot_and_its_own_tpot_is_not_used():
    strategies = ({"type_": "synchronous"}, {"type_": "concurrent", "streams": 8})
    alone, eight, paced = runs_in(guidellm(*strategies, {"type_": "poisson", "rate": 2.5}))
    assert alone.metrics == {
        **{"output_throughput": 128, "request_throughput": 2, "failed_requests": 0},
        **{"ttft_p50": 400, "ttft_p90": 600, "ttft_p99": 800},
        **{"tpot_p50": 20, "tpot_p90": 30, "tpot_p99": 40},
        **{"e2e_p50": 1660, "e2e_p90": pytest.approx(2490), "e2e_p99": 3320},
    }
    loads = [(run.args.get("concurrency"), run.args.get("rate")) for run in (alone, eight, paced)]
    assert loads == [(1, None), (8, None), (None, 2.5)]


@pytest.mark.parametrize(
    ("document", "words"),
    [(json.dumps(VLLM)[:-40], "cut off"), (VLLM | {"duration": "long"}, "duration")],
)
def test_a_damaged_result_is_refused(document, words):
    with pytest.raises(BadLog, match=words):
        runs_in(document)


def test_they_are_imported_as_serving_and_failures_make_a_result_suspect(owner):
    texts = (json.dumps(VLLM), guidellm({"type_": "synchronous"}, errored=30))
    files = [SimpleUploadedFile(f"{n}.json", text.encode()) for n, text in enumerate(texts)]
    request = script_of(owner).post("/api/v1/imports", {"file": files, "gpu_model": "H100"}).json()
    found = [(run["workload"], run["ttft_p50"], run["verdict"]) for run in request["runs"]]
    assert found == [("llm_serving", 81.5, "unchecked"), ("llm_serving", 400, "suspect")]
    for path in (request["url"], *(f"/runs/{run['id']}/" for run in request["runs"])):
        assert browser_of(owner).get(path).status_code == 200
