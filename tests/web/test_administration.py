"""The dashboard, metrics, the audit trail, retention, and removing what results refer to."""

import html
import re
from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone
from prometheus_client.parser import text_string_to_metric_families

from accounts.enrolment import create_verified_user
from accounts.models import User
from benchmarks.analysis.telemetry import FIELDS
from benchmarks.models import Device, Lease, Request, Run, Stack, TelemetryBlock, Trial, Usage
from benchmarks.models.streams import store
from benchmarks.upkeep.retention import thin_old_trials
from tests.dispatch.test_lifecycle import log_of
from tests.standin.lab import A100, BLIND, V100
from tests.support.cast import browser_of, script_of
from tests.support.gpus import REPORT
from tests.support.results import measured
from tests.web.test_sent_twice import LOG

pytestmark = pytest.mark.slow


def backdate(request, *, ended_ago_h, took_h, waited_s=0, **more):
    end = timezone.now() - timedelta(hours=ended_ago_h)
    times = {"started_at": end - timedelta(hours=took_h), "finished_at": end}
    Trial.objects.filter(run__request=request).update(**times, used_s=took_h * 3600, **more)
    trials = Trial.objects.filter(run__request=request).values("pk")
    Usage.objects.filter(trial_id__in=trials).update(**times, used_s=took_h * 3600, **more)
    Lease.objects.filter(trial__run__request=request).update(released_at=end)
    request.runs.update(**times)
    Request.objects.filter(pk=request.pk).update(
        created_at=times["started_at"] - timedelta(seconds=waited_s)
    )


def test_dashboard_counts_what_happened_in_its_period(yard, colleague, administrator):
    Device.objects.update(added_at=timezone.now() - timedelta(days=2))
    backdate(
        yard.finished(),
        ended_ago_h=1,
        took_h=6,
        waited_s=10,
        cost=3,
        energy_j=7200,
    )
    backdate(yard.finished(), ended_ago_h=21, took_h=5, cost=2)  # three of its hours are in the day
    backdate(yard.finished(), ended_ago_h=30, took_h=1, cost=100)
    yard.use(script="print('CUDA out of memory'); raise SystemExit(1)")
    backdate(yard.finished(user=colleague, gpu_model="A100"), ended_ago_h=1, took_h=2, waited_s=30)
    yard.lab.change(BLIND, flags="lost")
    yard.inventory.report()
    yard.submit(gpu_model="P1000", queue="fast")

    lab = script_of(administrator).get("/api/v1/dashboard?days=1").json()
    assert lab["devices"] == {"idle": 3, "quarantined": 1}
    assert [
        (q["waiting"], q["started"], q["median_wait_s"], q["p95_wait_s"]) for q in lab["queues"][:2]
    ] == [(1, 0, None, None), (0, 2, 20, 30)]
    assert [round(one["percent"], 1) for one in lab["utilisation"]] == [37.5, 8.3, 0]
    assert [(one["reason"], one["runs"]) for one in lab["failures"]] == [("out_of_memory", 1)]
    assert [(u["user"], u["gpu_hours"], u["cost"], u["energy_wh"]) for u in lab["users"]] == [
        (yard.owner.email, 11, 5, 2),
        (colleague.email, 2, 0, None),
    ]
    page = browser_of(administrator).get("/dashboard/?days=1").text
    assert all(words in page for words in ("37.5%", "2.00 Wh", "is quarantined", "not available"))


def test_audit_trail_says_who_changed_what(yard, administrator):
    browser, request = browser_of(administrator), yard.submit()
    waiting = User.objects.create(email="new@example.com", is_active=False, awaiting_approval=True)
    assert waiting.email in browser.get("/dashboard/").text
    browser.post(f"/dashboard/approve/{waiting.pk}/")
    fields = {"enabled": "on", "price": "2.5", "idle_memory_mib": 512, "idle_utilization_pct": 10}
    browser.post(f"/admin/benchmarks/device/{V100.uuid}/change/", fields)
    script_of(administrator).post(f"/api/v1/devices/{A100.uuid}/steer?action=drain")
    browser.post(f"/requests/{request.pk}/cancel/")
    assert [(one.user, one.get_change_message()) for one in LogEntry.objects.order_by("pk")] == [
        (administrator, words)
        for words in ("Approved.", "Changed Price an hour from 0.0000 to 2.5.", "Drain.", "Cancel.")
    ]
    assert User.objects.get(pk=waiting.pk).is_active
    entry = f"/admin/admin/logentry/{LogEntry.objects.first().pk}"
    assert browser.post(f"{entry}/delete/", {"post": "yes"}).status_code == 403


def test_metrics_need_their_token_and_leave_out_what_a_card_lacks(yard, client, settings):
    yard.finished()
    assert client.get("/metrics", headers={"Authorization": "Bearer "}).status_code == 401
    settings.BENCHYARD_METRICS_TOKEN = "only for this"
    headers = {"Authorization": "Bearer only for this"}
    assert client.get("/api/v1/devices", headers=headers).status_code == 401
    families = text_string_to_metric_families(client.get("/metrics", headers=headers).text)
    samples = {family.name: family.samples for family in families}
    watts = {one.labels["model"]: one.value for one in samples["benchyard_device_power_watts"]}
    assert (watts[V100.name], BLIND.name in watts) == (V100.idle_w, False)
    assert [(one.labels["state"], one.value) for one in samples["benchyard_trials"]] == [
        ("succeeded", 1)
    ]


@pytest.mark.parametrize(
    "kind", ["accounts/user", "benchmarks/device", "benchmarks/host", "benchmarks/stack"]
)
@pytest.mark.parametrize("several", [False, True])
def test_removal_keeps_the_results(yard, administrator, kind, several):
    run = yard.finished().runs.get()
    key = {
        "user": yard.owner.pk,
        "device": V100.uuid,
        "host": yard.host.pk,
        "stack": yard.stack.pk,
    }[kind.partition("/")[2]]
    browser, api = browser_of(administrator), script_of(administrator)
    before = api.get(f"/api/v1/runs/{run.pk}").json()
    url = f"/admin/{kind}/" if several else f"/admin/{kind}/{key}/delete/"
    chosen = {"action": "delete_selected", "_selected_action": key} if several else {}
    assert "esults stay" in (browser.post(url, chosen) if several else browser.get(url)).text
    assert browser.post(url, {**chosen, "post": "yes"}).status_code == 302
    owner = User.objects.get(pk=yard.owner.pk).email  # a removed user's address goes
    assert api.get(f"/api/v1/runs/{run.pk}").json() == {**before, "owner": owner}
    assert browser.get(run.get_absolute_url()).status_code == 200
    listed = (
        api.get("/api/v1/stacks").text
        + api.get("/api/v1/devices").text
        + api.get("/api/v1/requests").text
    )
    gone = {"accounts/user": "owner@example.com", "benchmarks/stack": '"name": "simulated"'}.get(
        kind, V100.uuid
    )
    assert gone not in listed


def test_removed_user_is_locked_out_and_leaves_only_results(yard, administrator):
    api, browser, request = script_of(yard.owner), browser_of(yard.owner), yard.submit()
    Device.objects.update(reserved_for=yard.owner)
    url = f"/admin/accounts/user/{yard.owner.pk}/delete/"
    assert "cancel it first" in browser_of(administrator).post(url, {"post": "yes"}).text
    api.post(f"/api/v1/requests/{request.pk}/cancel")
    browser.post(f"/requests/{request.pk}/keep/")
    browser_of(administrator).post(url, {"post": "yes"})
    assert (api.get("/api/v1/devices").status_code, browser.get("/").status_code) == (401, 302)
    assert (yard.owner.presets.count(), Device.objects.exclude(reserved_for=None).count()) == (0, 0)
    assert "owner@" not in str(list(LogEntry.objects.values()))
    assert create_verified_user("owner@example.com", None).requests.count() == 0


def test_retention_is_off_until_it_is_set_and_then_spares_results_spikes_and_the_young(
    yard, settings
):
    yard.use(script="for n in range(20_000): print('line', n)" + REPORT)
    old, young = (yard.finished().runs.get().trials.get() for _ in range(2))
    backdate(old.run.request, ended_ago_h=24 * 11, took_h=1)
    columns = {name: [1] * 5000 for name in FIELDS} | {"time": list(range(5000))}
    columns["power_w"][3210] = 400
    store([TelemetryBlock.of(old, 0, columns)])
    figures, whole = list(Run.objects.values()), log_of(young)
    thin_old_trials()
    assert log_of(old) == whole

    settings.BENCHYARD_KEEP_LOGS = settings.BENCHYARD_KEEP_TELEMETRY = timedelta(days=10)
    thin_old_trials()
    thinned, kept = log_of(old), TelemetryBlock.read(old)
    assert all(words in thinned for words in ("line 0\n", "Retention removed", "line 19999\n"))
    assert (len(thinned) < 34_000, len(kept["time"]) < 500) == (True, True)
    assert kept["time"][kept["power_w"].index(400)] == 3210
    assert (list(Run.objects.values()), log_of(young)) == (figures, whole)
    assert "Retention has thinned" in browser_of(yard.owner).get(old.run.get_absolute_url()).text


@pytest.mark.parametrize("kind", ["device", "stack"])
def test_removal_fails_the_waiting_runs_that_nothing_else_can_take(yard, administrator, kind):
    Stack.objects.create(**yard.lab.stack(name="other"))
    Device.objects.update(draining=True)
    stranded, spared = yard.submit(), yard.submit(stack="other", gpu_model="any")
    key = V100.uuid if kind == "device" else yard.stack.pk
    browser_of(administrator).post(f"/admin/benchmarks/{kind}/{key}/delete/", {"post": "yes"})
    assert "An administrator has removed" in stranded.runs.get(state="failed").detail
    assert (Request.objects.get(pk=stranded.pk).state, spared.runs.get().state) == (
        "failed",
        "queued",
    )


def test_each_failure_count_links_to_just_those_runs(yard, administrator):
    for reason, name, hours_ago in (
        ("deadline", "Counted", 1),
        ("deadline", "Too old", 30),
        ("out_of_memory", "Before the deadline", 1),
    ):
        backdate(measured(yard, reason, name=name).request, ended_ago_h=hours_ago, took_h=1)
    browser = browser_of(administrator)
    log = SimpleUploadedFile(
        "old.log", LOG.replace(b"total images/sec: 150.00", b"CUDA out of memory")
    )
    browser.post("/import/", {"file": log})
    assert Run.objects.filter(reason="out_of_memory").count() == 2
    page = browser.get("/dashboard/?days=1")
    links = map(
        html.unescape, re.findall(r'href="(/history/\?counted=failed&[^"]+cause=[^"]+)"', page.text)
    )
    listed = [browser.get(link).context["table"].page.paginator.count for link in links]
    assert listed == [one.runs for one in page.context["lab"].failures] == [1, 1]
    assert script_of(administrator).get("/api/v1/runs?reason=deadline").json()["count"] == 2
