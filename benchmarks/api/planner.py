"""The planner's simulations."""

from functools import partial

from django.http import FileResponse, HttpRequest, HttpResponse
from ninja import Query, Router

from accounts.idempotency import digests_of_files
from accounts.views import signed_in
from benchmarks.answers import accounts as answers
from benchmarks.answers.base import Page
from benchmarks.api.bodies import fields_in, form_in
from benchmarks.api.idempotency import created
from benchmarks.api.request_schema import TAKES_A_KEY
from benchmarks.api.responses import Paging, answer, described, page
from benchmarks.models import Simulation
from benchmarks.reports import downloads
from benchmarks.visible_rows import own_simulation

router = Router(tags=["Planner"])
_BODY = {
    "content": {
        kind: {"schema": {"type": "object"}} for kind in ("application/json", "multipart/form-data")
    }
}


@router.post(
    "/simulations",
    response=described(answers.SimulationSummary, 201),
    openapi_extra={"requestBody": _BODY} | TAKES_A_KEY,
)
def start_simulation(request: HttpRequest) -> HttpResponse:
    """JSON, or a form with a `file` of jobs.

    Fields: `source` (offline, online, file or history), `seed`, `load`, `days`, `allowance`,
    `gpus`, `gpus_per_node`, `idle_w`, `turn_on`, `sleep`, `sleep_after`, `dvfs`, `theta`, `policy`.
    """
    from benchmarks.simulations import intake

    as_form = request.content_type == "multipart/form-data"
    fields, files = form_in(request, most_files=1) if as_form else (fields_in(request), [])
    return created(
        request,
        Simulation,
        [fields, digests_of_files(request)],
        partial(intake.start_simulation, signed_in(request), fields, next(iter(files), None)),
        lambda made: answer(answers.SimulationSummary.read(made), 201),
    )


@router.get("/simulations", response=described(Page[answers.SimulationSummary]))
def list_simulations(request: HttpRequest, paging: Query[Paging]) -> HttpResponse:
    own = signed_in(request).simulations.defer("results").order_by("-pk")
    return page(request, paging, own, lambda rows: list(map(answers.SimulationSummary.read, rows)))


@router.get("/simulations/{int:simulation_id}", response=described(answers.Simulation))
def get_simulation(request: HttpRequest, simulation_id: int) -> HttpResponse:
    return answer(answers.Simulation.read(own_simulation(request, simulation_id)))


@router.delete("/simulations/{int:simulation_id}", response=described(None, 204))
def delete_simulation(request: HttpRequest, simulation_id: int) -> HttpResponse:
    """One that is running is stopped."""
    own_simulation(request, simulation_id).delete()
    return HttpResponse(status=204)


@router.get("/simulations/{int:simulation_id}/{name}.csv", response=described(None))
def download_simulation_file(request: HttpRequest, simulation_id: int, name: str) -> FileResponse:
    """`jobs`, or the schedule of a policy such as `best`."""
    return downloads.simulation_file(own_simulation(request, simulation_id), name)
