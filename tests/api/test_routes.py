import re

import pytest

from benchmarks.models import Request
from tests.standin.lab import BLIND, V100
from tests.support.cast import browser_of, script_of
from tests.support.gpus import REPORT

FIELDS = {"stack": "simulated", "topology": "lenet", "gpu_model": "V100"}


@pytest.fixture
def api(yard):
    return script_of(yard.owner)


def post(api, body):
    return api.post("/api/v1/requests", body, content_type="application/json")


def test_request_is_accepted_and_reports_its_runs(api, yard):
    created = post(api, FIELDS)
    assert created.status_code == 201
    assert [run["batch_size"] for run in created.json()["runs"]] == [64, 1]
    yard.work()
    request = api.get(f"/api/v1/requests/{created.json()['id']}").json()
    assert (request["name"], request["state"]) == ("LeNet on TensorFlow", "succeeded")
    run = request["runs"][0]
    expected = {
        **{"framework": "tensorflow", "topology": "lenet", "iterations": "auto"},
        **{"precision": "fp32", "gpu_model": V100.name, "engine": "local", "device": V100.uuid},
        **{"state": "succeeded", "reason": None, "unit": "images/s", "verdict": "suspect"},
        **{"forward_throughput": 640, "training_throughput": 160},
        **{"energy_j": None, "parameters": None},
    }
    assert {name: run[name] for name in expected} == expected
    assert [(trial["state"], trial["reason"]) for trial in run["trials"]] == [
        ("succeeded", None)
    ] * 3
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", run["started_at"])
    assert run["started_at"] < run["finished_at"]


@pytest.mark.parametrize(
    ("body", "fields"),
    [
        ({**FIELDS, "iteratons": 5, "batch_size": "x"}, ["iteratons", "batch_size"]),
        ({**FIELDS, "gpu_model": ["V100", "H100"]}, ["gpu_model"]),
        ({**FIELDS, "\ud800": 1}, ["?"]),
        ({**FIELDS, "name": float("nan")}, ["name"]),
        ({}, ["framework", "topology"]),
        ("{not json", ["body"]),
        (b"\xff", ["body"]),
        ("[1]", ["body"]),
        ("[" * 100_000, ["body"]),
        (" " * 3_000_000, ["body"]),
        ('{"stack": "simulated", "topology": "lenet", "topology": "vgg_19"}', ["topology"]),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_bad_input_is_422_and_stores_nothing(api, body, fields):
    answer = post(api, body)
    assert answer.status_code == 422
    assert [error["field"] for error in answer.json()["errors"]] == fields
    assert not Request.objects.exists()


def test_only_a_token_opens_the_api(client, owner):
    assert client.get("/api/v1/devices", headers={"Authorization": "Bearer no"}).status_code == 401
    assert browser_of(owner).get("/api/v1/devices").status_code == 401
    assert client.get("/healthz").status_code == 200


@pytest.mark.parametrize("path", ["nope", "requests/abc", "requests/999999", "devices/"])
def test_what_is_not_there_is_404_in_json(owner, path):
    answer = script_of(owner).get(f"/api/v1/{path}")
    assert (answer.status_code, len(answer.json()["errors"])) == (404, 1)


def test_cancel_answers_with_the_request(api):
    request = api.post(f"/api/v1/requests/{post(api, FIELDS).json()['id']}/cancel").json()
    assert request["state"] == "cancelled"
    assert {run["reason"] for run in request["runs"]} == {"cancelled"}


def test_log_and_telemetry_are_those_of_the_latest_trial_or_the_one_named(api, yard):
    yard.use(
        script="import json; print('profile:', json.load(open('job.json'))['profile'])" + REPORT
    )
    url = f"/api/v1/runs/{yard.finished(profiling=True, gpu_model='P1000').runs.get().pk}"
    assert "\nprofile: True\n" in api.get(f"{url}/log").text
    assert "\nprofile: False\n" in api.get(f"{url}/log?trial=1").text
    assert api.get(f"{url}/log?trial=3").status_code == 404
    assert api.get(f"{url}/log?trial=x").json()["errors"][0]["field"] == "trial"
    telemetry = api.get(f"{url}/telemetry").json()
    assert len({len(column) for column in telemetry.values()}) == 1
    assert (set(telemetry["power_w"]), set(telemetry["temperature_c"])) == ({None}, {BLIND.idle_c})


def test_run_that_has_not_started_has_empty_telemetry(api, yard):
    answer = api.get(f"/api/v1/runs/{yard.submit().runs.get().pk}/telemetry").json()
    assert (answer["time"], answer["memory_bytes"]) == ([], [])


def test_devices_report_state_and_readings_until_their_host_goes(api, yard):
    yard.assigned()
    devices = api.get("/api/v1/devices").json()
    assert [(d["kind"], d["state"]) for d in devices] == [
        *(("gpu", "busy"), ("gpu", "idle"), ("gpu", "idle"), ("cpu", "idle"))
    ]
    assert (devices[0]["id"], devices[0]["power_w"], devices[2]["power_w"]) == (V100.uuid, 25, None)
    yard.inventory.sign_off()
    devices = api.get("/api/v1/devices").json()
    assert {(d["state"], d["temperature_c"]) for d in devices} == {("offline", None)}
