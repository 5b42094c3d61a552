"""A pass reads the head of each cohort, and still speaks for every waiting run."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from benchmarks.dispatch import passes
from benchmarks.dispatch.passes import dispatch
from benchmarks.dispatch.waiting_rows import waiting_rows
from benchmarks.models import Device, Host, Request, Run, Stack, Trial
from benchmarks.models.fleet_views import current_fleet
from tests.support.results import end_with, measured

SWEEP = list(range(1, 21))


@pytest.fixture
def installed(yard):
    measured(yard, 100, batch_size=99)
    return yard


def reasons(request):
    waiting = request.runs.filter(state__in=Run.WAITING)
    return set(waiting.values_list("state", "waiting_for"))


def test_heads_are_the_oldest_runs_of_each_cohort_and_every_run_without_one(installed):
    request = installed.submit(batch_size=SWEEP, gpu_model="each")
    waiting = request.runs.filter(state="queued")
    Run.objects.filter(pk=waiting.last().pk).update(cohort=None)
    expected = [
        pk
        for cohort in (0, 1, 2, None)
        for pk in waiting.filter(cohort=cohort).values_list("pk")[:3]
    ]
    assert len(expected) == 10
    assert [(row.id,) for row in waiting_rows(3)] == sorted(expected)


def test_end_of_a_trial_reads_only_the_head_and_starts_the_oldest_run(installed, monkeypatch):
    request, read = installed.submit(batch_size=SWEEP), []

    def counted(depth):
        read.append(len(rows := waiting_rows(depth)))
        return rows

    monkeypatch.setattr(passes, "waiting_rows", counted)
    for batch_size in SWEEP[:6]:
        trial = Trial.objects.get(state="assigned", run__request=request)
        assert trial.batch_size == batch_size
        end_with(trial, 100)
    assert read == [passes.DEPTHS[0]] * 6


def test_pass_reads_further_when_the_heads_all_start(installed, monkeypatch):
    monkeypatch.setattr(passes, "DEPTHS", (1, None))
    Device.objects.filter(kind="gpu").update(model="V100")
    assert installed.submit(batch_size=SWEEP).counts() == {"running": 3, "queued": 17}


def test_whole_cohort_is_prepared_for_and_then_told_why_it_waits(yard):
    request = yard.submit(batch_size=SWEEP)
    assert reasons(request) == {("preparing", "")}
    assert not request.runs.filter(install=None).exists()
    yard.install()
    assert reasons(request) == {("queued", "Waiting for a GPU to come free.")}


def test_whole_cohort_fails_when_its_stack_cannot_be_installed(yard):
    yard.use(local_recipe={"python": "/nowhere/python3"})
    request = yard.submit(batch_size=SWEEP)
    yard.install()
    assert request.counts() == {"failed": 20}


def test_ticks_finish_the_rewording_that_a_pass_left(installed, monkeypatch):
    request = installed.submit(batch_size=SWEEP)
    monkeypatch.setattr("benchmarks.dispatch.wait_reasons._MOST_REWORDED", 10)
    Request.objects.update(held=True)
    dispatch()
    assert len(reasons(request)) == 2
    dispatch(is_tick=True)
    assert reasons(request) == {("queued", "An administrator has put its request on hold.")}


def test_tick_of_an_idle_lab_is_one_query(installed):
    with CaptureQueriesContext(connection) as queries:
        dispatch(is_tick=True)
    assert len(queries) == 1


def test_views_that_are_reused_follow_every_change_to_a_row(yard):
    card = current_fleet().devices[0]
    assert current_fleet().devices[0] is card
    assert (card.usable, card.drained) == (True, False)
    Host.objects.update(seen_at=None)
    assert not current_fleet().devices[0].usable
    Device.objects.filter(pk=card.id).update(draining=True)
    Stack.objects.update(caution="Slow.")
    assert current_fleet().devices[0].drained
    assert current_fleet().stacks[yard.stack.pk].caution == "Slow."
    assert list(current_fleet().devices) == [device.view() for device in Device.objects.all()]
