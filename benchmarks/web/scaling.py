"""The part of a request's page that shows how a rate grows with the number of GPUs."""

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from benchmarks.metrics import title_of
from benchmarks.reports.runs import metric_names
from benchmarks.reports.scaling import scalings
from benchmarks.submission.retries import results_of
from benchmarks.visible_rows import visible_request
from benchmarks.web.chart_menus import Menus


@never_cache
@login_required
def chart(http: HttpRequest, request_id: int) -> HttpResponse:
    runs, menus = results_of(visible_request(http, request_id)), Menus(http.GET.dict())
    by_metric = {name: found for name in metric_names(runs) if (found := scalings(runs, name))}
    if not by_metric:
        return JsonResponse({"menus": []})
    name = menus.add("metric", "Metric", {name: title_of(name) for name in by_metric})
    by_run = {str(one.reference): one for one in by_metric[name]}
    scaling = by_run[menus.add("curve", "Of", {run: one.title for run, one in by_run.items()})]
    heading = f"{title_of(name)} ({scaling.unit})"
    shown = {
        "menus": [menu for menu in menus.offered if menu["choices"][1:]],
        "html": render_to_string("requests/_scaling.html", {"scaling": scaling}),
        "heading": heading,
    }
    return JsonResponse(scaling.model_dump(mode="json") | shown)
