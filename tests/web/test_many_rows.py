"""What must not grow with the rows."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.dispatch import queue_forecast
from benchmarks.models import Run
from benchmarks.models.run_queries import whole_in_order
from benchmarks.models.sweep_rows import OtherSize, runs_or_other_sizes
from benchmarks.reports.runs import line_of
from benchmarks.spec.configuration import network_keys, work_key
from benchmarks.submission.intake import draft, store
from tests.support.cast import browser_of, script_of
from tests.support.results import end_with, measured, next_trial

PAGES = (
    *("/", "/history/", "/history/?q=lenet", "/fleet/", "/queue/", "/dashboard/", "/leaderboard/"),
    "/history/?q=LeNet+on+TensorFlow,+batch+8,+fp32",
    *("/runs/{run}/", "/runs/{run}/trend/", "/requests/{request}/", "/compare/?requests={request}"),
    *("/api/v1/runs", "/api/v1/requests", "/api/v1/waiting", "/api/v1/requests/{request}"),
)


@pytest.mark.slow
def test_no_page_makes_more_queries_for_more_runs(yard, administrator):
    browser, script = browser_of(administrator), script_of(administrator)

    def counts(size):
        request = yard.submit(batch_size=list(range(8, 8 + size)))
        while trial := next_trial(yard):
            end_with(trial, 100)
        waiting = yard.submit(batch_size=list(range(1, size + 1)))
        found = {}
        for page in PAGES:
            client = script if page.startswith("/api") else browser
            address = page.format(run=request.runs.first().pk, request=request.pk)
            assert client.get(address).status_code == 200
            with CaptureQueriesContext(connection) as queries:
                client.get(address)
            found[page] = len(queries)
        script.post(f"/api/v1/requests/{waiting.pk}/cancel")
        return found

    measured(yard, 100)
    script.post(f"/api/v1/requests/{yard.submit().pk}/cancel")  # one query reads who cancelled
    assert counts(3) == counts(12)


@pytest.mark.parametrize("count", [1, 503])
def test_every_run_of_a_sweep_is_stored_as_it_was_drafted(yard, count):
    fields = {"stack": "simulated", "topology": "lenet", "batch_size": [*range(1, count + 1)]}
    variants = [{"soak": "5s", "name": "100% “hot”"}, {"weight_update": True, "repeats": "auto"}]
    accepted = draft(yard.owner, {**fields, "variants": variants})
    names = ("label", "soak", "repeats", "batch_size", "work_key")
    wanted = [tuple(getattr(row, name) for name in names) for row in accepted.rows]
    stored = Run.objects.filter(request=store(accepted))
    assert list(stored.values_list(*names)) == wanted
    assert [run.spec.as_fields() for run in stored] == [
        run.spec.as_fields() for run in accepted.runs
    ]
    assert [(run.work_key, run.network_key) for run in stored] == [
        (work_key(run.spec, run.workload), *network_keys([run.spec], run.workload))
        for run in stored
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"batch_size": [1, "max", 2, 3], "iterations": 10, "wall_time": "1m", "budget": 9.5},
        {"batch_size": [1, 2, 3], "variants": [{"soak": "5s", "name": "“a”"}, {"compile": False}]},
        {"batch_size": [1, 2], "topology": ["lenet", "vgg_16"], "gpu_model": "each", "repeats": 3},
        {"batch_size": [1, 2, 3], "precision": ["fp32", "fp16"], "private": True},
    ],
)
def test_runs_that_wait_alike_are_answered_as_each_would_be_alone(yard, fields):
    measured(yard, 100)
    script, fields = script_of(yard.owner), {"stack": "simulated", "topology": "lenet", **fields}
    posted = script.post("/api/v1/requests", fields, content_type="application/json")
    assert posted.status_code == 201, posted.text
    runs = Run.objects.filter(request=posted.json()["id"])
    request = runs.first().request
    assert script.get(f"/api/v1/requests/{request.pk}").content == posted.content
    end_with(next_trial(yard), 100)
    assert any(isinstance(run, OtherSize) for run in runs_or_other_sizes(request))
    alone = b",\n".join(line_of(run).json for run in whole_in_order(run.pk for run in runs))
    answer = script.get(f"/api/v1/requests/{request.pk}").content
    assert json.loads(answer)["runs"] == json.loads(b"[" + alone + b"]")
    assert answer.startswith(b'{"runs": [' + alone + b"]")


def test_pages_leave_the_forecast_of_a_long_queue_to_a_second_request(yard, monkeypatch):
    monkeypatch.setattr(queue_forecast, "_LONG_QUEUE", 2)
    measured(yard, 100)
    run, browser = yard.submit(batch_size=[*range(1, 9)]).runs.last(), browser_of(yard.owner)
    with monkeypatch.context() as without:
        without.delattr(queue_forecast, "forecast")
        fleet, page = browser.get("/fleet/").text, browser.get(run.get_absolute_url()).text
    assert all(words in fleet for words in ("being forecast", 'hx-trigger="load, ', "batch 1"))
    assert "in the default queue" not in page
    part = browser.get("/fleet/", headers={"HX-Request": "true"}).text
    assert ("being forecast" in part, "Running and expected work" in part) == (False, True)
    assert "in the default queue" in browser.get(f"/runs/{run.pk}/live/").json()["parts"]["status"]
