"""Repeats, replacements and turns: which trials a run gets, and which of them count."""

from datetime import timedelta

import pytest

from benchmarks.agent.execution import claim
from benchmarks.agent.installs import work_on_install
from benchmarks.dispatch.endings import cancel_run
from benchmarks.dispatch.passes import dispatch
from benchmarks.models import Device, Install, Request, Run, Stack, Trial, clock
from benchmarks.reports.comparisons import Selection, comparison
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.intake import draft
from tests.standin.lab import A100, V100
from tests.support.gpus import REPORT
from tests.support.results import HOT, INTRUDER, end_with, measured, next_trial
from tests.support.workers import execute_trial


def reasons(run):
    return [doubt.reason for doubt in run.doubts]


def with_twin_cards(yard):
    Device.objects.filter(pk=A100.uuid).update(model=V100.name)


def test_each_repeat_is_a_fresh_process_on_the_same_card(yard):
    with_twin_cards(yard)
    yard.use(script=REPORT.replace("device=", "pid=os.getpid(), device="))
    run = yard.finished(repeats=3).runs.get()
    facts = [trial.environment for trial in run.trials.all()]
    assert [len({one[name] for one in facts}) for name in ("pid", "device_id")] == [3, 1]
    assert (run.state, run.trials_counted, run.summary.training.margin) == ("succeeded", 3, 0)
    wanted = {"device_id", "vbios", "driver", "power_limit_w", "max_clock_mhz", "cpu", "kernel"}
    assert wanted | {"device_model", "engine", "stack_digest", "stack_cuda"} <= set(run.fingerprint)


@pytest.mark.parametrize(
    ("rates", "verdict"),
    [
        ([100, 100.5, 99.5], "clean"),
        ([100, 102, 98, 100, 100], "clean"),  # ±5.0%, ±2.6%, then ±1.8%
        ([96, 104] * 6, "suspect"),
    ],
)
def test_auto_takes_three_to_twelve_trials_until_within_two_percent(yard, rates, verdict):
    run = measured(yard, *rates, repeats="auto")
    assert (run.state, run.trials_counted, run.verdict) == ("succeeded", len(rates), verdict)
    assert run.metrics["training_throughput"].value == pytest.approx(100)


def test_disturbed_trial_is_replaced_once_and_both_stay(yard):
    run = measured(yard, (60, INTRUDER), 100, repeats=1)
    assert (run.metrics["training_throughput"].value, run.verdict, run.trials_counted) == (
        100,
        "clean",
        1,
    )
    first, second = run.trials.all()
    assert (first.set_aside, second.counts) == ("Disturbed, and replaced by trial 2.", True)
    twice = measured(yard, (60, INTRUDER), (70, INTRUDER), repeats=1)
    assert (twice.state, twice.metrics["training_throughput"].value) == ("succeeded", 70)
    assert reasons(twice) == ["foreign_process"]


def test_disturbed_trial_stands_flagged_if_its_replacement_fails(yard):
    run = measured(yard, (60, INTRUDER), "workload_error", repeats=1)
    assert (run.state, run.metrics["training_throughput"].value) == ("succeeded", 60)
    assert (run.verdict, reasons(run)) == ("suspect", ["foreign_process"])


def test_throttled_trial_stays_in_the_result_flagged(yard):
    run = measured(yard, 100, (97, HOT))
    assert (run.metrics["training_throughput"].value, run.trials.count(), reasons(run)) == (
        98.5,
        2,
        ["thermal"],
    )
    assert run.doubts[0].trials == [2]


def test_run_that_cannot_have_all_its_repeats_says_so(yard):
    failed = measured(yard, 100, 101, "out_of_memory", repeats=5)
    assert (failed.state, failed.trials_counted, reasons(failed)) == ("succeeded", 2, ["cut_short"])
    assert "Trial 3: The GPU ran out of memory" in failed.doubts[0].text
    late = yard.submit(repeats=3)
    trial = next_trial(yard)
    Request.objects.update(deadline=clock.now() - timedelta(seconds=1))
    end_with(trial, 100)
    assert reasons(late.runs.get()) == ["cut_short"]


def test_trials_from_before_a_driver_upgrade_are_never_averaged_with_later_ones(yard):
    new = {"environment": {"driver": "570"}}
    run = measured(yard, 100, (80, new), (80, new), repeats=2)
    assert (run.metrics["training_throughput"].value, run.fingerprint["driver"]) == (80, "570")
    assert run.trials.first().set_aside == "Set aside: trial 2 differs in driver."


def test_repeats_begin_again_on_another_card_when_theirs_has_gone(yard):
    with_twin_cards(yard)
    run = measured(yard, 100, repeats=2)
    trial = next_trial(yard)
    Device.objects.filter(pk=trial.device_id).update(quarantine="It smokes.")
    for rate in ("worker_lost", 90, 90):
        end_with(next_trial(yard), rate)
    run.refresh_from_db()
    assert (run.state, run.metrics["training_throughput"].value, run.verdict) == (
        "succeeded",
        90,
        "clean",
    )
    assert run.device_id == run.fingerprint["device_id"] != trial.device_id


def building(yard, state="building"):
    fields = {"engine": "local", "recipe": yard.stack.local_recipe, "started_at": clock.now()}
    other = Stack.objects.create(**yard.lab.stack(name="other"))
    key = other.recipe("local").key()
    return Install.objects.create(
        stack=other, host=yard.host, state=state, recipe_key=key, **fields
    )


def test_trial_beside_a_build_names_it_and_is_replaced_once_that_has_ended(yard):
    trial = yard.assigned()
    build = building(yard)
    end_with(trial, 50)
    run = Run.objects.get()
    assert "the install of other" in run.doubts[0].text
    assert (run.state, "to finish an install" in run.waiting_for) == ("queued", True)
    build.move("ready", finished_at=clock.now() - timedelta(seconds=1))
    end_with(next_trial(yard), 100)
    assert (Run.objects.get().verdict, Run.objects.get().metrics["training_throughput"].value) == (
        "clean",
        100,
    )


def test_other_trials_are_named_and_are_suspect_only_if_they_take_the_cpu(
    yard, colleague, settings
):
    settings.BENCHYARD_BUSY_SHARES = {"gpu": 0.75}
    claim(open_one := yard.assigned(gpu_model="A100"))
    claim(yard.assigned(user=colleague, gpu_model="P1000", private=True))
    calm = measured(yard, 100, how={"others_cpu_share": 0.3})
    names = f"run {open_one.run_id} on GPU 1, a private run on GPU 2"
    assert (calm.verdict, calm.notes) == ("clean", [f"It shared the host with {names}."])
    busy = measured(yard, 90, 91, repeats=1, how={"others_cpu_share": 0.9})
    assert f"90% of the host's CPU while it was timed, beside {names}." in busy.doubts[0].text


def test_no_install_starts_beside_an_exclusive_trial_and_the_next_one_waits_for_it(yard):
    first = yard.assigned(exclusive=True, batch_size=[8])
    second = yard.submit(exclusive=True).runs.get()
    build = building(yard, "pending")
    work_on_install(build.pk)
    assert Install.objects.get(pk=build.pk).state == "pending"
    execute_trial(first.pk)
    assert "to finish an install" in Run.objects.get(pk=second.pk).waiting_for
    work_on_install(build.pk)
    assert second.trials.count() == 1


@pytest.fixture
def two_stacks(yard):
    with_twin_cards(yard)
    Stack.objects.create(**yard.lab.stack(name="newer", script=REPORT))
    return ["simulated", "newer"]


def take_turns(yard, rates):
    order = []
    while trial := next_trial(yard):
        assert Trial.objects.filter(state="assigned").count() == 1
        order.append((name := trial.install.stack.name)[0])
        end_with(trial, rates[name].pop(0))
    return "".join(order)


def test_sweep_of_stacks_with_repeats_takes_turns_on_one_card(yard, two_stacks):
    request = yard.submit(stack=two_stacks, repeats=3)
    assert take_turns(yard, {"simulated": [100] * 3, "newer": [90] * 3}) == "snsnsn"
    assert len({trial.device_id for trial in Trial.objects.all()}) == 1
    assert [run.standing for run in request.runs.all()] == ["baseline", "regression"]


def test_with_auto_the_stacks_go_on_together_until_all_are_precise(yard, two_stacks):
    request = yard.submit(stack=two_stacks, repeats="auto")
    rates = {"simulated": [100] * 5, "newer": [100, 102, 98, 100, 100]}
    assert take_turns(yard, rates) == "sn" * 5
    assert [(run.state, run.verdict) for run in request.runs.all()] == [("succeeded", "clean")] * 2


def test_stack_that_fails_or_is_cancelled_does_not_hold_up_the_other(yard, two_stacks):
    yard.submit(stack=two_stacks, repeats=2)
    assert take_turns(yard, {"simulated": ["cudnn_init"], "newer": [90] * 2}) == "snn"
    first, second = yard.submit(stack=two_stacks, repeats=2).runs.all()
    trial = next_trial(yard)
    cancel_run(second, yard.owner)
    end_with(trial, 90)
    dispatch()
    assert take_turns(yard, {"simulated": [90]}) == "s"
    assert Run.objects.get(pk=first.pk).standing in ("steady", "baseline")  # on either card


def test_new_driver_in_the_last_turn_ends_the_claim_that_they_took_turns(yard, two_stacks):
    request = yard.submit(stack=two_stacks, repeats=2)
    for driver in ("550", "550", "550", "560", "560"):
        end_with(next_trial(yard), 100, {"driver": driver})
    [compared] = comparison(Selection([list(request.runs.all())])).groups[0].runs
    assert not compared.interleaved
    assert "the machine changed between them" in compared.cautions[0]


def test_budget_that_runs_out_cuts_both_stacks_short_alike(yard, two_stacks):
    Device.objects.update(price=3600)
    request = yard.submit(stack=two_stacks, repeats=6, budget=130)
    while trial := next_trial(yard):
        claim(trial)
        Trial.objects.filter(pk=trial.pk).update(started_at=clock.now() - timedelta(seconds=30))
        end_with(trial, 100)
    ended = [(run.trials_counted, reasons(run)) for run in request.runs.all()]
    assert ended == [(2, ["cut_short"])] * 2


def test_doubt_says_how_many_trials_have_it_and_a_cancelled_run_has_no_verdict(yard):
    run = measured(yard, 100, (100, HOT), 100)
    assert run.doubts[0].text.startswith("In 1 of 3 trials: The card reported a thermal")
    cancel_run(unfinished := measured(yard, 100, repeats=2), yard.owner)
    assert Run.objects.get(pk=unfinished.pk).final_verdict is None


def test_default_sweep_of_stacks_takes_turns_and_stops_together_when_one_is_out_of_time(
    yard, two_stacks
):
    for slow in two_stacks:
        request = yard.submit(stack=two_stacks, repeats=None)
        while trial := next_trial(yard):
            seconds = 50 if trial.install.stack.name == slow else 5
            end_with(trial, 97 + 6 * (trial.number % 2), duration_s=seconds)
        ended = [(run.state, run.trials_counted, run.verdict) for run in request.runs.all()]
        assert ended == [("succeeded", 4, "clean")] * 2


def test_sweep_of_stacks_without_repeats_uses_every_card(yard, two_stacks):
    yard.submit(stack=two_stacks)
    yard.install()
    assert len({trial.device_id for trial in Trial.objects.all()}) == 2


def test_promises_count_every_repeat_and_the_soak(yard):
    fields = {"stack": "simulated", "topology": "lenet", "batch_size": 8, "wall_time": "10m"}
    quote = draft(yard.owner, {**fields, "repeats": 4}, to_quote=True).quote()
    assert quote.end.at - quote.start.at == pytest.approx(2400)
    soon = (clock.now() + timedelta(minutes=30)).isoformat()
    for more, words in (
        ({"repeats": 4, "deadline": soon}, "needs 40 min"),
        ({"soak": "10m"}, "longer wall_time"),
        ({"soak": "2h", "wall_time": None, "queue": "fast"}, "allows a trial of 1 h at most"),
    ):
        with pytest.raises(InvalidRequest, match=words):
            yard.submit(**{**fields, **more})
