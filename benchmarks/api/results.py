"""Comparing results, following them over time, and bringing old ones."""

from functools import partial
from typing import Any, Literal

from django.http import FileResponse, HttpRequest, HttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from accounts.idempotency import digests_of_files
from accounts.views import signed_in
from benchmarks.access import visible_request, visible_run
from benchmarks.api import result_schemas, schemas
from benchmarks.api.answers import Body, Words, answer, described, named, only_known
from benchmarks.api.bodies import form_in, request_answer
from benchmarks.api.idempotency import created
from benchmarks.api.request_schema import TAKES_A_KEY
from benchmarks.editing import curation
from benchmarks.imports.corrections import correct
from benchmarks.imports.intake import import_logs
from benchmarks.log_readers import MAX_RUNS
from benchmarks.lookup.selections import selection_in
from benchmarks.models import Request, Run
from benchmarks.reports import downloads
from benchmarks.reports.comparisons import comparison
from benchmarks.reports.documents import run_document
from benchmarks.reports.leaderboards import leaderboard, ranked_topologies
from benchmarks.reports.sweet_spots import USUAL_SLOWDOWN_PCT, curves_in, sweet_spot
from benchmarks.reports.trends import trend
from benchmarks.spec.import_fields import Told
from benchmarks.submission.retries import results_of
from benchmarks.workloads.registry import BUILT_IN

router = Router(tags=["Results"])
_PARTS: dict[str, Any] = {name: {"type": "string"} for name in vars(Told())}
_PARTS["file"] = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"multipart/form-data": {"schema": {"type": "object", "properties": _PARTS}}}


class Compared(Schema):
    requests: str = Field("", description="Numbers, such as 3,4. The first is the reference.")
    runs: str = ""
    across: str = Field("", description="The field to compare, such as stack; or all.")
    reference: str = Field("", description="A run: it, or its request, is the reference.")


class Ranking(Schema):
    topology: Words = Field(min_length=1)
    by: Literal["throughput", "per_joule", "cost_per_million", "per_price"] = "throughput"
    phase: Literal["training", "forward"] = "training"


class Tradeoff(Schema):
    slowdown: float = Field(USUAL_SLOWDOWN_PCT, ge=0, le=1000, description="More time, in percent.")
    phase: Literal["training", "forward"] = "training"


class Exclusion(Body):
    note: str = Field("", description="Why. It is required.")


class Correction(Body):
    date: str = Field("", description="YYYY-MM-DD.")
    gpu_model: str = Field("", description="The card's whole name, or cpu.")
    topology: str = Field("", description='A built-in network, or "logged" for the log\'s own.')


@router.get("/comparison", response=described(result_schemas.Comparison))
def compare(request: HttpRequest, query: Query[Compared]) -> HttpResponse:
    """One request alone compares its own runs."""
    only_known(request, query)
    return answer(comparison(selection_in(request)))


@router.get("/comparison.{extension}", response=described(None))
def download_comparison(
    request: HttpRequest, extension: str, query: Query[Compared]
) -> FileResponse:
    """As `xlsx`, `csv` or `json`."""
    only_known(request, query)
    return downloads.export_comparison(selection_in(request), extension)


@router.get("/runs/{int:run_id}/trend", response=described(result_schemas.Trend))
def get_trend(request: HttpRequest, run_id: int) -> HttpResponse:
    """The results of its configuration, card by card."""
    return answer(trend(visible_run(request, run_id), Run.objects.visible_to(signed_in(request))))


@router.get("/leaderboard", response=described(result_schemas.Leaderboard))
def get_leaderboard(request: HttpRequest, query: Query[Ranking]) -> HttpResponse:
    only_known(request, query)
    visible = Run.objects.visible_to(signed_in(request))
    topology = named("topology", query.topology, [*BUILT_IN, *ranked_topologies(visible)])
    return answer(leaderboard(visible, topology, query.by, query.phase))


@router.get(
    "/requests/{int:request_id}/sweet-spots", response=described(list[result_schemas.SweetSpot])
)
def get_sweet_spots(request: HttpRequest, request_id: int, query: Query[Tradeoff]) -> HttpResponse:
    """One for each network and card on which it swept power limits or clocks."""
    only_known(request, query)
    curves = curves_in(results_of(visible_request(request, request_id)), query.phase)
    return answer([sweet_spot(curve, query.phase, query.slowdown / 100) for curve in curves])


@router.post("/runs/{int:run_id}/exclusion", response=described(schemas.Run))
def exclude_run(request: HttpRequest, run_id: int, body: Exclusion) -> HttpResponse:
    """Keeps it out of comparisons, trends, leaderboards and baselines."""
    curation.exclude(visible_run(request, run_id), signed_in(request), body.note)
    return answer(run_document(visible_run(request, run_id)))


@router.delete("/runs/{int:run_id}/exclusion", response=described(schemas.Run))
def include_run(request: HttpRequest, run_id: int) -> HttpResponse:
    curation.include(visible_run(request, run_id), signed_in(request))
    return answer(run_document(visible_run(request, run_id)))


@router.post("/runs/{int:run_id}/baseline", response=described(schemas.Run))
def pin_baseline(request: HttpRequest, run_id: int) -> HttpResponse:
    """Later runs of its configuration on its card are held against it."""
    curation.pin(visible_run(request, run_id), signed_in(request))
    return answer(run_document(visible_run(request, run_id)))


@router.delete("/runs/{int:run_id}/baseline", response=described(schemas.Run))
def unpin_baseline(request: HttpRequest, run_id: int) -> HttpResponse:
    curation.unpin(visible_run(request, run_id), signed_in(request))
    return answer(run_document(visible_run(request, run_id)))


@router.post(
    "/imports",
    response=described(schemas.Request, 201),
    openapi_extra={"requestBody": {"content": _FORM}} | TAKES_A_KEY,
)
def import_old_logs(request: HttpRequest) -> HttpResponse:
    """A form with a part `file` for each log. The other parts say what the logs do not."""
    fields, files = form_in(request, MAX_RUNS)
    return created(
        request,
        Request,
        [fields, digests_of_files(request)],
        partial(import_logs, signed_in(request), files, fields),
        partial(request_answer, runs=True, status=201),
    )


@router.post("/requests/{int:request_id}/correction", response=described(schemas.Request))
def correct_import(request: HttpRequest, request_id: int, body: Correction) -> HttpResponse:
    """Corrects all of its runs, or none. What is left out stays as it is."""
    found = visible_request(request, request_id)
    correct(found, found.runs.all(), signed_in(request), body.model_dump())
    return request_answer(found, runs=True)


@router.post("/runs/{int:run_id}/correction", response=described(schemas.Run))
def correct_imported_run(request: HttpRequest, run_id: int, body: Correction) -> HttpResponse:
    """What is left out stays as it is."""
    run = visible_run(request, run_id)
    correct(run.request, [run], signed_in(request), body.model_dump())
    return answer(run_document(visible_run(request, run_id)))
