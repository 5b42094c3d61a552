"""A result on several cards is held only against the same count, and the same or other cards."""

import pytest

from benchmarks.answers.results import RankedBy
from benchmarks.models import Device, Run
from benchmarks.models.baselines import baseline_for
from benchmarks.reports.leaderboards import latest_results, leaderboard
from benchmarks.reports.trends import trend
from benchmarks.simulations.lab_jobs import lab_jobs
from tests.standin.profiles import server
from tests.support.cast import browser_of
from tests.support.results import measured

CARDS = [card.uuid for card in server()]


@pytest.fixture
def lab(lab):
    return lab.with_only(*server())


def on(yard, indexes, rate, joined_by="NVLink"):
    cards = [CARDS[at] for at in indexes]
    further = cards[1:]
    facts = {"further_devices": ", ".join(further), "joined_by": joined_by} if further else {}
    rates = rate * 1.0005, rate * 0.9995
    return measured(yard, *rates, gpu_model="+".join(cards), how={"environment": facts})


def test_each_set_of_cards_has_its_own_baseline_and_line_in_the_trend(yard):
    alone, pair, other = on(yard, [0], 100), on(yard, [0, 1], 190), on(yard, [0, 7], 120)
    again = on(yard, [0, 1], 190)
    assert [baseline_for(run) for run in (alone, other, again)] == [alone, other, pair]
    series = trend(again, Run.objects.all()).series
    assert [(one.name[-9:], one.baseline.id, len(one.runs)) for one in series] == [
        ("GPU 0 + 1", pair.pk, 2),
        ("GPU 0 + 7", other.pk, 1),
    ]


def test_peers_of_a_set_share_no_card_with_it_and_are_joined_alike(yard):
    def doubted(run):
        run.refresh_from_db()
        return [doubt.reason for doubt in run.doubts] == ["unlike_its_peers"]

    slow = on(yard, [0, 1], 150)
    for cards, joined_by in (([1, 2], "NVLink"), ([2, 3], "NVLink"), ([4, 5], "PCIe"), ([6], "")):
        on(yard, cards, 200, joined_by)
    assert not doubted(slow)
    on(yard, [6, 7], 200)
    assert doubted(slow)


def test_leaderboard_has_a_table_for_each_count_and_prices_every_card(yard):
    Device.objects.update(price=36, purchase_price=1000)
    on(yard, [0], 100), on(yard, [0, 1], 200)
    results = latest_results(Run.objects.all(), "lenet")
    tables = leaderboard("lenet", results, "", RankedBy.VALUE).tables
    assert ["2 GPUs" in table.about for table in tables] == [False, True]
    figures = [(row.cost_per_million, row.per_price) for table in tables for row in table.rows]
    assert figures == [pytest.approx((100, 100))] * 2


def test_planner_gets_a_job_for_each_card_with_its_share_of_the_power(yard):
    one, two = on(yard, [0], 100), on(yard, [0, 1], 200)
    jobs, notes = lab_jobs(yard.owner, 1, 0.5)
    assert list(jobs.job_id) == [f"run-{one.pk}", f"run-{two.pk}-0", f"run-{two.pk}-1"]
    assert list(jobs.power_basic) == [200, 100, 100]
    assert not any("Left out" in note for note in notes)


def test_sweep_of_the_power_limit_keeps_to_all_of_a_runs_cards(yard):
    run = on(yard, [3, 1], 200)
    yard.host.allows_settings = True
    yard.host.save()
    url = browser_of(yard.owner).post(f"/runs/{run.pk}/sweep/", {"field": "power_limit"}).url
    swept = Run.objects.filter(request=url.split("/")[2])
    assert {one.spec.gpu_model for one in swept} == {f"{CARDS[3]}+{CARDS[1]}"}
