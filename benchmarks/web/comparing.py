"""The pages that put results side by side: a comparison, a trend and a leaderboard."""

from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.utils import timezone

from accounts.views import signed_in
from benchmarks.answers.base import utc
from benchmarks.answers.results import Comparison, Ranked, RankedBy, Table
from benchmarks.exports.orders import comparison_order
from benchmarks.lookup.selections import selection_in
from benchmarks.models import Request, Run
from benchmarks.reports.comparisons import comparison
from benchmarks.reports.leaderboards import latest_results, leaderboard, ranked_topologies
from benchmarks.reports.runs import metric_answers
from benchmarks.reports.trends import CardResults, Point, results_over_time
from benchmarks.spec.configuration import ASPECTS
from benchmarks.spec.problems import InvalidRequest
from benchmarks.visible_rows import visible_run
from benchmarks.web.chart_menus import Menus
from benchmarks.web.exports import file_or_progress
from benchmarks.web.query import with_one_topology

_PAIRS_SHOWN = 60
_OTHERS_SHOWN = 20
_REQUESTS_OFFERED = 12
_TREND_COLUMNS = 4
_TREND_ROWS, _FEWEST_TREND_ROWS = 50, 5  # in all tables together; in each
_MEASURES = {
    "throughput": "Throughput",
    "per_joule": "Work per joule",
    "cost_per_million": "Cost per million",
    "per_price": "Throughput per purchase price",
}


@login_required
def compare(http: HttpRequest) -> HttpResponse:
    ended = Request.objects.visible_to(signed_in(http)).filter(finished_at__isnull=False)
    context: dict[str, object] = {
        name: ", ".join(filter(None, http.GET.getlist(name))) for name in ("requests", "runs")
    }
    if not any(context.values()):
        recent = ended.select_related("owner").defer("asked").order_by("-pk")[:_REQUESTS_OFFERED]
        return render(http, "results/compare.html", {**context, "recent": list(recent)[::-1]})
    try:
        context |= _shown(comparison(selection_in(http)))
    except InvalidRequest as error:
        context["refused"] = error.problems[0].message
    except Http404 as error:
        return render(http, "results/compare.html", {**context, "refused": error}, status=404)
    return render(http, "results/compare.html", context)


def _shown(compared: Comparison) -> dict[str, object]:
    groups, room = [], _PAIRS_SHOWN
    for group in compared.groups:
        if runs := group.runs[:room]:
            groups.append(group.model_copy(update={"runs": runs}))
            room -= len(runs)
    return {
        "compared": compared,
        "groups": groups,
        "hidden": len(compared.pairs()) - _PAIRS_SHOWN + room,
        "aspects": {name: ASPECTS[name] for name in compared.varying},
        "unmatched": compared.unmatched[:_OTHERS_SHOWN],
        "left_out": compared.left_out[:_OTHERS_SHOWN],
    }


@login_required
def export(http: HttpRequest, extension: str) -> HttpResponseBase:
    try:
        return file_or_progress(http, comparison_order(selection_in(http), extension))
    except InvalidRequest:
        return compare(http)


@login_required
def trend_page(http: HttpRequest, run_id: int) -> HttpResponse:
    run = visible_run(http, run_id)
    found = results_over_time(run, Run.objects.visible_to(signed_in(http)))
    rows = max(_TREND_ROWS // max(len(found.series), 2), _FEWEST_TREND_ROWS)
    context = {
        "run": run,
        "trend": found,
        "tables": [
            (series, [(one, metric_answers(one.run)) for one in reversed(series.points[-rows:])])
            for series in found.series
        ],
        "columns": list(dict.fromkeys(metric.name for metric in found.metrics))[:_TREND_COLUMNS],
        "charted": {
            "series": list(map(_charted, found.series)),
            "zone": timezone.get_current_timezone_name(),
        },
    }
    return render(http, "results/trend.html", context)


def _charted(series: CardResults) -> dict[str, object]:
    """Only what the chart reads, since a series may have hundreds of runs."""
    return {
        "name": series.name,
        "baseline": series.baseline and {"metrics": _charted_metrics(series.baseline)},
        "runs": list(map(_charted_point, series.points)),
    }


def _charted_point(point: Point) -> dict[str, object]:
    run = point.run
    return {
        "id": run.pk,
        "finished_at": run.finished_at and utc(run.finished_at),
        "metrics": _charted_metrics(run),
        "stack": run.fingerprint.get("stack"),
        "verdict": run.final_verdict,
        "regressed": point.regressed,
        "changed": point.changed,
        "commit": point.commit,
        "steps": point.steps,
    }


def _charted_metrics(run: Run) -> dict[str, object]:
    return {
        name: {"value": one.value, "unit": one.metric.unit, "interval": one.interval}
        for name, one in run.metrics.items()
    }


@login_required
def leaderboard_page(http: HttpRequest) -> HttpResponse:
    visible = Run.objects.visible_to(signed_in(http))
    menus = Menus({name: str(value) for name, value in with_one_topology(http.GET).items()})
    if not (topologies := ranked_topologies(visible)):
        return render(http, "results/leaderboard.html")
    topology = menus.add("topology", "Workload", topologies)
    results = latest_results(visible, topology)
    metrics = {name: one.metric for run in results for name, one in run.metrics.items()}
    name = menus.add("metric", "Metric", {name: one.title for name, one in metrics.items()})
    by = RankedBy(
        menus.add("by", "Ranked by", _MEASURES) if name and metrics[name].is_speed else "throughput"
    )
    board = leaderboard(topology, results, name, by)
    context = {
        "board": board,
        "menus": menus.offered,
        "tables": [(table, _bars(table, by)) for table in board.tables],
    }
    return render(http, "results/leaderboard.html", context)


def _bars(table: Table, by: RankedBy) -> list[tuple[Ranked, float | None, float | None]]:
    """Each row with its figure and its share of the largest, unless a figure is negative."""
    figures = [row.figure(by) for row in table.rows]
    known = [figure for figure in figures if figure is not None]
    most = max(known) if known and min(known) >= 0 else 0
    shares = [figure / most if figure is not None and most else None for figure in figures]
    return list(zip(table.rows, figures, shares, strict=True))
