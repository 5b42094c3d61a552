"""Comparing results, following them over time, and bringing old ones."""

from functools import partial
from typing import Literal

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import Query, Router, Schema
from pydantic import Field

from accounts.idempotency import digests_of_files
from accounts.views import signed_in
from benchmarks.answers import results as answers
from benchmarks.answers import runs as run_answers
from benchmarks.answers.scaling import Scaling
from benchmarks.answers.sizing import Goal, Sizing
from benchmarks.api.bodies import form_in, request_answer
from benchmarks.api.exports import FILE_OR_LATER, file_in_the_end
from benchmarks.api.idempotency import created
from benchmarks.api.request_schema import TAKES_A_KEY
from benchmarks.api.responses import Body, Words, answer, described, named
from benchmarks.editing import pins_and_exclusions
from benchmarks.exports.orders import comparison_order
from benchmarks.imports.corrections import correct
from benchmarks.imports.intake import import_logs
from benchmarks.log_readers import MAX_RUNS
from benchmarks.lookup.selections import selection_in
from benchmarks.metrics import full_name
from benchmarks.models import Request, Run
from benchmarks.reports.comparisons import comparison
from benchmarks.reports.leaderboards import latest_results, leaderboard, ranked_topologies
from benchmarks.reports.runs import metric_names, run_answer
from benchmarks.reports.scaling import scalings
from benchmarks.reports.sizing import rankings
from benchmarks.reports.sweet_spots import USUAL_SLOWDOWN_PCT, curves_in, sweet_spot
from benchmarks.reports.trends import trend
from benchmarks.spec.import_fields import Told
from benchmarks.spec.names import WORKLOAD, one_topology
from benchmarks.spec.problems import refusal
from benchmarks.submission.retries import results_of, runs_to_rank
from benchmarks.visible_rows import visible_request, visible_run
from benchmarks.workloads.registry import BUILT_IN

router = Router(tags=["Results"])
_PARTS: dict[str, object] = {name: {"type": "string"} for name in (*vars(Told()), WORKLOAD)}
_PARTS["file"] = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"multipart/form-data": {"schema": {"type": "object", "properties": _PARTS}}}


class Compared(Schema):
    requests: str = Field("", description="Numbers, such as 3,4. The first is the reference.")
    runs: str = ""
    across: str = Field("", description="The field to compare, such as stack; or all.")
    reference: str = Field("", description="A run: it, or its request, is the reference.")


class OfTraffic(Schema):
    by: Goal | None = Field(None, description="By default, the first that all of them have.")
    traffic: float | None = Field(None, gt=0, le=1e9, description="Requests a second to serve.")


class OfAMetric(Schema):
    metric: Words = Field("", description="By default the headline.")
    phase: Literal["training", "forward"] | None = Field(None, description="For its throughput.")

    def name_among(self, measured: list[str]) -> str:
        """The metric that is asked for, or blank. One that is not `measured` is refused."""
        if self.metric and self.phase:
            raise refusal("metric", "Give a metric or a phase, not both.")
        return full_name(self.phase or "") or named("metric", full_name(self.metric), measured)


class Ranking(OfAMetric):
    topology: Words = Field("", description="It or workload is required.")
    workload: Words = Field("", description="Another name for topology.")
    by: answers.RankedBy = Field(answers.RankedBy.VALUE, description="throughput: its own value.")


class Tradeoff(OfAMetric):
    slowdown: float = Field(
        USUAL_SLOWDOWN_PCT, ge=0, le=1000, description="In percent: more time, or a worse value."
    )


class Exclusion(Body):
    note: str = Field("", description="Why. It is required.")


class Correction(Body):
    date: str = Field("", description="YYYY-MM-DD.")
    gpu_model: str = Field("", description="The card's whole name, or cpu.")
    topology: str = Field("", description='A built-in network, or "logged" for the log\'s own.')
    workload: str = Field("", description="Another name for topology.")


@router.get("/comparison", response=described(answers.Comparison))
def compare(request: HttpRequest, query: Query[Compared]) -> HttpResponse:
    """One request alone compares its own runs."""
    return answer(comparison(selection_in(request)))


@router.get("/comparison.{extension}", response=FILE_OR_LATER)
def download_comparison(
    request: HttpRequest, extension: str, query: Query[Compared]
) -> HttpResponseBase:
    """As a report in one `html` file, or as `xlsx`, `csv` or `json`."""
    return file_in_the_end(request, comparison_order(selection_in(request), extension))


@router.get("/runs/{int:run_id}/trend", response=described(answers.Trend))
def get_trend(request: HttpRequest, run_id: int) -> HttpResponse:
    """The results of its configuration, card by card."""
    return answer(trend(visible_run(request, run_id), Run.objects.visible_to(signed_in(request))))


@router.get("/leaderboard", response=described(answers.Leaderboard))
def get_leaderboard(request: HttpRequest, query: Query[Ranking]) -> HttpResponse:
    visible = Run.objects.visible_to(signed_in(request))
    if not (wanted := one_topology(query.topology, query.workload)):
        raise refusal("topology", "Name the workload whose results are ranked.")
    topology = named("topology", wanted, [*BUILT_IN, *ranked_topologies(visible)])
    results = latest_results(visible, topology)
    board = leaderboard(topology, results, query.name_among(metric_names(results)), query.by)
    if query.by != answers.RankedBy.VALUE and not all(one.metric.is_speed for one in board.tables):
        raise refusal("by", f"Only a rate can be ranked so, and {board.metric} is none.")
    return answer(board)


@router.get("/requests/{int:request_id}/sweet-spots", response=described(list[answers.SweetSpot]))
def get_sweet_spots(request: HttpRequest, request_id: int, query: Query[Tradeoff]) -> HttpResponse:
    """One for each network and card on which it swept power limits or clocks."""
    results = results_of(visible_request(request, request_id))
    name = query.name_among(measured := metric_names(results)) or next(iter(measured), "")
    curves = curves_in(results, name)
    return answer([sweet_spot(curve, name, query.slowdown / 100) for curve in curves])


@router.get("/requests/{int:request_id}/scaling", response=described(list[Scaling]))
def get_scaling(request: HttpRequest, request_id: int, query: Query[OfAMetric]) -> HttpResponse:
    """One for each set of its results that differ only in `gpus`."""
    results = results_of(visible_request(request, request_id))
    asked = query.name_among(metric_names(results))
    names = [asked] if asked else dict.fromkeys(run.headline for run in results)
    return answer([one for name in names for one in scalings(results, name)])


@router.get("/requests/{int:request_id}/ranking", response=described(list[Sizing]))
def get_ranking(request: HttpRequest, request_id: int, query: Query[OfTraffic]) -> HttpResponse:
    """Of its searches for the highest rate: one for each model, traffic and targets."""
    runs = runs_to_rank(visible_request(request, request_id))
    return answer(rankings(runs, query.by, query.traffic))


@router.post("/runs/{int:run_id}/exclusion", response=described(run_answers.Run))
def exclude_run(request: HttpRequest, run_id: int, body: Exclusion) -> HttpResponse:
    """Keeps it out of comparisons, trends, leaderboards and baselines."""
    pins_and_exclusions.exclude(visible_run(request, run_id), signed_in(request), body.note)
    return answer(run_answer(visible_run(request, run_id)))


@router.delete("/runs/{int:run_id}/exclusion", response=described(run_answers.Run))
def include_run(request: HttpRequest, run_id: int) -> HttpResponse:
    pins_and_exclusions.include(visible_run(request, run_id), signed_in(request))
    return answer(run_answer(visible_run(request, run_id)))


@router.post("/runs/{int:run_id}/baseline", response=described(run_answers.Run))
def pin_baseline(request: HttpRequest, run_id: int) -> HttpResponse:
    """Later runs of its configuration on its card are held against it."""
    pins_and_exclusions.pin(visible_run(request, run_id), signed_in(request))
    return answer(run_answer(visible_run(request, run_id)))


@router.delete("/runs/{int:run_id}/baseline", response=described(run_answers.Run))
def unpin_baseline(request: HttpRequest, run_id: int) -> HttpResponse:
    pins_and_exclusions.unpin(visible_run(request, run_id), signed_in(request))
    return answer(run_answer(visible_run(request, run_id)))


@router.post(
    "/imports",
    response=described(run_answers.Request, 201),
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


@router.post("/requests/{int:request_id}/correction", response=described(run_answers.Request))
def correct_import(request: HttpRequest, request_id: int, body: Correction) -> HttpResponse:
    """Corrects all of its runs, or none. What is left out stays as it is."""
    found = visible_request(request, request_id)
    correct(found, found.runs.all(), signed_in(request), body.model_dump())
    return request_answer(found, runs=True)


@router.post("/runs/{int:run_id}/correction", response=described(run_answers.Run))
def correct_imported_run(request: HttpRequest, run_id: int, body: Correction) -> HttpResponse:
    """What is left out stays as it is."""
    run = visible_run(request, run_id)
    correct(run.request, [run], signed_in(request), body.model_dump())
    return answer(run_answer(visible_run(request, run_id)))
