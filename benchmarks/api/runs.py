"""Finding runs, and what each has produced."""

from collections.abc import Iterator
from typing import Literal

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from ninja import Query, Router, Schema
from pydantic import Field

from accounts.models import User
from accounts.views import signed_in
from benchmarks.analysis import telemetry
from benchmarks.analysis.regressions import Standing
from benchmarks.analysis.steps import times_in
from benchmarks.analysis.verdicts import Verdict
from benchmarks.answers import runs as run_answers
from benchmarks.answers.base import Page
from benchmarks.api.bodies import submitted_again
from benchmarks.api.exports import FILE_OR_LATER, file_in_the_end
from benchmarks.api.requests import CREATED, TAKES_OVERRIDES, owner_named
from benchmarks.api.responses import (
    Id,
    Paging,
    Since,
    Words,
    answer,
    described,
    named,
    page,
)
from benchmarks.dispatch.endings import cancel_run as cancel
from benchmarks.dispatch.queue_forecast import expectation_of
from benchmarks.exports.orders import history_order
from benchmarks.lookup.search import search_runs
from benchmarks.metrics import TIMED_PHASES
from benchmarks.models import (
    Chunk,
    Host,
    RegisteredWorkload,
    Run,
    RunQuerySet,
    Stack,
    State,
    TelemetryBlock,
    Trial,
)
from benchmarks.models.requests import request_ids_hidden_from
from benchmarks.models.run_queries import with_trials
from benchmarks.models.transitions import one_moment
from benchmarks.reasons import Reason
from benchmarks.reports import downloads
from benchmarks.reports.run_cards import health_in
from benchmarks.reports.runs import (
    answers_of_runs,
    digests_of,
    packages_of,
    run_answer,
    whole_run_answer,
)
from benchmarks.spec.names import one_topology
from benchmarks.spec.problems import refusal
from benchmarks.visible_rows import canceller, repeatable, visible_run
from benchmarks.workloads.frameworks import STACK_FRAMEWORKS
from benchmarks.workloads.registry import on_offer

router = Router(tags=["Runs"])


class Choice(Schema):
    q: Words = Field("", description="Words, as in the history page's search.")
    state: list[
        Literal[
            State.QUEUED,
            State.PREPARING,
            State.RUNNING,
            State.SUCCEEDED,
            State.FAILED,
            State.CANCELLED,
        ]
    ] = []
    reason: Words = Field("", description="Why it failed, such as out_of_memory.")
    request: Id | None = None
    owner: Words = Field("", description='An address, or "me".')
    framework: Words = ""
    topology: Words = ""
    workload: Words = Field("", description="Another name for topology.")
    stack: Words = ""
    device: Words = Field("", description="Part of its device's model.")
    host: Words = ""
    verdict: Verdict | None = None
    standing: Standing | None = None
    since: Since | None = Field(None, description="A date or time; in UTC unless it has an offset.")


class Filters(Choice, Paging):
    pass


@router.get("/runs", response=described(Page[run_answers.Run]))
def list_runs(request: HttpRequest, filters: Query[Filters]) -> HttpResponse:
    ids = _chosen(request, filters).values_list("pk", flat=True)
    is_filtered = any(getattr(filters, name) for name in Choice.model_fields)
    count = None if is_filtered else _count_visible(signed_in(request))
    return page(request, filters, ids, answers_of_runs, count)


def _count_visible(user: User) -> int:
    """To take the hidden runs from all is several times quicker than to test each run."""
    hidden = Run.objects.filter(request__in=request_ids_hidden_from(user))
    with one_moment():
        return Run.objects.count() - hidden.count()


@router.get("/runs.{extension}", response=FILE_OR_LATER)
def download_runs(request: HttpRequest, extension: str, filters: Query[Choice]) -> HttpResponseBase:
    """All that the filters leave, as `xlsx`, `csv` or `json`."""
    ids = list(_chosen(request, filters).values_list("pk", flat=True))
    return file_in_the_end(request, history_order(ids, request.GET, extension))


def _chosen(request: HttpRequest, filters: Choice) -> RunQuerySet:
    rows = Run.objects.visible_to(signed_in(request))
    wanted = {
        "state__in": filters.state,
        "request": filters.request,
        "request__owner__email": owner_named(request, filters.owner),
        "framework": named("framework", filters.framework, STACK_FRAMEWORKS),
        "topology": named(
            "topology", one_topology(filters.topology, filters.workload), _topologies(rows)
        ),
        "reason": named("reason", filters.reason, (reason.value for reason in Reason)),
        "stack__name": named("stack", filters.stack, Stack.objects.values_list("name", flat=True)),
        "device_model__icontains": filters.device,
        "verdict": filters.verdict,
        "standing": filters.standing,
        "device__host__name": named(
            "host", filters.host, Host.objects.values_list("name", flat=True)
        ),
        "request__created_at__gte": filters.since,
    }
    rows = rows.filter(**{name: value for name, value in wanted.items() if value})
    rows = rows.filter(state=State.SUCCEEDED) if filters.verdict else rows
    return search_runs(rows, filters.q).order_by("-pk")


@router.get("/runs/{int:run_id}", response=described(run_answers.RunDetail))
def get_run(request: HttpRequest, run_id: int) -> HttpResponse:
    run = visible_run(request, run_id)
    with_trials([run])
    packages = packages_of(digests_of(run))
    place = expectation.place if (expectation := expectation_of(run)) else None
    health = [record for trial in run.all_trials for record in health_in(trial)]
    more = {"place": place, "packages": packages, "health": health}
    return answer(whole_run_answer(run, run_answers.RunDetail, **more))


@router.post("/runs/{int:run_id}/cancel", response=described(run_answers.Run))
def cancel_run(request: HttpRequest, run_id: int) -> HttpResponse:
    run = visible_run(request, run_id)
    cancel(run, canceller(request, run.request, f"Cancel run {run.pk}"))
    return answer(run_answer(visible_run(request, run_id)))


@router.post("/runs/{int:run_id}/again", response=CREATED, openapi_extra=TAKES_OVERRIDES)
def submit_run_again(request: HttpRequest, run_id: int, runs: bool = True) -> HttpResponse:
    """A run that was measured keeps its GPU model, stack and engine."""
    fields = repeatable(visible_run(request, run_id)).fields_to_repeat(signed_in(request))
    return submitted_again(request, runs, fields)


@router.post("/runs/{int:run_id}/half-batch", response=CREATED, openapi_extra=TAKES_OVERRIDES)
def submit_run_at_half_the_batch(
    request: HttpRequest, run_id: int, runs: bool = True
) -> HttpResponse:
    if not (
        fields := repeatable(visible_run(request, run_id)).fields_at_half_batch(signed_in(request))
    ):
        raise refusal("batch_size", f"A smaller batch would not help run {run_id}.")
    return submitted_again(request, runs, fields)


@router.get("/runs/{int:run_id}/log", response=described(None))
def get_log(
    request: HttpRequest,
    run_id: int,
    trial: int | None = None,
    offset: int = Query(0, ge=0, lt=2**62),  # type: ignore[type-arg]
) -> HttpResponse:
    """Plain text from byte `offset` on, of the latest trial or the one named.

    Before the first trial it is the log of the install that the run waits for.
    """
    run = visible_run(request, run_id)
    return downloads.log(run, _trial(run, trial), offset)


@router.get("/runs/{int:run_id}/telemetry", response=described(dict[str, list[float | None]]))
def get_telemetry(
    request: HttpRequest, run_id: int, trial: int | None = None, device: Words = ""
) -> HttpResponse:
    """Equally long lists; null is a missing reading. Without a `device`, those of its first."""
    found = _trial(visible_run(request, run_id), trial)
    cards = found.cards_read if found else []
    if device and device not in cards:
        raise Http404(f"Run {run_id} has no readings of that device in this trial.")
    series = telemetry.readings_of(cards.index(device) if device else 0)
    return answer(TelemetryBlock.read(found, series=series) if found else telemetry.join([]))


@router.get("/runs/{int:run_id}/steps", response=described(dict[str, list[float]]))
def get_steps(request: HttpRequest, run_id: int, trial: int | None = None) -> HttpResponse:
    """The seconds of each step, by timed phase."""
    found = _trial(visible_run(request, run_id), trial)
    events = Chunk.events(found) if found else []
    return answer({phase: list(times_in(events, phase)) for phase in TIMED_PHASES})


@router.get("/runs/{int:run_id}/profile.zip", response=described(None))
def download_profile(request: HttpRequest, run_id: int) -> HttpResponse:
    return downloads.profile(visible_run(request, run_id))


@router.get("/runs/{int:run_id}/model.prototxt", response=described(None))
def download_model(request: HttpRequest, run_id: int) -> HttpResponse:
    return downloads.prototxt(visible_run(request, run_id))


def _topologies(visible: RunQuerySet) -> Iterator[str]:
    yield from (
        *on_offer({}),
        *RegisteredWorkload.objects.filter(enabled=True).values_list("name", flat=True),
    )
    names = visible.order_by().values_list("topology", flat=True)
    yield from names.filter(imported=True).distinct()
    yield from names.filter(definition__isnull=False).distinct()


def _trial(run: Run, number: int | None) -> Trial | None:
    trial = run.trial_numbered(number)
    if trial is None and number is not None:
        raise Http404(f"Run {run.pk} has no trial {number}; its trials are numbered from 1.")
    return trial
