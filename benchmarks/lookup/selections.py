"""Reading which runs and requests someone wants compared."""

from django.http import Http404, HttpRequest

from accounts.views import signed_in
from benchmarks.analysis.matching import ALL
from benchmarks.models import Run
from benchmarks.reports.comparisons import Selection
from benchmarks.spec import values
from benchmarks.spec.configuration import ASPECTS
from benchmarks.spec.names import WORKLOAD
from benchmarks.spec.problems import quoted, refusal, refused_as
from benchmarks.submission.retries import family_of
from benchmarks.visible_rows import visible_request

_MOST_NAMED = 200


def selection_in(http: HttpRequest) -> Selection:
    """From `requests`, `runs`, `across` and `reference`. A request brings its retries along."""
    request_ids, run_ids = _ids(http, "requests"), _ids(http, "runs")
    if http.GET.get("order") == "oldest":  # ticked in a list, whose own order means nothing
        run_ids.sort()
    if not (request_ids or run_ids):
        raise refusal("runs", "Name the runs or the requests to compare.")
    visible = Run.objects.visible_to(signed_in(http)).for_display()
    named = visible.in_bulk(run_ids)
    if missing := [pk for pk in run_ids if pk not in named]:
        raise Http404(f"There is no run {missing[0]} that you may see.")
    sources = []
    for pk in request_ids:
        family = set(family_of(visible_request(http, pk))) - set(request_ids)
        retries = [other for other in family if other > pk]
        sources.append(list(visible.filter(request__in=[pk, *retries]).exclude(pk__in=run_ids)))
    sources += ([named[pk]] for pk in run_ids)
    return Selection(_led_by(_ids(http, "reference"), sources), _across(http))


def _led_by(reference: list[int], sources: list[list[Run]]) -> list[list[Run]]:
    ordered = [sorted(source, key=lambda run: run.pk not in reference) for source in sources]
    return sorted(ordered, key=lambda source: not any(run.pk in reference for run in source[:1]))


def _across(http: HttpRequest) -> str:
    with refused_as("across"):
        written = http.GET.get("across", "")
        across = written and values.one_of("field", written, [*ASPECTS, WORKLOAD, ALL])
    return "topology" if across == WORKLOAD else across


def _ids(http: HttpRequest, name: str) -> list[int]:
    words = " ".join(http.GET.getlist(name)).replace(",", " ").replace("#", " ").split()
    if wrong := [word for word in words if not (word.isdecimal() and len(word) < 16)]:
        raise refusal(name, f"Give numbers, such as 12, 15, not {quoted(wrong[0])}.")
    if len(words) > _MOST_NAMED:
        raise refusal(name, f"Name {_MOST_NAMED} at most. A request counts as one.")
    return list(dict.fromkeys(map(int, words)))
