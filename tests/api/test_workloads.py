"""Registering, changing and removing a workload through the API."""

import pytest
from django.contrib.admin.models import LogEntry
from django.db.models import JSONField, Value

from benchmarks.metrics import Better, Metric, step_throughputs
from benchmarks.models import Definition, Run
from benchmarks.models.catalogue import add_shipped_stacks
from tests.support.cast import REPORT, script_of
from tests.support.own_models import manuals_latency

SEARCH = {
    "name": "search",
    "stacks": ["simulated"],
    "command": "python3 workload.py --depth={depth}",
    "script": "print(1)\n",
    "parameters": [{"name": "depth", "kind": "integer", "default": 4}],
    "metrics": [{"name": "latency_p99", "unit": "ms", "better": "lower", "threshold": "3%"}],
}


@pytest.fixture
def call(yard, administrator):
    client = script_of(administrator)

    def call(method, path="", body=None, **headers):
        more = {} if body is None else {"data": body, "content_type": "application/json"}
        return getattr(client, method)(f"/api/v1/workloads{path}", **more, headers=headers)

    return call


def submitted(yard, **fields):
    return yard.submit(topology="search", batch_size=None, **fields).runs.get()


def test_registered_workload_is_listed_and_its_runs_have_its_metrics(yard, call):
    answer = call("post", body=SEARCH)
    stored = answer.json()
    assert answer.status_code == 201
    assert {name: stored[name] for name in ("title", "stacks", "script", "metrics")} == {
        **{name: SEARCH[name] for name in ("stacks", "script", "metrics")},
        "title": "Search",
    }
    assert call("get").json() == [stored]
    assert call("get", "/search").json() == call("get", f"/{stored['id']}").json() == stored
    assert call("patch", "/search", stored).json() == stored

    run = submitted(yard)
    assert run.workload.metrics == (Metric("latency_p99", "ms", Better.LOWER, 0.03),)
    assert (str(run), run.unit) == ("Search on TensorFlow, depth 4", "ms")


def test_the_same_key_registers_once(call):
    first, second = (call("post", body=SEARCH, **{"Idempotency-Key": "k"}) for _ in range(2))
    assert (second.status_code, second.json()) == (201, first.json())
    assert second["Idempotent-Replayed"] == "true"


@pytest.mark.parametrize(
    ("body", "field"),
    [
        (SEARCH, "name"),
        (SEARCH | {"name": "resnet50"}, "name"),
        (SEARCH | {"name": "other", "stacks": ["simulatd"]}, "stacks"),
        (SEARCH | {"name": "other", "metrics": [{"name": "m"}]}, "metrics.0.better"),
        ([SEARCH], "body"),
        ("{", "body"),
    ],
)
def test_refusal_names_the_field_and_stores_nothing(call, body, field):
    call("post", body=SEARCH)
    answer = call("post", body=body)
    assert (answer.status_code, [one["field"] for one in answer.json()["errors"]]) == (422, [field])
    assert len(call("get").json()) == 1


def test_change_keeps_the_rest_and_spares_accepted_runs(yard, call):
    stored = call("post", body=SEARCH).json()
    earlier = submitted(yard)
    edit = {"script": "print(2)", "metrics": []}
    assert call("patch", "/search", edit).json() == stored | edit
    assert call("patch", "/search", {"parameters": []}).json()["errors"][0]["field"] == "command"
    assert call("get", "/search").json() == stored | edit

    assert submitted(yard).workload.metrics == step_throughputs("images/s")
    assert Run.objects.get(pk=earlier.pk).workload.script == SEARCH["script"]


def test_removal_leaves_results_and_waiting_runs_whole(yard, call):
    plain = {"command": "python3 workload.py job.json", "script": REPORT, "metrics": []}
    call("post", body=SEARCH | plain)
    ended = yard.finished(topology="search").runs.get()
    waiting = yard.submit(topology="search")
    assert call("delete", "/search").status_code == 204
    assert call("get", "/search").status_code == 404
    yard.work()
    assert [Run.objects.get(pk=ended.pk).state, waiting.runs.get().state] == ["succeeded"] * 2


def test_each_change_is_audited(call, administrator):
    call("post", body=SEARCH)
    call("patch", "/search", {"title": "Search", "enabled": False})
    call("delete", "/search")
    entries = LogEntry.objects.filter(user=administrator, object_repr="Search").order_by("pk")
    assert [one.change_message for one in entries] == [
        "Registered.",
        "Changed enabled.",
        "Deleted.",
    ]


def test_copy_that_was_stored_without_metrics_has_the_throughputs(yard, call):
    call("post", body=SEARCH)
    run = submitted(yard)
    stored = {
        **{"name": "search", "title": "Search", "command": "run", "stacks": [1], "script": ""},
        **{"parameters": [], "unit": "tokens/s", "output": "events", "usual_batch": 1},
        **{"usual_iterations": None, "precisions": ["fp32"], "weight_update": "never"},
        **{"profiles": False, "description": ""},
    }
    Definition.objects.update(workload=Value(stored, JSONField()))
    assert Run.objects.get(pk=run.pk).workload.metrics == step_throughputs("tokens/s")


def test_the_manuals_latency_runs_on_the_stack_python(yard, call):
    add_shipped_stacks()
    workload, fields = manuals_latency()
    assert call("post", body=workload).status_code == 201
    fields = {"stack": None, "batch_size": None, **fields, "args": {"size": [10, 10_000]}}
    request = yard.finished(**fields)
    runs = script_of(yard.owner).get(f"/api/v1/requests/{request.pk}").json()["runs"]
    assert [(run["title"], run["state"], run["stack"], run["headline"]) for run in runs] == [
        (f"Search, size {size}", "succeeded", "python", "latency_p99") for size in (10, 10_000)
    ]
    assert all(run["latency_p99"] == run["metrics"]["latency_p99"]["value"] > 0 for run in runs)


def test_edited_script_is_held_against_the_old_baseline_and_why_names_it(yard, call):
    def measured(latency):
        script = f"import timing; timing.metric('latency_p99', {latency})"
        call("patch", "/search", {"script": f"{script}; timing.emit('environment', device='gpu')"})
        request = yard.finished(topology="search", batch_size=None, repeats=3)
        return request.runs.get().pk

    call("post", body=SEARCH)
    client, before, after = script_of(yard.owner), measured(10), measured(20)
    run = client.get(f"/api/v1/runs/{after}").json()
    assert (run["standing"], run["against"]["baseline"]) == ("regression", before)
    [group] = client.get(f"/api/v1/comparison?runs={before},{after}").json()["groups"]
    assert [one["label"] for one in group["runs"][0]["why"]["fingerprint"]] == ["Script"]
    [series] = client.get(f"/api/v1/runs/{after}/trend").json()["series"]
    assert [one["changed"] for one in series["runs"]] == [[], ["script edited"]]
