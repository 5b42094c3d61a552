"""Queues, deadlines, budgets and limits that learn, on the real database and runner."""

from datetime import timedelta
from decimal import Decimal

import pytest
from django.utils import timezone

from benchmarks.dispatch.endings import cancel_request, end_trial
from benchmarks.dispatch.passes import dispatch
from benchmarks.models import Device, Queue, Request, Run, Trial, WorkHistory
from benchmarks.runner.plan import Outcome
from benchmarks.spec.problems import InvalidRequest
from tests.dispatch.test_lifecycle import at_once
from tests.standin.lab import A100, V100
from tests.support.cast import browser_of, script_of
from tests.support.gpus import REPORT
from tests.support.workers import execute_trial

SLEEP = "import time; time.sleep(600)"
A_SECOND = 3600  # a price at which money and seconds are the same number


def soon(seconds):
    return (timezone.now() + timedelta(seconds=seconds)).isoformat()


def remember(seconds):
    WorkHistory.objects.update(trials=[[seconds, 2**20, None]])


def quote(yard, **fields):
    usual = {"stack": "simulated", "topology": "lenet", "batch_size": 8, "gpu_model": "V100"}
    usual["repeats"] = 1
    return script_of(yard.owner).post("/api/v1/quotes", usual | fields, "application/json").json()


def test_three_queues_are_shipped(yard):
    listed = script_of(yard.owner).get("/api/v1/queues").json()
    assert [(queue["name"], queue["max_wall_s"], queue["policy"]) for queue in listed] == [
        ("fast", 3600, "round_robin"),
        ("default", 7 * 86400, "fair"),
        ("batch", None, "first_come"),
    ]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"queue": "fsat"}, 'queue: Unknown queue "fsat". Did you mean "fast"?'),
        (
            {"queue": "fast", "wall_time": "2h"},
            "wall_time: The fast queue allows 1 h at most. Ask for less, "
            "or choose the queue default or batch.",
        ),
        ({"deadline": "2020-01-01 10:00"}, "deadline: That was"),
        ({"deadline": 500}, "and a run needs 10 min (judging by like runs). Move the deadline."),
        ({"deadline": 700, "wall_time": "1h"}, "needs 1 h (its wall time)"),
        ({"budget": -1}, "budget: It cannot be negative"),
        ({"budget": 0, "batch_size": 3}, "costs 6.00 USD an hour. Raise the budget."),
        ({"budget": 0.99}, "which is 1.00 USD for a run of 10 min"),
        ({"gpu_model": "H100"}, "Choose from: NVIDIA A100"),
        (
            {"queue": "batch"},
            "queue: The batch queue has no device that can run this; it has: NVIDIA A100",
        ),
        ({"batch_size": [1, 2, 3]}, "You may have 2 runs waiting, and this has 3"),
    ],
)
def test_promise_that_cannot_be_kept_is_refused_with_its_remedy(yard, fields, words):
    yard.finished()
    remember(600)
    Device.objects.update(price=6)
    Queue.objects.get(name="batch").devices.add(A100.uuid)
    yard.owner.max_waiting_runs = 2
    if isinstance(fields.get("deadline"), int):
        fields = {**fields, "deadline": soon(fields["deadline"])}
    with pytest.raises(InvalidRequest) as caught:
        yard.submit(**fields)
    assert (words in str(caught.value), Request.objects.count()) == (True, 1), caught.value


def test_without_history_or_wall_time_and_with_its_host_offline_it_is_accepted(yard):
    Device.objects.update(price=6)
    yard.inventory.sign_off()
    run = yard.submit(deadline=soon(30), budget=0.01).runs.get()
    assert run.waiting_for == "Waiting for its device to come back online."


def test_budget_is_judged_on_the_cards_that_meet_the_deadline(yard):
    yard.finished(gpu_model="all")
    remember(600)
    WorkHistory.objects.filter(model=A100.name).update(trials=[[60, None, None]])
    Device.objects.filter(pk=A100.uuid).update(price=120)
    with pytest.raises(
        InvalidRequest, match=r"cheapest device that meets the deadline, the NVIDIA"
    ):
        yard.submit(gpu_model="any", deadline=soon(300), budget=1)


def test_ample_budget_outlasts_the_wall_time_at_any_price(yard):
    Device.objects.update(price="0.003")
    assert yard.assigned(wall_time="2s", budget=1000).paid_s > 2


@pytest.mark.slow
def test_heartbeats_and_passes_do_not_deadlock(yard):
    yard.finished()

    def start_and_cancel():
        for _ in range(15):
            cancel_request(yard.submit(gpu_model=["A100", "V100"]), yard.owner)

    at_once(start_and_cancel, lambda: [yard.inventory.report() for _ in range(150)])
    assert Trial.objects.filter(state="cancelled").count() == 30


def test_queue_that_loses_its_last_device_is_not_open_to_all(yard, administrator):
    Queue.objects.get(name="batch").devices.add(A100.uuid)
    url = f"/admin/benchmarks/device/{A100.uuid}/delete/"
    assert browser_of(administrator).post(url, {"post": "yes"}).status_code == 302
    with pytest.raises(InvalidRequest, match="has no device"):
        yard.submit(queue="batch")


def test_racing_submissions_cannot_pass_the_waiting_cap(yard):
    yard.owner.max_waiting_runs = 2

    def submit():
        try:
            yard.submit()
        except InvalidRequest as error:
            refusals.append(error)

    refusals = []
    at_once(*[submit] * 5)
    assert (Run.objects.count(), len(refusals)) == (2, 3)


def test_waiting_run_fails_at_its_deadline_without_a_trial(yard):
    yard.assigned()
    request = yard.submit(deadline=soon(100), wall_time="60s")
    Request.objects.filter(pk=request.pk).update(deadline=soon(59))
    dispatch()
    request.refresh_from_db()
    run = request.runs.get()
    assert run.detail.endswith("Until then: Waiting for a GPU to come free.")
    assert (run.reason, run.trials.count(), run.request.state) == ("deadline", 0, "failed")


@pytest.mark.slow
def test_running_trial_is_stopped_at_its_deadline(yard):
    yard.finished()
    yard.use(script=SLEEP)
    run = yard.finished(deadline=soon(3), batch_size=1).runs.get()
    assert [trial.reason for trial in run.trials.all()] == ["deadline"]


def test_parallel_runs_share_a_budget_and_are_stopped_at_its_end(yard):
    Device.objects.update(price=A_SECOND)
    yard.use(script=SLEEP)
    request = yard.submit(gpu_model="each", batch_size=[1, 2], budget=4.5)
    yard.install()
    trials = list(Trial.objects.all())
    assert [trial.reserved for trial in trials] == [Decimal("1.5")] * 3
    at_once(*[lambda pk=trial.pk: execute_trial(pk) for trial in trials])
    request.refresh_from_db()
    assert (request.state, request.cost) == ("failed", Decimal("4.5"))
    assert [run.reason for run in request.runs.all()] == ["budget"] * 6
    assert all(trial.used_s >= 1.5 for trial in Trial.objects.all())


@pytest.mark.slow
def test_money_that_one_run_leaves_lets_another_go_on(yard):
    Device.objects.update(price=A_SECOND)
    yard.use(
        script="import os, time; time.sleep(6 * ('2222' in os.environ['CUDA_VISIBLE_DEVICES']))"
        + REPORT
    )
    request = yard.submit(gpu_model=["V100", "A100"], budget=10)
    yard.install()
    assert [trial.reserved for trial in Trial.objects.all()] == [5, 5]
    at_once(*[lambda pk=trial.pk: execute_trial(pk) for trial in Trial.objects.all()])
    request.refresh_from_db()
    assert (request.state, 6 < request.cost <= 10) == ("succeeded", True)


def test_cost_is_at_the_price_when_the_trial_was_given_its_device(yard):
    Device.objects.update(price=7200)
    trial = yard.assigned()
    Device.objects.update(price=1)
    execute_trial(trial.pk)
    run = script_of(yard.owner).get(f"/api/v1/runs/{trial.run_id}").json()
    assert (
        run["cost"]
        == run["trials"][0]["cost"]
        == pytest.approx(2 * run["trials"][0]["used_s"], abs=1e-5)
    )


def test_fair_queue_serves_a_colleague_before_the_rest_of_a_sweep(yard, colleague):
    yard.submit(batch_size=[1, 2, 3])
    yard.install()
    yard.submit(colleague)
    yard.work()
    owners = [trial.run.request.owner for trial in Trial.objects.order_by("pk")]
    assert owners == [yard.owner, colleague, yard.owner, yard.owner]


def test_use_of_long_ago_counts_for_little(owner):
    owner.device_seconds = 800
    assert owner.recent_device_seconds(owner.counted_at + timedelta(hours=3)) == 100


def test_policy_and_limits_are_edited_in_the_admin_and_count_at_once(yard, administrator):
    blocker = yard.assigned()
    early, due = yard.submit(), yard.submit(deadline=soon(10**6))
    fields = {
        "policy": "first_come",
        "default_wall_time": "90s",
        "share_pct": 100,
        "accepting": "on",
    }
    url = f"/admin/benchmarks/queue/{early.queue_id}/change/"
    browser = browser_of(administrator)
    assert "above the queue" in browser.post(url, {**fields, "max_wall_time": "1m"}).text
    browser.post(url, {**fields, "default_memory_bytes": "1 GB"})
    assert ('value="90s"' in browser.get(url).text, 'value="1G"' in browser.get(url).text) == (
        True,
        True,
    )
    end_trial(blocker.pk, Outcome("workload_error"))
    trial = Trial.objects.get(state="assigned")
    assert (trial.run.request, due.runs.get().state) == (early, "queued")
    assert (trial.wall_time.seconds, trial.memory_bytes) == (90, 2**30)


@pytest.mark.parametrize(
    ("fields", "ceiling_s", "limits_s"),
    [({}, 1000, [10, 20, 40, 80]), ({}, 25, [10, 20, 25]), ({"wall_time": "10s"}, 1000, [10])],
)
def test_wall_time_is_doubled_three_times_within_the_ceiling_unless_the_user_set_it(
    yard, fields, ceiling_s, limits_s
):
    Queue.objects.update(
        default_wall_time=timedelta(seconds=10), max_wall_time=timedelta(seconds=ceiling_s)
    )
    run = yard.assigned(**fields).run
    while trial := Trial.objects.filter(state="assigned").first():
        end_trial(trial.pk, Outcome("wall_time"))
    assert [trial.wall_time.seconds for trial in run.trials.all()] == limits_s
    assert Run.objects.get().reason == "wall_time"


def test_memory_is_doubled_no_further_than_the_host_has(yard):
    run = yard.assigned().run
    while trial := Trial.objects.filter(state="assigned").first():
        end_trial(trial.pk, Outcome("out_of_host_memory"))
    shares = [round(trial.memory_bytes / yard.host.memory_bytes, 2) for trial in run.trials.all()]
    assert shares == [0.3, 0.6, 0.9]


@pytest.mark.slow
def test_memory_that_really_ran_out_is_doubled_and_then_learnt(yard):
    Queue.objects.update(default_memory_bytes=100 * 2**20)
    yard.use(script="import time; kept = b'x' * (150 * 2**20); time.sleep(1.5)" + REPORT)
    run = yard.finished().runs.get()
    assert [(t.reason, t.memory_from) for t in run.trials.all()] == [
        ("out_of_host_memory", "queue"),
        ("", "doubled"),
    ]
    page = " ".join(browser_of(yard.owner).get(run.get_absolute_url()).text.split())
    assert ("of 100 MiB, the queue" in page, "of 200 MiB, doubled" in page) == (True, True)
    again = yard.assigned()
    assert (again.memory_from, again.wall_time_from) == ("history", "history")


def test_quote_is_an_upper_limit_until_there_is_history(yard):
    Device.objects.update(price=2)
    first = quote(yard, batch_size=[8, 16])
    assert (first["runs"], first["cost"], first["upper_limits"]["cost"]) == (2, 2 * 6 * 2, True)
    assert ("no history" in first["notes"][0], Request.objects.exists()) == (True, False)
    assert quote(yard, budget=5)["cost"] == 5

    yard.finished()
    remember(1800)
    yard.assigned(), yard.submit()
    later = quote(yard)
    assert (later["cost"], any(later["upper_limits"].values())) == (1, False)
    assert soon(3500) < later["start"] < soon(3601) < soon(5300) < later["finish"] < soon(5401)
    assert "would miss the deadline" in quote(yard, deadline=soon(2000))["notes"][-1]


def test_quote_for_a_card_that_is_closed_gives_the_cause_and_the_cost(yard):
    Device.objects.update(price=2, draining=True)
    answer = quote(yard)
    assert (answer["start"], answer["cost"], "has drained" in answer["notes"][-1]) == (
        None,
        12,
        True,
    )


def test_what_is_closed_or_disabled_is_not_called_unknown(yard):
    Queue.objects.filter(name="fast").update(accepting=False)
    Device.objects.filter(pk=V100.uuid).update(enabled=False)
    assert "fast queue is closed" in quote(yard, queue="fast")["errors"][0]["message"]
    assert "has disabled the Tesla V100" in quote(yard)["errors"][0]["message"]


def test_form_shows_the_quote(yard):
    Device.objects.update(price=2)
    fields = {"stack": "simulated", "topology": "lenet", "gpu_model": V100.name, "queue": "fast"}
    text = browser_of(yard.owner).post("/requests/new/preview/", fields | {"repeats": 1}).text
    assert ("within 1 h" in text, "up to 2.00" in text, "no history" in text) == (True,) * 3


def test_run_again_keeps_queue_and_budget_and_drops_a_deadline_that_has_passed(yard):
    request = yard.finished(queue="fast", budget="12,50", deadline=soon(100))
    Request.objects.update(deadline=soon(-1))
    for url in (f"/requests/{request.pk}/again/", f"/runs/{request.runs.get().pk}/again/"):
        browser_of(yard.owner).post(url)
    again = [
        (one.queue.name, one.budget, one.deadline) for one in Request.objects.order_by("pk")[1:]
    ]
    assert again == [("fast", Decimal("12.5"), None)] * 2
