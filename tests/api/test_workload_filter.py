"""Lists take `workload` wherever they take `topology`."""

from portal.client.field_options import parts_of
from tests.support.cast import browser_of, script_of
from tests.support.results import measured


def test_lists_are_filtered_by_either_name_and_refuse_two_that_disagree(yard):
    measured(yard, 100)
    wanted = measured(yard, 100, topology=None, workload="VGG-19")
    api, browser = script_of(yard.owner), browser_of(yard.owner)
    [run] = api.get("/api/v1/runs?workload=vgg19&topology=VGG_19").json()["items"]
    assert (run["id"], run["topology"], run["workload"]) == (wanted.pk, "vgg_19", "vgg_19")
    assert api.get("/api/v1/leaderboard?workload=vgg19").json()["topology"] == "vgg_19"
    assert browser.get("/leaderboard/?workload=vgg_19").context["board"].topology == "vgg_19"
    history = browser.get("/history/?workload=vgg_19").text
    assert ("VGG-19 on" in history, "LeNet on" in history) == (True, False)

    for route in ("runs", "leaderboard"):
        refused = api.get(f"/api/v1/{route}?workload=vgg19&topology=lenet")
        assert (refused.status_code, refused.json()["errors"][0]["field"]) == (422, "workload")
    assert browser.get("/history/?workload=vgg_19&topology=lenet").status_code == 400
    assert api.get("/api/v1/leaderboard").status_code == 422


def test_options_that_disagree_are_refused_and_not_swept(yard):
    options = {"stack": ["simulated"], "topology": ["lenet"], "workload": ["vgg19"]}
    parts = {name: value.decode() for name, value in parts_of(options, [])}
    refused = script_of(yard.owner).post("/api/v1/quotes", parts)
    assert [error["field"] for error in refused.json()["errors"]] == ["workload"]
