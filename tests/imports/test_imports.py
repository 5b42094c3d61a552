"""What an import is filed under, how it ranks, and how its owner corrects it."""

import gzip
import html
import re
from importlib import import_module

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from benchmarks.models import Device, Host, Run, Trial
from tests.log_readers.test_old_logs import AVERAGES, CREATED, caffe, glog, tf_cnn
from tests.support.cast import browser_of, script_of

UNNAMED = glog("Use GPU with device ID 0", *AVERAGES)  # no card, network, batch or date
OWN_CARD = "NVIDIA A100-SXM4-80GB"


@pytest.fixture
def api(owner):
    return script_of(owner)


def imported(api, *texts, **told):
    files = [SimpleUploadedFile(f"old{n}.log", text.encode()) for n, text in enumerate(texts)]
    answer = api.post("/api/v1/imports", {"file": files, "batch_size": 8, **told})
    assert answer.status_code == 201, answer.text
    return answer.json()["runs"]


def on(model, total, batch=64, day="2019-05-06"):
    log = tf_cnn(total=total, start=CREATED.format(0, model).replace("2019-05-06", day) + "\n")
    return log.replace("64 global", f"{batch} global")


def ranking(api, topology="vgg_16"):
    tables = api.get(f"/api/v1/leaderboard?topology={topology}").json()["tables"]
    return [(row["device_model"], row["throughput"]) for one in tables for row in one["rows"]]


def corrected(api, route, **fields):
    return api.post(f"/api/v1/{route}/correction", fields, "application/json")


def test_loss_that_is_not_a_number_makes_the_result_suspect(api):
    bad, good = imported(api, tf_cnn().replace("7.125", "nan"), tf_cnn())
    assert (bad["verdict"], good["verdict"]) == ("suspect", "unchecked")
    assert [doubt["reason"] for doubt in bad["doubts"]] == ["not_finite"]


@pytest.mark.parametrize(
    ("told", "model"), [("A100", "A100"), ("a100 sxm4 80gb", OWN_CARD), (OWN_CARD, OWN_CARD)]
)
def test_only_a_cards_whole_name_makes_it_the_labs_own_model(api, told, model):
    host = Host.objects.create(name="h", memory_bytes=1)
    Device.objects.create(id="GPU-1", host=host, kind="gpu", index=0, model=OWN_CARD)
    assert imported(api, UNNAMED, gpu_model=told)[0]["device_model"] == model


ONE_LAYER = 'layer {\nname: "c"\ntype: "Convolution"\nconvolution_param {\nnum_output: 7\n}\n}'


@pytest.mark.parametrize(
    ("log", "topology"),
    [
        (UNNAMED, "vgg_19"),
        (tf_cnn(), "vgg_16"),
        (tf_cnn(model="inception3"), "imported-inception3"),
        (caffe(model=f'name: "mine"\n{ONE_LAYER}'), "imported-mine"),
    ],
    ids=["silent", "named", "not built in", "other layers"],
)
def test_topology_fills_in_but_relabels_no_other_network(api, log, topology):
    [run] = imported(api, log, topology="vgg_19")
    noted = any("another network" in note for note in run["notes"])
    assert (run["topology"], noted) == (topology, topology != "vgg_19")


def test_latest_result_is_the_latest_by_its_date(api):
    imported(api, on("Tesla P4", "240.00", day="2021-01-01"))
    imported(api, on("Tesla P4", "260.00", day="2018-01-01"))
    assert ranking(api) == [("Tesla P4", 240)]


@pytest.mark.parametrize("models", [("", "Tesla K20"), ("Tesla K20", ""), ("K20", "Tesla K20")])
def test_log_that_is_imported_twice_ranks_once_under_its_card(api, models):
    for model in models:
        imported(api, UNNAMED, topology="lenet", gpu_model=model)
    assert ranking(api, "lenet") == [("Tesla K20", 200)]


def test_compare_these_keeps_a_winner_whose_best_batch_is_another(api, owner):
    runs = imported(api, on("T4", "255.00", batch=128), on("P4", "250.00"), on("K80", "245.00"))
    browser = browser_of(owner)
    link = re.search(r'href="([^"]*)">\s*Compare these', browser.get("/leaderboard/").text)[1]
    [group] = browser.get(html.unescape(link)).context["compared"].groups
    assert [one.id for one in (group.reference, *group.runs)] == [r["id"] for r in runs]


def test_correction_moves_the_run_in_the_rankings(api):
    newer = UNNAMED.replace("pass: 30 ms", "pass: 70 ms")
    imported(api, newer, topology="lenet", gpu_model="Tesla K20", date="2015-06-01")
    [run] = imported(api, UNNAMED)
    route = f"runs/{run['id']}"
    now = corrected(api, route, topology="LeNet", gpu_model="Tesla K20").json()
    assert (now["topology"], now["fingerprint"]["device_model"]) == ("lenet", "Tesla K20")
    assert ranking(api, "lenet") == [("Tesla K20", 200)]
    now = corrected(api, route, date="2014-02-03").json()
    assert (now["finished_at"][:10], now["notes"]) == ("2014-02-03", [])
    assert ranking(api, "lenet") == [("Tesla K20", 100)]
    [series] = api.get(f"/api/v1/{route}/trend").json()["series"]
    assert [one["finished_at"][:4] for one in series["runs"]] == ["2014", "2015"]
    assert corrected(api, route, topology="logged").json()["topology"] == run["topology"]


def test_correction_that_departs_from_the_log_says_so_and_keeps_its_count_of_gpus(api):
    [run] = imported(api, tf_cnn(devices="['/gpu:0', '/gpu:1']"))
    now = corrected(api, f"runs/{run['id']}", gpu_model="Tesla P40b", date="2020-01-01").json()
    assert now["device_model"] == "2 × Tesla P40b"
    assert ("Tesla P4 " in now["notes"][-1], "2019-05-06" in now["notes"][-1]) == (True, True)


@pytest.mark.parametrize(
    ("fields", "field"),
    [({"topology": "vgg_19"}, "topology"), ({"gpu_model": "cpu"}, "gpu_model"), ({}, "date")],
)
def test_correction_that_one_log_contradicts_changes_no_run(api, fields, field):
    imported(api, "\n".join(AVERAGES), tf_cnn())
    before = list(Run.objects.values())
    answer = corrected(api, f"requests/{before[0]['request_id']}", **fields)
    assert [error["field"] for error in answer.json()["errors"]] == [field]
    assert list(Run.objects.values()) == before


def test_upgrade_gives_stored_imports_their_digest_and_their_doubt(api):
    imported(api, tf_cnn().replace("7.125", "nan"), tf_cnn())
    stored = Trial.objects.values("log_digest", "doubts", "run__doubts", "run__verdict")
    expected = list(stored.all())
    Trial.objects.update(log_digest="", doubts=[])
    Run.objects.update(verdict="unchecked", doubts=[])
    first = Trial.objects.first().pk
    Trial.objects.filter(pk=first).update(notes=["The loss is not a number. The throughput is…"])
    untyped = MigrationLoader(connection).project_state().apps
    import_module("benchmarks.migrations.0008_fill_imported_logs").fill(untyped, None)
    assert list(stored.all()) == expected


def test_page_corrects_a_whole_import_for_its_owner_only(api, owner, colleague):
    imported(api, UNNAMED, tf_cnn())
    page = f"/requests/{Run.objects.first().request_id}/correct/"
    assert browser_of(colleague).post(page, {"date": "2016-01-01"}).status_code == 403
    assert browser_of(owner).post(page, {"date": "7 Feb 2017"}).status_code == 302
    assert {f"{run.finished_at:%F}" for run in Run.objects.all()} == {"2017-02-07"}


def test_import_may_have_a_file_for_each_of_its_runs(api):
    assert len(imported(api, *(tf_cnn(total=f"{n}.00") for n in range(200, 301)))) == 101


def test_small_files_that_unpack_to_too_much_are_refused_before_any_is_read(api):
    packed = gzip.compress(b"x\n" * 290_000)
    files = [SimpleUploadedFile("old.log.gz", packed) for _ in range(4)]
    [error] = api.post("/api/v1/imports", {"file": files}).json()["errors"]
    assert "1,000,000 lines" in error["message"]
