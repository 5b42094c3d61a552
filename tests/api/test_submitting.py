"""Files, keys and the file that submits a request again."""

import pytest
import yaml
from django.core.files.uploadedfile import SimpleUploadedFile

from benchmarks.models import Request, Stack
from tests.api.test_routes import FIELDS, post
from tests.spec import formats
from tests.standin.lab import A100, V100
from tests.support.cast import script_of
from tests.support.own_models import DEPLOY

SWEEP = {**FIELDS, "batch_size": [8, 16]}


@pytest.fixture
def api(yard):
    return script_of(yard.owner)


def sizes(answer):
    assert answer.status_code == 201, answer.text
    return [run["batch_size"] for run in answer.json()["runs"]]


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (formats.as_xml(SWEEP).encode("utf-16"), "application/xml"),
        (formats.as_yaml(SWEEP).encode(), "application/yaml"),
        (formats.as_json(SWEEP).encode(), "application/x-www-form-urlencoded"),
        (formats.as_csv(SWEEP, ";").encode(), "text/csv"),
        (formats.workbook(formats.rows_of(SWEEP)), "application/octet-stream"),
    ],
    ids=["xml", "yaml", "json", "csv", "xlsx"],
)
def test_file_is_taken_as_the_body_or_in_a_form_whose_other_parts_override_it(api, content, kind):
    assert sizes(api.post("/api/v1/requests", content, kind)) == [8, 16]
    form = {"file": SimpleUploadedFile("request", content), "Batch Size": ["2", "4"]}
    assert sizes(api.post("/api/v1/requests", form)) == [2, 4]


def test_problems_of_the_file_and_of_the_lab_come_together_and_nothing_is_stored(api):
    plan = "stack,topology,gpu_model,queue,eco\nsimulated,lenet,V100\nsimulatd,lenet,V200,fst,yes"
    errors = api.post("/api/v1/requests", plan, "text/csv").json()["errors"]
    told = {error["field"]: error["message"] for error in errors}
    assert all(message.startswith("Row 3: ") for message in told.values())
    nearest = {"stack": '"simulated"', "gpu_model": V100.name, "queue": '"fast"', "eco": "Hosts"}
    assert {field: nearest[field] in told[field] for field in told} == dict.fromkeys(nearest, True)
    assert not Request.objects.exists()


def test_limit_on_runs_counts_what_all_becomes(api, settings):
    settings.BENCHYARD_MAX_RUNS = 5
    assert "6 runs, and a request may have 5" in post(api, {**SWEEP, "gpu_model": "all"}).text


def test_key_submits_once_for_each_user(api, colleague):
    def send(client, fields):
        headers = {"Idempotency-Key": "build 7"}
        return client.post("/api/v1/requests", fields, "application/json", headers=headers)

    first, second = send(api, SWEEP), send(api, SWEEP)
    assert (second.status_code, second.json()["id"]) == (201, first.json()["id"])
    assert ("Idempotent-Replayed" in first, "Idempotent-Replayed" in second) == (False, True)
    assert send(api, FIELDS).json()["errors"][0]["field"] == "Idempotency-Key"
    assert Request.objects.count() == 1
    assert send(script_of(colleague), SWEEP).json()["id"] != first.json()["id"]


def test_download_submits_it_again_on_the_model_stack_and_engine_that_it_got(api, yard):
    request = yard.finished(
        stack=None,
        framework="tensorflow",
        gpu_model="any",
        source="stand-in",
        batch_size=[8, 16],
        budget="2.50",
    )
    [model] = {run.device.model for run in request.runs.all()}
    Stack.objects.create(**yard.lab.stack(name="newer", version="100"))
    text = api.get(f"/api/v1/requests/{request.pk}/export.yaml").getvalue()
    assert yaml.safe_load(text) == {
        **{"name": request.name, "framework": "tensorflow", "topology": "lenet"},
        **{"batch_size": [8, 16], "precision": "fp32", "queue": "default", "budget": "2.5"},
        **{"gpu_model": model, "stack": "simulated", "engine": "local", "repeats": 1},
    }
    again = api.post("/api/v1/requests", text, "application/yaml").json()
    yard.work()
    runs = api.get(f"/api/v1/requests/{again['id']}").json()["runs"]
    assert [(run["stack"], run["device_model"]) for run in runs] == [("simulated", model)] * 2


def test_download_brings_along_an_upload_labels_and_arguments(api, yard):
    Stack.objects.create(**yard.lab.stack(name="old", framework="caffe"))
    yard.register({"name": "words", "kind": "text", "default": "x"}, command="python3 w.py {words}")
    variants = [
        {"name": "Own net", "stack": "old", "topology": "uploaded", "gpu_model": A100.uuid},
        {"topology": "own", "args": {"words": ["a, b", "off"]}, "batch_size": None},
    ]
    first = post(api, {**FIELDS, "batch_size": 4, "prototxt": DEPLOY, "variants": variants}).json()
    text = api.get(f"/api/v1/requests/{first['id']}/export.yaml").getvalue()
    second = api.post("/api/v1/requests", text, "application/yaml").json()
    same = ("name", "title", "gpu_model", "args")
    assert [[run[n] for n in same] for run in second["runs"]] == [
        [run[n] for n in same] for run in first["runs"]
    ]
    assert len(second["runs"]) == 3
    assert api.get(f"/api/v1/runs/{second['runs'][0]['id']}/model.prototxt").text == DEPLOY


def test_override_merges_the_variants_that_it_makes_alike_but_not_equal_rows(api):
    rows = [{"batch_size": 8}, {"batch_size": 8}, {"batch_size": 16}]
    file = formats.as_yaml({**FIELDS, "variants": rows})
    assert sizes(api.post("/api/v1/requests", {"file": file, "batch_size": 4})) == [4, 4]


def test_field_in_the_query_or_a_misspelt_one_in_a_preset_is_not_dropped(api):
    answer = api.post("/api/v1/requests?dry_run=true", FIELDS, "application/json")
    assert (answer.status_code, Request.objects.exists()) == (422, False)
    answer = api.post(
        "/api/v1/presets", {"fields": FIELDS, "repaet": "nightly"}, "application/json"
    )
    assert 'Did you mean "repeat"?' in answer.json()["errors"][0]["message"]
