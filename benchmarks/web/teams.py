"""The list of teams, and a team's page: its month, its members, its work and its terms."""

import copy
from functools import partial

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.addresses import people_at
from accounts.editing import problems_shown_in
from accounts.idempotency import create_from_form
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.models import Request, Team
from benchmarks.people import teams
from benchmarks.people.team_forms import MemberForm, TeamForm
from benchmarks.reports.teams import team_answers
from benchmarks.spec.problems import InvalidRequest
from benchmarks.visible_rows import require_administrator, visible_team

_REQUESTS_LISTED = 15


@login_required
def team_list(http: HttpRequest) -> HttpResponse:
    return _list_page(http, TeamForm(label_suffix=""))


@require_POST
@login_required
def found(http: HttpRequest) -> HttpResponse:
    require_administrator(http)
    form = TeamForm(http.POST, label_suffix="")
    if form.is_valid():
        with problems_shown_in(form):
            create = partial(teams.found, form.cleaned_data, (), (), signed_in(http))
            return redirect(create_from_form(http, Team, create))
    return _list_page(http, form)


@login_required
def team_page(http: HttpRequest, team_id: int) -> HttpResponse:
    return _team_page(http, visible_team(http, team_id))


@require_POST
@login_required
def change(http: HttpRequest, team_id: int) -> HttpResponse:
    team = visible_team(http, team_id)
    require_administrator(http)
    # The form changes its instance, and the heading shows what is stored.
    form = TeamForm(http.POST, instance=copy.copy(team), label_suffix="")
    if form.is_valid():
        with problems_shown_in(form):
            changes = {name: form.cleaned_data[name] for name in form.changed_data}
            teams.change(copy.copy(team), changes, signed_in(http))
            messages.success(http, "Saved.")
            return redirect(team)
    return _team_page(http, team, terms_form=form)


@require_POST
@login_required
def dissolve(http: HttpRequest, team_id: int) -> HttpResponse:
    require_administrator(http)
    if not Team.objects.filter(pk=team_id, dissolved=True).exists():  # or it was sent twice
        team = visible_team(http, team_id)
        try:
            teams.dissolve(team, signed_in(http))
        except InvalidRequest as error:
            messages.error(http, error.problems[0].message)
            return redirect(team)
    messages.success(http, "The team is dissolved.")
    return redirect("teams")


@require_POST
@login_required
def add_member(http: HttpRequest, team_id: int) -> HttpResponse:
    team = visible_team(http, team_id)
    access_policy.require_lead(signed_in(http), team.pk)
    form = MemberForm(http.POST, label_suffix="")
    if form.is_valid():
        with problems_shown_in(form):
            [user] = people_at([form.cleaned_data["address"]], "address")
            teams.add(team, user, signed_in(http), lead=form.cleaned_data["lead"] or None)
            messages.success(http, f"{user} is in the team.")
            return redirect(team)
    return _team_page(http, team, member_form=form)


@require_POST
@login_required
def set_role(http: HttpRequest, team_id: int, member_id: int) -> HttpResponse:
    team = visible_team(http, team_id)
    access_policy.require_lead(signed_in(http), team.pk)
    if user := team.members.filter(pk=member_id).first():  # an old page brings nobody back
        teams.add(team, user, signed_in(http), lead=http.POST.get("role") == "lead")
    return redirect(team)


@require_POST
@login_required
def remove_member(http: HttpRequest, team_id: int, member_id: int) -> HttpResponse:
    team, by = visible_team(http, team_id), signed_in(http)
    if member_id != by.pk:
        access_policy.require_lead(by, team.pk)
    if membership := team.memberships.filter(user=member_id).first():
        teams.remove(team, membership.user, by)
        messages.success(http, f"{membership.user} is no longer in {team}.")
        if membership.by_group:
            again = f"They rejoin at their next sign-on while they are in the group {team.group}."
            messages.warning(http, again)
    return redirect("teams" if member_id == by.pk else team)


def _list_page(http: HttpRequest, form: TeamForm) -> HttpResponse:
    listed = team_answers(Team.objects.visible_to(signed_in(http)))
    return render(http, "teams/teams.html", {"teams": listed, "form": form})


def _team_page(http: HttpRequest, team: Team, **forms: object) -> HttpResponse:
    user = signed_in(http)
    requests = Request.objects.visible_to(user).filter(team=team).select_related("owner")
    context = {
        "team": team_answers([team])[0],
        "memberships": team.memberships.select_related("user").order_by("-lead", "user__email"),
        "may_lead": access_policy.may_lead(user, team.pk),
        "requests": requests.defer("asked").order_by("-pk")[:_REQUESTS_LISTED],
        "presets": team.presets.filter(access_policy.presets_visible_to(user)).defer("fields"),
        "projects": team.projects.all(),
        "member_form": MemberForm(label_suffix=""),
        "terms_form": TeamForm(instance=team, label_suffix=""),
    }
    return render(http, "teams/team.html", context | forms)
