"""Who may see and do what. No other module asks whether a user is an administrator or an owner.

A rule about seeing is a condition on rows, so that it is applied where they are loaded.
"""

from typing import NamedTuple, Protocol

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet

from accounts.models import User


class Owned(Protocol):
    owner_id: int


class TeamWork(Owned, Protocol):
    team_id: int | None


class Audience(NamedTuple):
    """Who may see a private request, besides administrators: its team, or else its owner alone."""

    user_id: int | None = None
    team_id: int | None = None


class Reader(NamedTuple):
    """The facts about a user that go into the SQL of a rule about seeing. Teams and projects are
    read by the query itself, so SQL that was compiled for a reader can be kept."""

    user_id: int
    is_administrator: bool

    @classmethod
    def of(cls, user: User) -> "Reader":
        return cls(user.pk, may_administer(user))

    def as_user(self) -> User:
        """One who has only these facts, so that a rule can depend on no other."""
        return User(pk=self.user_id, is_superuser=self.is_administrator)


def audience_of(private: bool, owner_id: int, team_id: int | None) -> Audience | None:
    """None for a public request."""
    if not private:
        return None
    return Audience(team_id=team_id) if team_id else Audience(user_id=owner_id)


def audience_columns(request: str) -> tuple[str, str, str]:
    """The arguments of `audience_of`, for a query whose rows reach their request by this path."""
    return f"{request}__private", f"{request}__owner", f"{request}__team"


def readers_of(audience: Audience | None) -> QuerySet[User]:
    """The people who may see a request with this `Request.private_to` now."""
    active = User.objects.filter(is_active=True)
    if audience is None:
        return active
    members = User.objects.filter(memberships__team=audience.team_id).values("pk")
    named = Q(pk__in=members) if audience.team_id else Q(pk=audience.user_id)
    return active.filter(named | Q(is_superuser=True))


def readers_of_request(audience: Audience | None, project_id: int | None) -> QuerySet[User]:
    """As `readers_of`, for a request that may be a project's."""
    if project_id is None:
        return readers_of(audience)
    members = User.objects.filter(
        Q(projects=project_id) | Q(memberships__team__projects=project_id) | Q(is_superuser=True)
    )
    return readers_of(audience).filter(pk__in=members.values("pk"))


def webhooks_told_of(audience: Audience | None, team_id: int | None, project_id: int | None) -> Q:
    """The webhooks that get a request's events. A webhook stands for its team, or else for the
    whole lab, and gets only what every one of those people may see."""
    if project_id is not None and audience is None:
        return Q(team__projects=project_id)
    if team_id is None:
        return Q(pk__in=[]) if audience else Q(team=None)
    if project_id is not None:
        return Q(team=team_id, team__projects=project_id)
    return Q(team=team_id) if audience else Q(team=team_id) | Q(team=None)


def may_administer(user: object) -> bool:
    """Whether the user may steer the fleet, install stacks, register code and see all usage."""
    return isinstance(user, User) and user.is_superuser


def require_administrator(user: User) -> None:
    if not may_administer(user):
        raise PermissionDenied("Only an administrator can do this.")


def owns(user: User, request: Owned) -> bool:
    return user.pk == request.owner_id


def may_manage(user: User, request: TeamWork) -> bool:
    """Whether the user may cancel, retry, rename, hide, correct or delete the request, and pin or
    exclude its runs."""
    return may_administer(user) or _answers_for(user, request)


def _answers_for(user: User, request: TeamWork) -> bool:
    """A team's work stays with the team: its leads manage it, and its owner while a member."""
    if request.team_id is None:
        return owns(user, request)
    membership = user.memberships.filter(team=request.team_id).first()
    return membership is not None and (membership.lead or owns(user, request))


def require_manager(user: User, request: TeamWork, action: str) -> None:
    """`action` completes the refusal, as "cancel a request" does."""
    if not may_manage(user, request):
        who = "its owner, a lead of its team" if request.team_id else "its owner"
        raise PermissionDenied(f"Only {who} or an administrator can {action}.")


def require_publisher(user: User, request: TeamWork) -> None:
    if not (owns(user, request) or _answers_for(user, request)):
        who = "its owner or a lead of its team" if request.team_id else "its owner"
        raise PermissionDenied(f"Only {who} can make a request public.")


def may_share(user: User, request: TeamWork) -> bool:
    """Whether the user may show the request's report to people who have no account."""
    return _answers_for(user, request)


def may_lead(user: User, team_id: int) -> bool:
    """Whether the user may say who is in the team."""
    return may_administer(user) or user.memberships.filter(team=team_id, lead=True).exists()


def require_lead(user: User, team_id: int) -> None:
    if not may_lead(user, team_id):
        raise PermissionDenied("Only a lead of the team or an administrator can do this.")


def teams_visible_to(user: User) -> Q:
    return Q() if may_administer(user) else Q(pk__in=user.memberships.values("team"))


def in_a_team_of(user: User) -> Q:
    """For rows with a `team`. Memberships are read with the rows, so a change holds at once."""
    return Q(team__isnull=False, team__in=user.memberships.values("team"))


def requests_hidden_from(user: User) -> list[Q]:
    """Any one of these hides a request. They are apart so that each can be found by an index."""
    if may_administer(user):
        return [Q(deleted=True)]
    own = Q(owner=user, team=None) | in_a_team_of(user)
    other_projects = user.projects.model.objects.exclude(projects_visible_to(user))
    return [Q(private=True) & ~(own & Q(deleted=False)), Q(project__in=other_projects)]


def requests_hidden_from_work_of(private_to: Audience | None) -> Q:
    """The requests whose results must not inform a request with this `Request.private_to`.

    A deleted request is private too.
    """
    return Q(private=True) & ~(requests_of(private_to) if private_to else Q())


def requests_of(audience: Audience, path: str = "") -> Q:
    """The requests that would have this audience if they were private. `path` leads to the request
    from other rows, as "request__" does."""
    wanted: dict[str, object] = {"deleted": False, "team__isnull": audience.team_id is None}
    wanted |= {"team": audience.team_id} if audience.team_id else {"owner": audience.user_id}
    return Q(**{f"{path}{name}": value for name, value in wanted.items()})


def projects_visible_to(user: User) -> Q:
    """Whoever sees a project may run its code. Nobody else sees any of its requests, not even the
    owner of one. Its results inform no other work, since their keys have the project's name."""
    if may_administer(user):
        return Q()
    of_teams = user.projects.model.objects.filter(teams__in=user.memberships.values("team"))
    return Q(pk__in=user.projects.values("pk")) | Q(pk__in=of_teams.values("pk"))


def presets_visible_to(user: User) -> Q:
    """Whoever sees a preset may run it."""
    return Q(owner=user) | in_a_team_of(user)


def may_change_preset(user: User, preset: TeamWork) -> bool:
    return owns(user, preset) or _answers_for(user, preset)


def require_preset_keeper(user: User, preset: TeamWork) -> None:
    if not may_change_preset(user, preset):
        raise PermissionDenied("Only its owner or a lead of its team can change a preset.")


def stacks_visible_to(user: User) -> Q:
    """An install is visible with its stack."""
    return Q() if may_administer(user) else Q(enabled=True)


def simulations_visible_to(user: User) -> Q:
    """Only a user's own, because a simulation may be made from its owner's private runs."""
    return Q() if may_administer(user) else Q(owner=user)
