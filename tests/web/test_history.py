"""Finding runs in History, and what it exports."""

import codecs
import csv
import io
import json
import re
from datetime import UTC, datetime

import openpyxl
import pytest

from accounts.models import User
from benchmarks.editing import request_settings
from benchmarks.lookup import search
from benchmarks.models import Request, Run, SearchedTitle, Stack, Team
from benchmarks.upkeep.request_deletion import purge_deleted
from benchmarks.upkeep.searched_titles import store_titles
from benchmarks.web import run_table
from tests.support.cast import browser_of, script_of
from tests.support.results import measured


@pytest.fixture
def found(yard):
    browser = browser_of(yard.owner)
    return lambda **query: {run.pk for run in browser.get("/history/", query).context["table"].runs}


@pytest.mark.parametrize("stored", [False, True])
def test_run_is_found_by_the_title_that_it_shows(yard, found, stored):
    Stack.objects.create(**yard.lab.stack(name="old", framework="caffe"))
    caffe = {
        run.batch_size: run.pk
        for run in yard.submit(stack="old", batch_size=[6, 64, 640]).runs.all()
    }
    options = ({}, {"weight_update": True}, {"precision": "fp16"}, {"threads": 4}, {"threads": 40})
    others = [yard.submit(name="Like Caffe", batch_size=64, **one).runs.get().pk for one in options]
    largest = yard.submit(batch_size="max", topology="vgg_19").runs.get().pk
    if stored:
        store_titles(60)
        assert not Run.objects.filter(searched_title=None).exists()

    assert found(q="LeNet on Caffe, batch 64") == found(q="lenet  on caffe batch 64") == {caffe[64]}
    assert found(q="batch 6") == {caffe[6]}
    assert found(q="LeNet on TensorFlow, batch 64") == set(others)
    for run in Run.objects.filter(pk__in=[*others[1:], largest]):
        assert found(q=str(run)) == {run.pk}, str(run)
    assert found(q="LeNet, like, threads 4") == {others[3]}
    assert found(q="LeNet, threads 5") == set()
    listed = script_of(yard.owner).get("/api/v1/runs", {"q": "LeNet on Caffe, batch 64"}).json()
    assert [run["id"] for run in listed["items"]] == [caffe[64]]


def test_request_whose_name_reads_like_a_title_is_found_by_it(yard, found):
    run = yard.submit(name="Slow on Caffe (batch 9), batch 128", batch_size=8).runs.get()
    assert found(q="on caffe (batch 9), batch 128") == {run.pk}
    assert found(q="batch 12") == set()


def test_every_word_of_a_long_search_counts(yard, found):
    run = yard.submit(name="a b c d e f g h").runs.get()
    assert (found(q="a b c d e f g h"), found(q="a b c d e f g h zz")) == ({run.pk}, set())


def test_runs_are_filtered_by_batch_team_and_the_readers_own_days(yard, found):
    team = Team.objects.create(name="Vision")
    team.members.add(yard.owner)
    early, late = yard.submit(batch_size=16, team="Vision"), yard.submit(batch_size=160)
    for request, hour in ((early, 14), (late, 15)):  # Tokyo's midnight is at 15:00
        Request.objects.filter(pk=request.pk).update(
            created_at=datetime(2024, 5, 1, hour, tzinfo=UTC)
        )
    User.objects.update(time_zone="Asia/Tokyo")
    first, second = ({request.runs.get().pk} for request in (early, late))
    assert found(batch=16) == found(team=team.pk) == found(submitted_to="2024-05-01") == first
    assert found(submitted_from="2024-05-02", submitted_to="2024-05-02") == second
    for wrong in ({"batch": "9" * 30}, {"submitted_to": "9999-12-31"}, {"submitted_from": "soon"}):
        browser = browser_of(yard.owner)
        assert list(browser.get("/history/", wrong).context["form"].errors) == list(wrong)
        assert browser.get("/history/export.csv", wrong).status_code == 400


def test_filtering_keeps_the_sort_and_the_dashboards_choice(administrator):
    kept = {"sort": "-run", "counted": "failed", "since": "2024-01-01", "until": "2024-02-01"}
    page = browser_of(administrator).get("/history/", {**kept, "page": 2}).text
    form = re.search(r'<form class="filters".*?</form>', page, re.S)[0]
    assert dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)) == kept


def test_exports_name_the_owner_and_team_and_excel_reads_their_accents(yard):
    Team.objects.create(name="Équipe").members.add(yard.owner)
    measured(yard, 100, name="Größe", team="Équipe")
    browser = browser_of(yard.owner)
    content = browser.get("/history/export.csv").getvalue()
    assert content.startswith(codecs.BOM_UTF8)
    [row] = csv.DictReader(io.StringIO(content.decode("utf-8-sig")))
    assert (row["Request"], row["Owner"], row["Team"]) == ("Größe", yard.owner.email, "Équipe")
    [run] = json.loads(browser.get("/history/export.json").getvalue())
    assert run["owner"] == yard.owner.email


def test_empty_export_has_the_headers_of_a_full_one(yard):
    runs = [measured(yard, 100, 101).pk, measured(yard, 90, 91, gpu_model="A100").pk]
    browser = browser_of(yard.owner)

    def lines(address):
        return browser.get(address).getvalue().decode("utf-8-sig").splitlines()

    header = lines("/history/export.csv")[0]
    assert lines("/history/export.csv?q=nothing") == [header]
    workbook = browser.get("/history/export.xlsx?q=nothing").getvalue()
    [cells] = openpyxl.load_workbook(io.BytesIO(workbook))["Results"].values
    assert list(cells) == next(csv.reader([header]))
    compared = lines(f"/compare/export.csv?runs={runs[0]},{runs[1]}")
    assert (len(compared) > 1, lines(f"/compare/export.csv?runs={runs[0]}")) == (True, compared[:1])


@pytest.mark.parametrize("limit", ["_MOST_LISTED", "_MOST_WORDINGS"])
def test_search_finds_the_same_runs_when_its_words_match_very_much(yard, found, monkeypatch, limit):
    runs = [yard.submit(name="Nightly", topology=one).runs.get().pk for one in ("vgg_19", "lenet")]
    other = yard.submit(name="Other", topology="vgg_16").runs.get().pk
    monkeypatch.setattr(search, limit, 1)
    assert (found(q="nightly"), found(q="vgg")) == (set(runs), {runs[0], other})
    assert found(q="night vgg") == {runs[0]}


def test_stored_title_goes_with_its_last_run(yard):
    kept, gone = yard.submit(), yard.submit(threads=[2, 4])
    store_titles(60)
    assert SearchedTitle.objects.count() == 3
    request_settings.delete(gone, yard.owner)
    purge_deleted()
    assert SearchedTitle.objects.get() == kept.runs.get().searched_title


@pytest.mark.parametrize("sort", ["", "run", "-training"])
def test_pages_and_the_export_list_every_run_once_in_one_order(yard, monkeypatch, sort):
    monkeypatch.setattr(run_table, "PAGE_ROWS", 2)
    monkeypatch.setattr(run_table, "_COUNTED_AHEAD", 4)
    monkeypatch.setattr(run_table, "_MOST_SORTED", 3)
    slow, fast, middle = (measured(yard, rate, batch_size=rate).pk for rate in (10, 30, 20))
    waiting = [run.pk for run in yard.submit(batch_size=[40, 50, 60, 70]).runs.all()]
    wanted = {
        "": [*waiting[::-1], middle, fast, slow],
        "run": [slow, middle, fast, *waiting],
        "-training": [fast, middle, slow, *waiting[::-1]],
    }[sort]
    browser = browser_of(yard.owner)
    pages = [browser.get("/history/", {"sort": sort, "page": number}) for number in (1, 2, 3, 99)]
    assert [run.pk for page in pages for run in page.context["table"].runs] == wanted
    counts = [re.search(r"(More than )?\d+\s+runs", page.text)[0].split()[:-1] for page in pages]
    assert counts == [["More", "than", "4"], ["More", "than", "6"], ["7"], ["7"]]
    exported = json.loads(browser.get("/history/export.json", {"sort": sort}).getvalue())
    assert [run["id"] for run in exported] == wanted
