"""Accepting a host."""

from functools import partial

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router, Schema
from pydantic import Field

from accounts.views import signed_in
from benchmarks.acceptance.evidence import Level
from benchmarks.acceptance_rounds import advancing, weekly
from benchmarks.acceptance_rounds.failed_cards import take_out_of_service
from benchmarks.acceptance_rounds.starting import start
from benchmarks.answers import acceptances as answers
from benchmarks.answers.base import Page
from benchmarks.api.idempotency import created
from benchmarks.api.request_schema import TAKES_A_KEY
from benchmarks.api.responses import Paging, Words, answer, described, page
from benchmarks.api.times_of_day import Weekday, time_of_day
from benchmarks.models import Acceptance
from benchmarks.reports.acceptance_report import report_file
from benchmarks.reports.acceptances import acceptance_answer, brief_answer
from benchmarks.visible_rows import ended, host_named, require_administrator, visible_acceptance

router = Router(tags=["Acceptance"])


class Terms(Schema):
    host: Words
    level: Level = Level.QUICK
    stack: Words = Field("", description="A PyTorch stack, in place of the usual one.")
    engine: Words = Field("", description="docker or local.")


class Listing(Paging):
    host: Words = ""


class Weekly(Schema):
    weekday: Weekday = "sunday"
    at: Words = Field("02:00", description="HH:MM, in your time zone.")


@router.post("/acceptances", response=described(answers.Acceptance, 201), openapi_extra=TAKES_A_KEY)
def start_acceptance(request: HttpRequest, terms: Query[Terms]) -> HttpResponse:
    """For administrators. The host finishes its running trials, and starts nothing else."""
    require_administrator(request)
    host = host_named(terms.host)
    return created(
        request,
        Acceptance,
        [terms.model_dump()],
        partial(start, signed_in(request), host, terms.level, terms.stack, terms.engine),
        lambda acceptance: answer(acceptance_answer(acceptance), 201),
    )


@router.get("/acceptances", response=described(Page[answers.AcceptanceInBrief]))
def list_acceptances(request: HttpRequest, listing: Query[Listing]) -> HttpResponse:
    rows = Acceptance.objects.in_brief()
    if listing.host:
        rows = rows.filter(host=host_named(listing.host))
    return page(request, listing, rows, lambda found: map(brief_answer, found))


@router.get("/acceptances/{int:acceptance_id}", response=described(answers.Acceptance))
def get_acceptance(request: HttpRequest, acceptance_id: int) -> HttpResponse:
    return answer(acceptance_answer(visible_acceptance(request, acceptance_id)))


@router.get("/acceptances/{int:acceptance_id}/report.html", response=described(None))
def get_acceptance_report(request: HttpRequest, acceptance_id: int) -> HttpResponse:
    """One HTML file, which loads nothing else."""
    return report_file(ended(visible_acceptance(request, acceptance_id)))


@router.post("/acceptances/{int:acceptance_id}/cancel", response=described(answers.Acceptance))
def cancel_acceptance(request: HttpRequest, acceptance_id: int) -> HttpResponse:
    """For administrators. It ends within seconds, with verdicts on what it has seen."""
    require_administrator(request)
    advancing.cancel(acceptance := visible_acceptance(request, acceptance_id), signed_in(request))
    return answer(acceptance_answer(acceptance))


@router.post("/acceptances/{int:acceptance_id}/take-out", response=described(list[str]))
def take_failed_cards_out(request: HttpRequest, acceptance_id: int) -> HttpResponse:
    """For administrators: quarantines its failed cards. Answers with those that were in service."""
    require_administrator(request)
    acceptance = ended(visible_acceptance(request, acceptance_id))
    return answer([card.pk for card in take_out_of_service(acceptance, signed_in(request))])


@router.put("/acceptances/{int:acceptance_id}/weekly", response=described(answers.WeeklyAcceptance))
def repeat_acceptance(
    request: HttpRequest, acceptance_id: int, when: Query[Weekly]
) -> HttpResponse:
    """For administrators: repeats it every week, in place of any schedule that its host had."""
    require_administrator(request)
    like, at = visible_acceptance(request, acceptance_id), time_of_day(when.at)
    made = weekly.repeat_weekly(like, when.weekday, at, signed_in(request))
    return answer(answers.WeeklyAcceptance.read(made, host=like.host.name, at=f"{at:%H:%M}"))


@router.delete("/acceptances/{int:acceptance_id}/weekly", response=described(None, 204))
def stop_repeating_acceptance(request: HttpRequest, acceptance_id: int) -> HttpResponse:
    """For administrators: ends its host's schedule."""
    require_administrator(request)
    weekly.stop_repeating(visible_acceptance(request, acceptance_id).host, signed_in(request))
    return HttpResponse(status=204)
