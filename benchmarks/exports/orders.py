"""What the download of a request, of the history or of a comparison is to hold."""

from django.http import QueryDict

from benchmarks.models import Request, Run
from benchmarks.models.bulk import in_parts
from benchmarks.models.exports import Order
from benchmarks.reports.comparisons import Selection
from benchmarks.reports.downloads import FORMATS, require_format


def request_order(request: Request, extension: str) -> Order:
    require_format(extension, [one for one in FORMATS if one != "yaml" or not request.imported])
    about = {"Request": f"{request.pk}: {request.name}", "Owner": request.owner.email}
    about |= {"Notes": " ".join(request.notes)} if request.notes else {}
    about |= {f"Left out: {one['runs'][0]}": one["reason"] for one in request.left_out}
    ids = list(request.runs.values_list("pk", flat=True))
    name = f"{request.pk} {request.name}"
    return Order("request", name, extension, [ids], [request.pk], list(about.items()))


def history_order(run_ids: list[int], filters: QueryDict, extension: str) -> Order:
    require_format(extension, ("xlsx", "csv", "json"))
    chosen = ", ".join(f"{name} {value}" for name, value in filters.items() if value)
    request_ids = set[int]()
    for part in in_parts(run_ids):
        request_ids.update(Run.objects.filter(pk__in=part).values_list("request", flat=True))
    about = [("History", chosen or "All runs")]
    return Order("history", "history", extension, [run_ids], sorted(request_ids), about)


def comparison_order(selection: Selection, extension: str) -> Order:
    require_format(extension, ("xlsx", "csv", "html", "json"))
    sources = [[run.pk for run in source] for source in selection.sources]
    requests = selection.requests
    about = [("Comparison of", ", ".join(dict.fromkeys(one.name for one in requests)))]
    request_ids = [one.pk for one in requests]
    return Order(
        "comparison", "comparison", extension, sources, request_ids, about, selection.across
    )
