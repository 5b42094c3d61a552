"""The sums of past days and months change no figure of the dashboard."""

import random
from collections import Counter
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from importlib import import_module

import pytest
from django.apps import apps
from django.db import transaction
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.dispatch import accounting
from benchmarks.editing import request_settings
from benchmarks.models import Device, Request, Run, Span, Team, Trial, Usage, UsageSum, clock
from benchmarks.reports.dashboard import dashboard
from benchmarks.reports.prometheus import exposition
from benchmarks.reports.usage.coverage import Coverage
from benchmarks.reports.usage.ledger import Ledger
from benchmarks.reports.usage.periods import Period
from benchmarks.reports.usage.scopes import Counted, Scope
from benchmarks.upkeep import usage_sums
from benchmarks.web.dashboard_charts import MEASURES, charts_of
from tests.web.test_dashboard import ran

NOW, DAY = datetime(2024, 5, 3, 9, tzinfo=UTC), timedelta(days=1)
PERIODS = [
    Period(NOW - 100 * DAY, NOW),
    Period(NOW - 40 * DAY, NOW - 9.2 * DAY),
    Period(datetime(2024, 4, 1, tzinfo=UTC), datetime(2024, 5, 1, tzinfo=UTC)),
]


@pytest.fixture
def summed(yard, colleague, monkeypatch):
    """Runs of five weeks. Some trials take days, and reach over the ends of the periods."""
    Team.objects.create(name="Vision").members.add(yard.owner, colleague)
    Device.objects.update(added_at=NOW - 200 * DAY, price=2)
    chance = random.Random(0)
    for ago, hours in ((42, 90), (34, 70), (20, 1), (20, 2), (11, 60), (4, 50), (0.2, 1)):
        own = {"user": chance.choice([yard.owner, colleague]), "waited_s": chance.randrange(900)}
        own |= {"team": chance.choice(["Vision", None]), "queue": chance.choice(["batch", None])}
        ran(yard, NOW - ago * DAY, "out_of_memory" if hours == 2 else 100, hours=hours, **own)
    Usage.objects.filter(used_s=3600).update(energy_j=None)
    monkeypatch.setattr(clock, "now", lambda: NOW)
    usage_sums.sum_past_spans(60)


def rounded(value):
    if isinstance(value, dict):
        return {name: rounded(one) for name, one in value.items()}
    if isinstance(value, list):
        return sorted(map(rounded, value), key=str)
    return round(value, 6) if isinstance(value, float) else value


def figures(period):
    lab, cards = dashboard(period), list(Device.objects.all())
    charts = [asdict(charts_of(lab, period, measure, cards)) for measure in MEASURES]
    narrowed = Ledger(Scope(Counted.ENERGY, period, paid_by=0, kind="gpu")).total()
    return rounded([lab.model_dump(), charts, narrowed.model_dump()])


def assert_sums_change_nothing(periods=PERIODS[:1]):
    with_sums = list(map(figures, periods))
    with transaction.atomic():
        Span.objects.update(summed_version=None)
        assert list(map(figures, periods)) == with_sums
        transaction.set_rollback(True)


def test_sums_give_the_figures_of_the_rows(summed):
    coverage = Coverage.of(PERIODS[0])
    assert (len(coverage.spans), len(coverage.gaps)) == (2 + 2, 2)  # two months and two days
    assert_sums_change_nothing(PERIODS)
    UsageSum.objects.update(cost=0)
    assert dashboard(PERIODS[2]).total.cost == 0


def test_counters_for_prometheus_are_those_of_the_ledger(summed):
    cancelled = Usage.objects.filter(used_s=60 * 3600)
    assert cancelled.update(state="cancelled", reason="cancelled")
    Span.outdate(NOW - 4 * DAY)
    families = text_string_to_metric_families(exposition(broker_up=True).decode())
    samples = {family.name: family.samples for family in families}
    trials = {(s.labels["state"], s.labels["reason"]): s.value for s in samples["benchyard_trials"]}
    assert trials == Counter(Usage.objects.values_list("state", "reason"))
    assert len(trials) == 3
    cost = sum(Usage.objects.values_list("cost", flat=True))
    assert samples["benchyard_cost"][0].value == pytest.approx(float(cost))


def test_sums_follow_a_deletion_and_a_refund(summed, administrator):
    request_settings.delete(Request.objects.earliest("pk"), administrator)
    trial = Trial.objects.filter(cost__gt=0).order_by("pk")[2]
    accounting._set_cost(trial, trial.run, Decimal(0))
    assert_sums_change_nothing()
    usage_sums.sum_past_spans(60)
    assert len(Coverage.of(PERIODS[0]).spans) == 4
    assert_sums_change_nothing()


def test_change_while_a_span_is_summed_leaves_it_out_of_use(summed):
    Span.outdate(NOW - 20 * DAY)
    span = Span.objects.get(is_month=True, version=1)
    Span.outdate(NOW - 20 * DAY)
    usage_sums._sum(span)
    assert span.pk not in Coverage.of(PERIODS[0]).spans


def test_upgrade_points_the_ledger_to_the_runs_that_are_left(yard):
    kept, gone = (ran(yard, NOW) for _ in range(2))
    Run.objects.filter(pk=gone).delete()
    Usage.objects.update(run=None)
    import_module("benchmarks.migrations.0044_fill_runs_of_the_ledger").fill(apps, None)
    assert set(Usage.objects.values_list("run", flat=True)) == {kept, None}
