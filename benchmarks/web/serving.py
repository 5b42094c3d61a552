"""The parts of the pages that are particular to model servers."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from benchmarks.analysis.intervals import MetricResult, Results
from benchmarks.analysis.regressions import in_figures
from benchmarks.analysis.verdicts import Verdict
from benchmarks.models import Run
from benchmarks.reports import serving
from benchmarks.submission.retries import results_of
from benchmarks.visible_rows import visible_request
from benchmarks.web.chart_menus import Menus
from benchmarks.workloads.serving.declaration import LATENCIES, PERCENTILES
from benchmarks.workloads.serving.workload import LLM_SERVING

_MOST_CURVES = 12
_MOST_COLUMNS = 8
_LATENCY_TITLES = {
    f"{name}_p{percentile}": f"{title}, p{percentile}"
    for percentile in PERCENTILES
    for name, title in LATENCIES.items()
}


@dataclass(frozen=True)
class LatencyRow:
    title: str
    results: list[MetricResult | None]  # at each of `PERCENTILES`


def latency_rows(metrics: Results) -> list[LatencyRow]:
    """Of the percentiles that are in milliseconds, as the table's heading says."""
    timed = {name: result for name, result in metrics.items() if result.metric.unit == "ms"}
    rows = (
        LatencyRow(title, [timed.get(f"{name}_p{percentile}") for percentile in PERCENTILES])
        for name, title in LATENCIES.items()
    )
    return [row for row in rows if any(row.results)]


@never_cache
@login_required
def curve(http: HttpRequest, request_id: int) -> HttpResponse:
    lines, menus = serving.curves(_served(http, request_id)), Menus(http.GET.dict())
    measured = {name for line in lines for run in line.runs for name in run.metrics}
    offered = {name: title for name, title in _LATENCY_TITLES.items() if name in measured}
    if not (offered and any(line.runs[1:] for line in lines)):
        return JsonResponse({"menus": [], "series": []})
    latency = menus.add("latency", "Latency", offered)
    series = [
        {
            "name": line.name,
            "points": [_point(run, latency) for run in line.runs if latency in run.metrics],
        }
        for line in lines[:_MOST_CURVES]
    ]
    heading, hidden = f"{offered[latency]} (ms)", len(lines[_MOST_CURVES:])
    return JsonResponse(
        {"menus": menus.offered, "heading": heading, "series": series, "hidden": hidden}
    )


@never_cache
@login_required
def head_to_head(http: HttpRequest, request_id: int) -> HttpResponse:
    groups, menus = serving.same_traffic(_served(http, request_id)), Menus(http.GET.dict())
    if not groups:
        return JsonResponse({"menus": [], "html": ""})
    by_run = {str(group.runs[0].pk): group for group in groups}
    group = by_run[menus.add("traffic", "At", {run: one.name for run, one in by_run.items()})]
    html = render_to_string("requests/_head_to_head.html", _table(group))
    return JsonResponse({"menus": menus.offered if groups[1:] else [], "html": html})


def _served(http: HttpRequest, request_id: int) -> list[Run]:
    results = results_of(visible_request(http, request_id))
    return [run for run in results if run.workload is LLM_SERVING and not run.imported]


def _point(run: Run, latency: str) -> dict[str, object]:
    args, across, up = dict(run.spec.args), run.metrics["output_throughput"], run.metrics[latency]
    level = args.get("concurrency", args.get("rate"))
    return {
        "x": across.value,
        "x_interval": across.interval,
        "y": up.value,
        "y_interval": up.interval,
        "label": f"{level:g}/s" if isinstance(level, float) else str(level),
        "suspect": run.verdict == Verdict.SUSPECT,
        "url": run.get_absolute_url(),
    }


def _table(group: serving.Named) -> dict[str, object]:
    runs = _best_few(group.runs)
    names = serving.names_of(runs)
    rows = [
        {
            "contest": contest,
            "title": _title(contest.metric.name),
            "leaders": [names[place] for place in contest.leaders],
            "lead": in_figures(contest.lead),
        }
        for contest in serving.contests(runs)
    ]
    return {
        "traffic": group.name,
        "columns": list(zip(names, runs, strict=True)),
        "rows": rows,
        "notes": [note for note in runs[0].notes if all(note in run.notes for run in runs)],
        "hidden": len(group.runs) - len(runs),
    }


def _title(metric: str) -> str:
    return _LATENCY_TITLES.get(metric, metric.replace("_", " ").capitalize())


def _best_few(runs: Sequence[Run]) -> list[Run]:
    fastest = sorted(runs, key=lambda run: -run.metrics["output_throughput"].value)
    return [run for run in runs if run in fastest[:_MOST_COLUMNS]]
