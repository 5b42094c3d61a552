"""The pages that put results side by side: a comparison, a trend and a leaderboard."""

from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone

from accounts.views import signed_in
from benchmarks.access import visible_run
from benchmarks.analysis.matching import ASPECTS
from benchmarks.lookup.selections import selection_in
from benchmarks.models import Request, Run
from benchmarks.reports import downloads
from benchmarks.reports.comparisons import comparison
from benchmarks.reports.documents import Document
from benchmarks.reports.leaderboards import MEASURES, leaderboard, ranked_topologies
from benchmarks.reports.trends import trend
from benchmarks.spec.problems import InvalidRequest

_PAIRS_SHOWN = 60
_OTHERS_SHOWN = 20
_REQUESTS_OFFERED = 12


@login_required
def compare(http: HttpRequest) -> HttpResponse:
    ended = Request.objects.visible_to(signed_in(http)).filter(finished_at__isnull=False)
    context: dict[str, Any] = {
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


def _shown(document: Document) -> dict[str, Any]:
    groups, room = [], _PAIRS_SHOWN
    for group in document["groups"]:
        if runs := group["runs"][:room]:
            differs = [ASPECTS[name] for name in group["differs_in"]]
            groups.append({**group, "runs": runs, "differs": differs})
            room -= len(runs)
    return {
        "compared": document,
        "groups": groups,
        "hidden": sum(len(group["runs"]) for group in document["groups"]) - _PAIRS_SHOWN + room,
        "aspects": {name: ASPECTS[name] for name in document["varying"]},
        "unmatched": document["unmatched"][:_OTHERS_SHOWN],
        "left_out": document["left_out"][:_OTHERS_SHOWN],
    }


@login_required
def export(http: HttpRequest, extension: str) -> FileResponse | HttpResponse:
    try:
        return downloads.export_comparison(selection_in(http), extension)
    except InvalidRequest:
        return compare(http)


@login_required
def trend_page(http: HttpRequest, run_id: int) -> HttpResponse:
    run = visible_run(http, run_id)
    document = trend(run, Run.objects.visible_to(signed_in(http)))
    document["zone"] = timezone.get_current_timezone_name()
    return render(http, "results/trend.html", {"run": run, "trend": document})


@login_required
def leaderboard_page(http: HttpRequest) -> HttpResponse:
    visible = Run.objects.visible_to(signed_in(http))
    menus = {
        "topology": ("Topology", ranked_topologies(visible)),
        "by": ("Ranked by", MEASURES),
        "phase": ("Phase", {"training": "Training", "forward": "Forward"}),
    }
    chosen = {
        name: value if (value := http.GET.get(name, "")) in choices else next(iter(choices), "")
        for name, (_, choices) in menus.items()
    }
    board = leaderboard(visible, chosen["topology"], chosen["by"], chosen["phase"])
    for table in board["tables"]:
        most = max(row[chosen["by"]] or 0 for row in table["rows"])
        for row in table["rows"]:
            row["share"] = row[chosen["by"]] and row[chosen["by"]] / most
    offered = [(name, *menu, chosen[name]) for name, menu in menus.items()]
    return render(http, "results/leaderboard.html", {"board": board, "menus": offered})
