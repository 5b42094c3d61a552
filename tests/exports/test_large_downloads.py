"""Downloads that are made in the background."""

import io
import re
from datetime import timedelta

import httpx
import openpyxl
import pytest

from benchmarks.analysis import telemetry
from benchmarks.editing import request_settings
from benchmarks.exports import delivery
from benchmarks.exports.exporter import Exporter, remove_expired_exports
from benchmarks.models import Export, Team, TelemetryBlock, clock
from tests.exports.cast import make_next, queued_export
from tests.support.cast import browser_of, script_of
from tests.support.results import measured


def fetches(user, export):
    """Whether the page offers the file, and whether the page and the API hand it out."""
    browser, page = browser_of(user), f"/downloads/{export.pk}/"
    answers = browser.get(f"{page}file/"), script_of(user).get(f"/api/v1{page}file")
    handed = {bool(one.status_code == 200 and one.getvalue()) for one in answers}
    return handed | {f"{page}file/" in browser.get(page).text}


def test_large_download_shows_its_progress_and_then_offers_the_same_file(yard, monkeypatch):
    request, browser = yard.submit(batch_size=[1, 2, 3]), browser_of(yard.owner)
    address = f"/requests/{request.pk}/export.csv"
    at_once = browser.get(address).getvalue()
    monkeypatch.setitem(delivery.MOST_RUNS_AT_ONCE, "csv", 2)

    page = browser.get(address)["Location"]
    assert browser.get(address)["Location"] == page  # a second click orders nothing more
    assert "<progress" in browser.get(page).text
    assert browser.get(f"{page}file/").status_code == 404
    make_next()
    assert browser.get(page, headers={"HX-Request": "true"})["HX-Refresh"] == "true"
    link = re.search(r'href="(/downloads/\d+/file/)"', browser.get(page).text)[1]
    assert browser.get(link).getvalue() == at_once


def test_workbook_with_many_readings_is_made_in_the_background(yard, monkeypatch):
    run, browser = measured(yard, 100), browser_of(yard.owner)
    trial = run.trials.first()
    monkeypatch.setattr(delivery, "MOST_READINGS_AT_ONCE", 3)

    def come_at_once_with(series, names):
        TelemetryBlock.of(trial, 0, {name: [1, 2, 3] for name in names}, series).save()
        addresses = (f"/requests/{run.request_id}/export.{one}" for one in ("xlsx", "csv"))
        return [bool(browser.get(address).getvalue()) for address in addresses]

    assert come_at_once_with(telemetry.READINGS, telemetry.FIELDS) == [True, True]
    assert come_at_once_with(telemetry.STEPS, ["time", "step_s"]) == [True, True]
    assert come_at_once_with(telemetry.readings_of(1), telemetry.FIELDS) == [False, True]
    assert Export.objects.get().file_name.endswith(".xlsx")


def test_file_is_withdrawn_from_whoever_may_no_longer_see_its_runs(yard, colleague, administrator):
    team = Team.objects.create(name="Vision")
    team.members.add(yard.owner, colleague)
    request = measured(yard, 100, team="Vision").request
    queued_export(colleague, request)
    export = make_next()
    assert fetches(colleague, export) == {True}
    assert fetches(yard.owner, export) == fetches(administrator, export) == {False}

    request_settings.change(request, yard.owner, private=True)
    assert fetches(colleague, export) == {True}
    team.members.remove(colleague)
    assert fetches(colleague, export) == {False}
    team.members.add(colleague)
    request_settings.delete(request, yard.owner)
    assert fetches(colleague, export) == {False}


def test_file_expires(yard):
    request = yard.submit()
    old, new = (queued_export(yard.owner, request) and make_next() for _ in range(2))
    Export.objects.filter(pk=old.pk).update(expires_at=clock.now())
    assert (fetches(yard.owner, old), fetches(yard.owner, new)) == ({False}, {True})
    remove_expired_exports()
    assert (old.path.exists(), new.path.exists(), Export.objects.get()) == (False, True, new)


def test_export_of_a_stopped_portal_is_made_again(yard):
    export = queued_export(yard.owner, yard.submit())
    assert (Export.claim(), Export.claim()) == (export, None)
    Export.objects.update(heard_at=clock.now() - timedelta(minutes=1))
    assert fetches(yard.owner, make_next()) == {True}


def test_export_whose_process_left_no_file_fails(yard):
    export = queued_export(yard.owner, yard.submit())
    Exporter().finish(Export.claim())
    answer = script_of(yard.owner).get(f"/api/v1/downloads/{export.pk}").json()
    assert (answer["state"], bool(answer["detail"])) == ("failed", True)


def test_user_has_few_exports_in_the_making(yard, monkeypatch):
    request, browser = yard.submit(batch_size=[1, 2]), browser_of(yard.owner)
    monkeypatch.setitem(delivery.MOST_RUNS_AT_ONCE, "csv", 1)
    addresses = (f"/history/export.csv?q={request.name[:length]}" for length in range(6))
    assert [browser.get(one).status_code for one in addresses] == [302] * 5 + [400]


@pytest.mark.slow
@pytest.mark.full
def test_programs_get_a_large_workbook_in_the_end_even_over_a_restart(portal, lab, tmp_path):
    portal.environment.update(lab.environment)
    portal.add_user().add_stacks(lab.stack(0.01)).start()
    portal.wait(lambda: len(portal.get("devices").json()) > 1)
    portal.run_code("Device.objects.update(draining=True)")
    request = portal.submit(stack="simulated", batch_size=list(range(1, 1000)))
    portal.submit(stack="simulated", batch_size=[1, 2])

    book = openpyxl.load_workbook(io.BytesIO(portal.get("runs.xlsx").content))
    assert book["Results"].max_row == 1 + 1001
    address = {"BENCHYARD_URL": portal.url, "BENCHYARD_TOKEN": portal.token}
    file, ids = tmp_path / "both.html", (str(request["id"]), str(request["id"] + 1))
    done = portal.command("compare", *ids, "-o", str(file), environment=address)
    assert ("Making" in done.stderr, "<html" in file.read_text()) == (True, True), done.stderr

    headers = {"Authorization": f"Bearer {portal.token}", "Prefer": "respond-async"}
    later = httpx.get(f"{portal.url}/api/v1/runs.xlsx", headers=headers, trust_env=False)
    path = f"downloads/{later.json()['id']}"
    portal.wait(lambda: portal.get(path).json()["state"] == "running")
    portal.interrupt()
    portal.start().wait(lambda: portal.get(path).json()["state"] == "succeeded", 120)
    book = openpyxl.load_workbook(io.BytesIO(portal.get(f"{path}/file").content))
    assert (later.status_code, book["Results"].max_row) == (202, 1 + 1001)
