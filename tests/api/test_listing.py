"""Paging, filters, tokens, and the documentation of the answers."""

import pytest
from pydantic import TypeAdapter

from benchmarks.answers import accounts, fleet
from benchmarks.answers import runs as run_answers
from benchmarks.answers.base import Page
from benchmarks.answers.quotes import Quote
from benchmarks.spec.schema import FIELDS
from tests.api import test_routes
from tests.support.cast import script_of


@pytest.fixture
def api(yard):
    return script_of(yard.owner)


def ids(api, path):
    return [item["id"] for item in api.get(f"/api/v1/{path}").json()["items"]]


def test_pages_lead_through_every_run_newest_first(api, yard):
    request = yard.submit(batch_size=list(range(1, 8)))
    url, seen = "/api/v1/runs?limit=3&topology=lenet", []
    while url:
        page = api.get(url).json()
        url, seen = page["next"], [*seen, [run["batch_size"] for run in page["items"]]]
    assert (seen, page["count"]) == ([[7, 6, 5], [4, 3, 2], [1]], request.runs.count())


def test_filters_narrow_and_never_show_private_work(api, yard, colleague):
    done = yard.finished(name="Driver test", queue="fast").pk
    theirs = yard.submit(colleague, topology="vgg_19", gpu_model="A100")
    yard.submit(colleague, private=True)
    assert ids(api, "requests") == [theirs.pk, done]
    for query in ("owner=me", "state=succeeded&state=failed", "q=driver", "queue=fast"):
        assert ids(api, f"requests?{query}") == [done], query
    assert ids(api, "requests?since=2999-01-01") == []
    for query in (
        "topology=VGG-19",
        "device=a100",
        f"request={theirs.pk}",
        f"owner={colleague.email}",
    ):
        assert ids(api, f"runs?{query}") == [theirs.runs.get().pk], query


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=5000", "state=done", "stat=failed", "since=x", "queue=fsat"]
)
def test_bad_filter_is_refused_by_its_name(owner, query):
    answer = script_of(owner).get(f"/api/v1/requests?{query}")
    assert answer.status_code == 422
    assert [error["field"] for error in answer.json()["errors"]] == [query.partition("=")[0]]


def test_token_is_named_listed_and_revoked(owner, colleague, client):
    api = script_of(owner)
    made = api.post("/api/v1/tokens", {"name": "Nightly CI"}, "application/json").json()
    headers = {"Authorization": f"Bearer {made['token']}"}
    assert client.get("/api/v1/account", headers=headers).json()["email"] == owner.email
    listed = api.get("/api/v1/tokens")
    assert [token["name"] for token in listed.json()] == ["Nightly CI", "test"]
    assert made["token"] not in listed.text
    assert script_of(colleague).delete(f"/api/v1/tokens/{made['id']}").status_code == 404
    assert api.delete(f"/api/v1/tokens/{made['id']}").status_code == 204
    assert client.get("/api/v1/account", headers=headers).status_code == 401


def test_account_takes_only_a_real_time_zone(owner):
    def change(zone):
        return script_of(owner).patch("/api/v1/account", {"time_zone": zone}, "application/json")

    assert change("Mars/Olympus").json()["errors"][0]["field"] == "time_zone"
    assert change("Asia/Tokyo").json()["time_zone"] == "Asia/Tokyo"


def test_answers_are_as_the_documentation_says(api, yard):
    request = yard.finished(precision=["fp32", "bf16"])
    yard.submit(batch_size=[1, 2])
    api.post("/api/v1/presets", {"request": request.pk, "repeat": "weekly"}, "application/json")
    shapes = {
        f"requests/{request.pk}": run_answers.Request,
        f"runs/{request.runs.get().pk}": run_answers.RunDetail,
        "requests": Page[run_answers.RequestSummary],
        "runs": Page[run_answers.Run],
        "waiting": Page[fleet.Waiting],
        "devices": list[fleet.Device],
        "presets": list[accounts.Preset],
        "tokens": list[accounts.Token],
        "account": accounts.Account,
    }
    answers = [(api.get(f"/api/v1/{path}"), shape) for path, shape in shapes.items()]
    answers.append((api.post("/api/v1/quotes", test_routes.FIELDS, "application/json"), Quote))
    for answer, shape in answers:
        document = answer.json()
        assert document.get("count", 1) if isinstance(document, dict) else document
        read = TypeAdapter(shape).validate_python(document)
        assert _names(TypeAdapter(shape).dump_python(read, mode="json")) == _names(document)


def _names(value):
    if isinstance(value, dict):
        return {name: _names(one) for name, one in value.items()}
    return list(map(_names, value)) if isinstance(value, list) else None


def test_openapi_describes_every_request_field(db, client):
    described = client.get("/api/v1/openapi.json").json()["components"]["schemas"]
    assert described["RequestFields"]["properties"].keys() == {
        *FIELDS,
        "workload",
        "args",
        "variants",
    }
