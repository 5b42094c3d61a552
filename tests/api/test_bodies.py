"""No body or parameter is ignored, and every refusal is JSON."""

import io
import json

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from benchmarks.api import account
from benchmarks.models import Request, Simulation
from portal import chunked
from tests.support.cast import browser_of, script_of


def fields_of(answer, status=422):
    assert answer.status_code == status
    return [error["field"] for error in answer.json()["errors"]]


def sent_in_chunks(body, joined=True):
    """What the application reads of a body that has no length, as Django does; or the refusal."""

    def application(environ, start_response):
        start_response("200 OK", [])
        return [environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH", 0)))]

    environ = {"HTTP_TRANSFER_ENCODING": "chunked", "wsgi.input": io.BytesIO(body)}
    statuses = []
    [answer] = chunked.with_content_length(application)(
        environ | {"wsgi.input_terminated": joined}, lambda status, _: statuses.append(status)
    )
    return int(statuses[0][:3]), answer


def test_chunked_body_is_read_or_refused(monkeypatch):
    long = bytes(3 * 2**20)
    assert sent_in_chunks(long) == (200, long)
    assert sent_in_chunks(b"{}", joined=False)[0] == 411
    monkeypatch.setattr(chunked, "MAX_BYTES", 2**20)
    status, answer = sent_in_chunks(long)
    assert (status, json.loads(answer)["errors"][0]["field"]) == (413, "body")


@pytest.mark.parametrize(
    ("method", "route"),
    [("POST", "requests/1/cancel"), ("POST", "requests/1/retry"), ("GET", "runs")],
)
def test_route_that_takes_no_body_refuses_one_that_says_something(owner, method, route):
    api, url = script_of(owner), f"/api/v1/{route}"
    assert fields_of(api.generic(method, url, '{"private": true}')) == ["body"]
    assert api.generic(method, url, "{}").status_code in (200, 404)


@pytest.mark.parametrize("route", ["imports", "simulations", "presets/1/submit"])
def test_field_in_the_address_is_refused(owner, route):
    assert fields_of(script_of(owner).post(f"/api/v1/{route}?private=true")) == ["private"]


@pytest.mark.parametrize("route", ["imports", "simulations", "requests"])
def test_file_under_another_name_is_refused(owner, route):
    answer = script_of(owner).post(f"/api/v1/{route}", {"data": SimpleUploadedFile("a", b"a")})
    assert (fields_of(answer), Simulation.objects.exists()) == (["body"], False)


def test_repeated_part_of_a_form_is_a_list(owner):
    script_of(owner).post("/api/v1/simulations", {"gpus": 2, "policy": ["best", "edf+ff"]})
    assert set(Simulation.objects.get().options["policies"]) == {"best", "edf+ff"}


def test_too_many_files_are_named_as_the_cause_in_the_api_and_the_page(owner, settings):
    def form():
        return {"file": [SimpleUploadedFile("a.log", b"a") for _ in range(3)]}

    settings.DATA_UPLOAD_MAX_NUMBER_FILES = 2
    assert fields_of(script_of(owner).post("/api/v1/imports", form())) == ["file"]
    page = browser_of(owner).post("/import/", form()).text
    assert ("2 files at most" in page, "ALLOWED_HOSTS" in page) == (True, False)


def test_what_django_refuses_by_itself_is_json_too(owner, monkeypatch):
    api = script_of(owner)
    assert fields_of(api.generic("POST", "/api/v1/imports", "x", "multipart/form-data")) == ["body"]
    assert fields_of(api.get("/api/v1/runs?" + "state=failed&" * 20_000)) == ["body"]
    stranger = api.get("/api/v1/runs", headers={"Host": "other.example"})
    assert (fields_of(stranger, 400), "ALLOWED_HOSTS" in stranger.text) == ([""], True)
    monkeypatch.delattr(account, "signed_in")
    api.raise_request_exception = False
    assert fields_of(api.get("/api/v1/account"), 500) == [""]


@pytest.mark.parametrize("route", ["requests/{0.request_id}", "runs/{0.pk}"])
def test_body_overrides_the_fields_of_a_request_that_runs_again(yard, route):
    url = f"/api/v1/{route.format(yard.submit().runs.get())}/again"
    answer = script_of(yard.owner).post(url, {"private": True}, "application/json")
    assert Request.objects.get(pk=answer.json()["id"]).private
