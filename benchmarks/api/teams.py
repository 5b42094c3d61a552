"""Teams. Administrators found them and set their terms; leads say who is in them."""

from decimal import Decimal
from functools import partial

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from ninja import Router
from pydantic import Field

from accounts.addresses import people_at
from accounts.models import User
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.answers import teams as answers
from benchmarks.api.idempotency import created
from benchmarks.api.request_schema import TAKES_A_KEY
from benchmarks.api.responses import Body, Words, answer, described
from benchmarks.models import Team
from benchmarks.models.transitions import scheduling_lock
from benchmarks.people import teams
from benchmarks.reports.teams import team_answers
from benchmarks.spec.problems import InvalidRequest, Problem
from benchmarks.visible_rows import require_administrator, visible_team

router = Router(tags=["Teams"])

_MOST_MEMBERS = 5000


class TeamChange(Body):
    name: Words = ""
    members: list[Words] | None = Field(None, max_length=_MOST_MEMBERS, description="Addresses.")
    leads: list[Words] | None = Field(None, max_length=_MOST_MEMBERS, description="Members too.")
    monthly_budget: Decimal | None = Field(None, description="Money. Null is no limit.")
    monthly_gpu_hours: Decimal | None = None
    share: int = 1
    group: Words | None = Field(None, description="At the sign-on provider.")


@router.get("/teams", response=described(list[answers.Team]))
def list_teams(request: HttpRequest) -> HttpResponse:
    """Your own. Administrators get all."""
    return answer(team_answers(Team.objects.visible_to(signed_in(request))))


@router.post("/teams", response=described(answers.Team, 201), openapi_extra=TAKES_A_KEY)
def found_team(request: HttpRequest, given: TeamChange) -> HttpResponse:
    """For administrators. Only `name` is required."""
    require_administrator(request)
    terms = _checked({"name": given.name, **_terms(given)})
    members, leads = _people(given.members, "members"), _people(given.leads, "leads")
    found = partial(teams.found, terms, members or (), leads or (), signed_in(request))
    return created(request, Team, [given.model_dump()], found, partial(_answer, status=201))


@router.get("/teams/{int:team_id}", response=described(answers.Team))
def get_team(request: HttpRequest, team_id: int) -> HttpResponse:
    return _answer(visible_team(request, team_id))


@router.patch("/teams/{int:team_id}", response=described(answers.Team))
def change_team(request: HttpRequest, team_id: int, given: TeamChange) -> HttpResponse:
    """A lead may give `members` and `leads`, which replace the stored lists. The other fields are
    for administrators."""
    team, user = visible_team(request, team_id), signed_in(request)
    access_policy.require_lead(user, team.pk)
    if terms := _terms(given):
        require_administrator(request)
    members, leads = _people(given.members, "members"), _people(given.leads, "leads")
    with scheduling_lock():
        teams.change(team, _checked(terms), user)
        teams.set_members(team, members, leads, user)
    return _answer(team)


@router.delete("/teams/{int:team_id}", response=described(None, 204))
def dissolve_team(request: HttpRequest, team_id: int) -> HttpResponse:
    """For administrators. Its requests and its usage stay; its presets and webhooks go."""
    team = visible_team(request, team_id)
    require_administrator(request)
    teams.dissolve(team, signed_in(request))
    return HttpResponse(status=204)


@router.put("/teams/{int:team_id}/members/{address}", response=described(answers.Team))
def add_member(
    request: HttpRequest, team_id: int, address: Words, lead: bool | None = None
) -> HttpResponse:
    """For its leads and administrators. `lead` also changes the role of a present member."""
    team = visible_team(request, team_id)
    access_policy.require_lead(signed_in(request), team.pk)
    [user] = people_at([address], "address")
    teams.add(team, user, signed_in(request), lead=lead)
    return _answer(team)


@router.delete("/teams/{int:team_id}/members/{address}", response=described(None, 204))
def remove_member(request: HttpRequest, team_id: int, address: Words) -> HttpResponse:
    """For its leads and administrators, and for a member who leaves."""
    team, by = visible_team(request, team_id), signed_in(request)
    if address.lower() != by.email:
        access_policy.require_lead(by, team.pk)
    [user] = people_at([address], "address")
    teams.remove(team, user, by)
    return HttpResponse(status=204)


def _answer(team: Team, status: int = 200) -> HttpResponse:
    return answer(team_answers([team])[0], status)


def _people(addresses: list[str] | None, field: str) -> list[User] | None:
    return None if addresses is None else people_at(addresses, field)


def _terms(given: TeamChange) -> dict[str, object]:
    terms = given.model_dump(include=set(teams.TERMS), exclude_unset=True)
    if "group" in terms:
        terms["group"] = (given.group or "").strip()
    return terms


def _checked(terms: dict[str, object]) -> dict[str, object]:
    try:
        Team(**terms).clean_fields(exclude=[name for name in teams.TERMS if name not in terms])
    except ValidationError as error:
        raise InvalidRequest(
            Problem(name, message)
            for name, messages in error.message_dict.items()
            for message in messages
        ) from None
    return terms
