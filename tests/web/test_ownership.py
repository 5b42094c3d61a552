"""Owners rename, hide and delete their requests and imports."""

import itertools
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.contrib.admin.models import LogEntry
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from accounts.models import Mail
from benchmarks.agent.execution import claim
from benchmarks.api import requests as routes
from benchmarks.dispatch.endings import cancel_request, end_trial
from benchmarks.editing import request_settings
from benchmarks.models import Chunk, Device, Request, Run, TelemetryBlock, Trial
from benchmarks.models.streams import store
from benchmarks.reports.spreadsheets.metric_columns import MetricColumns
from benchmarks.runner.plan import Outcome
from benchmarks.upkeep import request_deletion
from benchmarks.upkeep.notices import hand_out_notices
from tests.standin.lab import V100
from tests.support.cast import browser_of, script_of
from tests.support.pages import form_at
from tests.support.results import measured
from tests.web.test_sent_twice import LOG


def patch(user, request, **changes):
    url = f"/api/v1/requests/{request.pk}"
    return script_of(user).patch(url, changes, content_type="application/json")


def delete(user, request):
    return script_of(user).delete(f"/api/v1/requests/{request.pk}")


def test_patch_changes_only_what_it_names_and_run_again_keeps_it(yard, colleague):
    request = yard.submit(name="Old")
    assert patch(yard.owner, request, private=True).json()["name"] == "Old"
    assert patch(yard.owner, request, name=" New ").json()["private"] is True
    assert script_of(colleague).get(f"/api/v1/requests/{request.pk}").status_code == 404
    again = script_of(yard.owner).post(f"/api/v1/requests/{request.pk}/again").json()
    assert (again["name"], again["private"]) == ("New", True)


@pytest.mark.parametrize(
    "bad", [{"name": " "}, {"name": "x" * 201}, {"name": "a\0"}, {"nmae": "x"}]
)
def test_bad_patch_changes_nothing(yard, bad):
    answer = patch(yard.owner, yard.submit(name="Old"), private=True, **bad)
    assert (answer.status_code, answer.json()["errors"][0]["field"]) == (422, *bad)
    assert list(Request.objects.values_list("name", "private")) == [("Old", False)]


def test_administrator_may_hide_and_delete_but_not_publish(yard, colleague, administrator):
    request = yard.submit()
    assert [
        patch(colleague, request, name="x").status_code,
        delete(colleague, request).status_code,
    ] == [403, 403]
    assert [patch(administrator, request, private=one).status_code for one in (True, False)] == [
        200,
        403,
    ]
    assert [delete(administrator, request).status_code for _ in range(2)] == [204, 404]
    assert [one.change_message for one in LogEntry.objects.order_by("pk")] == [
        "Make private.",
        "Delete.",
    ]


def test_stale_page_does_not_publish_a_request(yard):
    request = yard.submit()
    form = form_at(browser_of(yard.owner), f"/requests/{request.pk}/settings/", "name")
    patch(yard.owner, request, private=True)
    form.send(name="New")
    assert list(Request.objects.values_list("name", "private")) == [("New", True)]


def test_deleted_import_leaves_nothing_and_can_be_imported_again(transactional_db, owner):
    browser = browser_of(owner)
    for _ in range(2):
        browser.post("/import/", {"file": SimpleUploadedFile("old.log", LOG)})
        url = f"/requests/{Request.objects.get().pk}/delete/"
        assert [browser.post(url).status_code for _ in range(2)] == [302, 302]
        assert not any(model.objects.exists() for model in (Request, Run, Trial, Chunk))


def test_running_request_is_hidden_at_once_and_goes_when_its_trial_has_stopped(yard, administrator):
    claim(trial := yard.assigned(batch_size=[8, 16]))
    store([TelemetryBlock.of(trial, 0, {"time": [0.0]})])
    assert delete(yard.owner, trial.run.request).status_code == 204
    for user in (yard.owner, administrator):
        assert script_of(user).get("/api/v1/runs").json()["count"] == 0
        assert not any(
            "LeNet" in browser_of(user).get(url).text.partition("<table")[2]
            for url in ("/", "/history/")
        )
    request_deletion.purge_deleted()
    assert Trial.objects.get().cancel_asked
    end_trial(trial.pk, Outcome("cancelled"))
    hand_out_notices()
    request_deletion.purge_deleted()
    assert not any(model.objects.exists() for model in (Request, Run, TelemetryBlock, Mail))


@pytest.mark.parametrize("path", ["", "/export.json", "/export.xlsx", "/export.yaml"])
def test_request_that_is_deleted_while_it_is_read_is_not_found(yard, monkeypatch, path):
    request, find = measured(yard, 100).request, routes.visible_request

    def overtaken(*arguments):
        found = find(*arguments)
        request_settings.delete(Request.objects.get(), yard.owner)
        return found

    monkeypatch.setattr(routes, "visible_request", overtaken)
    assert script_of(yard.owner).get(f"/api/v1/requests/{request.pk}{path}").status_code == 404


def test_history_export_beside_a_deletion_is_whole(yard, monkeypatch):
    request, columns_of = measured(yard, 100).request, MetricColumns.of

    def delete_elsewhere():
        request_settings.delete(request, yard.owner)
        connection.close()

    def overtaken(runs):
        found = columns_of(runs)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(delete_elsewhere).result()
        return found

    monkeypatch.setattr(MetricColumns, "of", overtaken)
    lines = script_of(yard.owner).get("/api/v1/runs.csv").getvalue().splitlines()
    assert (len(lines), Run.objects.count()) == (2, 0)


@pytest.mark.slow
def test_deletion_before_any_query_of_a_page_gives_no_server_error(yard):
    kept, doomed = (measured(yard, 100, 101, 100) for _ in range(2))
    browser = browser_of(yard.owner)

    def status_if_deleted_at(url, turn):
        """None if the page makes fewer queries."""
        turns = itertools.count()

        def overtake(execute, *arguments):
            if next(turns) == turn:
                Request.objects.filter(pk=doomed.request_id).delete()
            return execute(*arguments)

        with transaction.atomic():
            with connection.execute_wrapper(overtake):
                status = browser.get(url).status_code
            transaction.set_rollback(True)
        return status if next(turns) > turn else None

    for url, allowed in {
        "/history/": {200},
        "/leaderboard/?topology=lenet": {200},
        f"/runs/{kept.pk}/trend/": {200},
        f"/compare/?runs={kept.pk},{doomed.pk}": {200, 404},
        f"/runs/{doomed.pk}/": {404},
        f"/requests/{doomed.request_id}/": {404},
    }.items():
        statuses = (status_if_deleted_at(url, turn) for turn in itertools.count())
        assert set(itertools.takewhile(bool, statuses)) <= allowed, url


def peak_bytes(action):
    tracemalloc.start()
    try:
        action()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_deleting_more_runs_through_admin_takes_no_more_memory(yard, administrator):
    Device.objects.update(draining=True)
    browser = browser_of(administrator)

    def peak_for(count):
        cancel_request(request := yard.submit(batch_size=[*range(1, count + 1)]), yard.owner)
        url = f"/admin/benchmarks/request/{request.pk}/delete/"
        steps = [lambda: browser.get(url), lambda: browser.post(url, {"post": "yes"})]
        peak = max(map(peak_bytes, steps))
        while Request.objects.exists():
            request_deletion.purge_deleted()
        return peak

    _, few, many = map(peak_for, (1, 300, 1200))  # the first loads the templates
    assert many < 2 * few


def test_removing_a_card_fails_its_waiting_runs_many_at_a_time(yard, administrator):
    Device.objects.update(draining=True)
    request = yard.submit(batch_size=[*range(1, 601)])
    browser = browser_of(administrator)
    with CaptureQueriesContext(connection) as queries:
        browser.post(f"/admin/benchmarks/device/{V100.uuid}/delete/", {"post": "yes"})
    assert (request.counts(), Request.objects.get().state) == ({"failed": 600}, "failed")
    assert len(queries) < 100
