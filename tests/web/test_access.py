"""Who may see and do what. `test_every_route.py` has the guards of the routes themselves."""

from datetime import timedelta

import pytest
from django.apps import apps
from django.contrib import admin
from django.db.models import F
from django.urls import reverse

from accounts import outbox
from accounts.models import Notice, NoticeKind, SetupLink
from benchmarks.gating.bisections import start_bisection
from benchmarks.gating.gates import start_gate
from benchmarks.models import (
    Acceptance,
    Lab,
    Pool,
    Preset,
    Project,
    ReportLink,
    Request,
    Run,
    Simulation,
    Stack,
    Team,
    Usage,
    Webhook,
    WeeklyAcceptance,
)
from benchmarks.models.workloads import WorkloadMetric, WorkloadParameter
from benchmarks.upkeep.searched_titles import store_titles
from benchmarks.upkeep.usage_sums import sum_past_spans
from tests.exports.cast import queued_export
from tests.gating.cast import asked
from tests.standin.lab import V100
from tests.support.cast import browser_of, script_of
from tests.support.projects import submit_commit
from tests.webhooks.cast import unsent_test


@pytest.mark.parametrize("copied", ["copy", "request"])
def test_private_work_cannot_be_copied_by_a_colleague(yard, colleague, copied):
    request = yard.submit(private=True)
    url = f"/requests/new/?{copied}={request.pk if copied == 'request' else request.runs.get().pk}"
    assert [browser_of(user).get(url).status_code for user in (colleague, yard.owner)] == [404, 200]


def test_lists_show_a_colleagues_work_unless_it_is_private(yard, colleague):
    yard.assigned(topology="vgg_19", name="Secret", private=True)
    yard.assigned(name="Shared", gpu_model="A100")
    browser = browser_of(colleague)
    home, history = browser.get("/").text, browser.get("/history/").text
    assert ("A private run" in home, "VGG" in home) == (True, False)
    assert ("Shared" in history, "Secret" in history) == (True, False)


@pytest.mark.parametrize("route", ["/requests/{request}/cancel/", "/runs/{run}/cancel/"])
def test_only_the_owner_and_administrators_cancel(yard, colleague, administrator, route):
    for user in (colleague, yard.owner, administrator):
        run = yard.submit().runs.get()
        browser_of(user).post(route.format(request=run.request_id, run=run.pk))
        assert Run.objects.get(pk=run.pk).is_open == (user == colleague)


def test_unknown_name_is_refused_with_the_setting_that_allows_it(db, client, caplog):
    page = client.get("/healthz", headers={"Host": "other.example"})
    assert (page.status_code, "BENCHYARD_ALLOWED_HOSTS" in page.text) == (400, True)
    assert ("BENCHYARD_ALLOWED_HOSTS" in caplog.text, "Traceback" in caplog.text) == (True, False)


@pytest.mark.slow
def test_admin_shows_every_model_to_administrators_only(yard, administrator, project, repo):
    yard.finished(topology=yard.register().name)
    script_of(yard.owner)
    Notice.post(NoticeKind.USER_APPROVED, yard.owner.pk)
    outbox.enqueue("a@example.com", "Reset", "a secret link")
    SetupLink.objects.create(digest="0")
    Preset.objects.create(owner=yard.owner, name="Nightly", fields={})
    Pool.objects.create(name="hpc", partition="gpu", node_memory_bytes=2**36)
    Simulation.objects.create(owner=yard.owner, title="Plan", options={}).keep("jobs", "")
    terms = {"owner": administrator, "host": yard.host}
    accepted = Acceptance.objects.create(**terms, cards=[], state="succeeded")
    accepted.verdicts.create(device_id=V100.uuid, verdict="pass", findings=[], figures=[])
    WeeklyAcceptance.objects.create(**terms, due_at=accepted.created_at)
    Stack.objects.create(**yard.lab.serving_stack())
    yard.assigned(topology="llm_serving", stack="simulated-server", batch_size=None)
    Team.objects.create(name="Vision").members.add(yard.owner)
    submit_commit(yard)
    repo.commit()
    start_gate(asked(yard), repo.first, "main")
    start_bisection(asked(yard), repo.first, "main")
    yard.install()
    Project.objects.update(credential="a secret link")
    ReportLink.objects.create(owner=yard.owner, sources=[], expires_at=accepted.created_at)
    unsent_test(administrator)
    Webhook.objects.update(url="a secret link", signing_secret="a secret link")
    Lab.stamp()
    queued_export(yard.owner, Request.objects.first())
    for model, column in ((Usage, "finished_at"), (Run, "started_at")):
        model.objects.update(**{column: F(column) - timedelta(days=2)})
    sum_past_spans(60)
    store_titles()
    models = [
        *apps.get_app_config("accounts").get_models(),
        *apps.get_app_config("benchmarks").get_models(),
    ]
    for part in (WorkloadParameter, WorkloadMetric):  # edited on their workload's page
        models.remove(part)
    for model in models:
        assert admin.site.is_registered(model)
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        for url in (
            reverse(f"{name}_changelist"),
            reverse(f"{name}_change", args=[model.objects.first().pk]),
        ):
            page = browser_of(administrator).get(url)
            assert (page.status_code, "a secret link" in page.text) == (200, False), url
            assert browser_of(yard.owner).get(url).status_code == 302


def test_admin_deletes_a_request_only_once_it_has_ended(yard, administrator):
    ended, running = yard.finished(), yard.assigned().run.request
    for request in (ended, running):
        browser_of(administrator).post(
            f"/admin/benchmarks/request/{request.pk}/delete/", {"post": "yes"}
        )
    assert [run.request for run in Run.objects.all()] == [running]


def test_admin_adds_a_user_who_can_sign_in(administrator, client):
    fields = {
        "email": "New@example.com",
        "password1": "long enough 1",
        "password2": "long enough 1",
    }
    browser_of(administrator).post(
        "/admin/accounts/user/add/", {**fields, "usable_password": "true"}
    )
    client.post("/accounts/login/", {"login": "new@example.com", "password": "long enough 1"})
    assert client.get("/").status_code == 200


def test_retry_by_an_administrator_is_still_the_owners(yard, administrator):
    yard.use(script="raise SystemExit(1)")
    request = yard.finished()
    browser_of(administrator).post(f"/requests/{request.pk}/retry/")
    assert request.runs.get().retried_in.owner == yard.owner
