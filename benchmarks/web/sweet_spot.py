"""The part of a request's page that weighs speed against energy."""

from contextlib import suppress

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from benchmarks.access import visible_request
from benchmarks.metrics import TIMED_PHASES
from benchmarks.reports.sweet_spots import USUAL_SLOWDOWN_PCT, curve_title, curves_in, sweet_spot
from benchmarks.submission.retries import results_of
from benchmarks.web.menus import Menus


@never_cache
@login_required
def chart(http: HttpRequest, request_id: int) -> HttpResponse:
    runs, menus = results_of(visible_request(http, request_id)), Menus(http.GET.dict())
    curves = {phase: found for phase in TIMED_PHASES[::-1] if (found := curves_in(runs, phase))}
    if not curves:
        return JsonResponse({"menus": []})
    phase = menus.add("phase", "Phase", {name: name.capitalize() for name in curves})
    titles = {str(curve[0].pk): curve_title(curve) for curve in curves[phase]}
    chosen = menus.add("curve", "Of", titles)
    slowdown_pct = _slowdown_pct(http.GET.get("slowdown", ""))
    document = sweet_spot(curves[phase][list(titles).index(chosen)], phase, slowdown_pct / 100)
    text = render_to_string("requests/_sweet_spot.html", {**document, "allowed": slowdown_pct})
    offered = [menu for menu in menus.offered if menu["choices"][1:]]
    return JsonResponse({**document, "menus": offered, "html": text})


def _slowdown_pct(written: str) -> float:
    with suppress(ValueError):
        if 0 <= (percent := float(written)) <= 1000:
            return percent
    return USUAL_SLOWDOWN_PCT
