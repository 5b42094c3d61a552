"""Registering, changing and removing a project, each with its audit entry."""

from collections.abc import Mapping
from typing import Annotated

from django.core.exceptions import ValidationError
from pydantic import AfterValidator, BeforeValidator, Field

from accounts import audit
from accounts.addresses import people_at
from accounts.models import User
from benchmarks.models import Project, Team
from benchmarks.models.projects import DEFAULT_SIZE_LIMIT
from benchmarks.models.transitions import scheduling_lock
from benchmarks.projects import history
from benchmarks.repositories.git import GitError
from benchmarks.repositories.remotes import Remote
from benchmarks.spec import values
from benchmarks.spec.problems import refusal, refused_as, unknown
from benchmarks.workload_registration import Entry, Texts, read_entry, storable

_Text = Annotated[str, AfterValidator(storable), AfterValidator(str.strip)]
_TextOrNull = Annotated[_Text, BeforeValidator(lambda value: "" if value is None else value)]


class ProjectEntry(Entry):
    name: _Text = Field(max_length=60, description="What requests give. It cannot be changed.")
    url: _Text = Field(max_length=1000, description="Anything that git clones.")
    credential: _TextOrNull = Field(
        "",
        max_length=20_000,
        description="A token or user:password for https, or an SSH key. No answer has it.",
    )
    members: Texts = Field((), description="By address.")
    teams: Texts = Field((), description="By name. Their members are members too.")
    default_branch: _TextOrNull = Field(
        "", max_length=200, description="Blank asks the repository."
    )
    local_engine: bool = Field(False, description="Whether its code may run outside Docker.")
    max_size_bytes: int = Field(DEFAULT_SIZE_LIMIT, gt=0, le=2**50, description="With its history.")


def as_registered(project: Project) -> dict[str, object]:
    """Its entry, without the credential."""
    own = ProjectEntry.model_fields.keys() - {"credential", "members", "teams"}
    members = sorted(member.email for member in project.members.all())
    people = {"members": members, "teams": sorted(team.name for team in project.teams.all())}
    return {name: getattr(project, name) for name in sorted(own)} | people


def register(given: Mapping[str, object], by: User, **marks: object) -> Project:
    """`marks` are further columns of the new row. Raises InvalidRequest."""
    project = Project(**marks)
    members, teams = _apply(project, read_entry(ProjectEntry, given), given)
    check_reachable(project)
    with scheduling_lock():
        _check_name(project)
        project.save()
        project.members.set(members)
        project.teams.set(teams)
        audit.record(by, project, "Registered.")
    return project


def change(project: Project, given: Mapping[str, object], by: User) -> None:
    """A list replaces the stored one. Raises InvalidRequest, and then changes nothing."""
    before, credential = as_registered(project), project.credential
    entry = read_entry(ProjectEntry, {**before, **given})
    if entry.name != project.name:
        raise refusal("name", "It cannot be changed, since requests and baselines go by it.")
    members, teams = _apply(project, entry, given)
    changed = [name for name, now in as_registered(project).items() if now != before[name]]
    changed += ["credential"] if project.credential != credential else []
    if reaches_anew := {"url", "default_branch"} & set(changed) or given.get("credential"):
        _fetch(project)
    with scheduling_lock():
        project.save(update_fields=changed)
        if "members" in given and set(members) != set(project.members.all()):
            project.members.set(members)
            changed.append(f"members to {', '.join(one.email for one in members) or 'none'}")
        if "teams" in given and set(teams) != set(project.teams.all()):
            project.teams.set(teams)
            changed.append(f"teams to {', '.join(map(str, teams)) or 'none'}")
        if changed:
            audit.record(by, project, f"Changed {', '.join(changed)}.")
    if reaches_anew:
        history.fetched(project, unless_within_s=600)


def remove(project: Project, by: User) -> None:
    """Raises InvalidRequest."""
    with scheduling_lock():
        if count := project.requests.count():
            advice = "Delete them first, or take away its members."
            raise refusal("project", f"Requests have used it: {count:,}. {advice}")
        audit.record(by, project, "Deleted.")
        project.delete()


def remote_for(project: Project, url: str, credential: str | None, field: str) -> Remote:
    """A credential of None keeps the stored one. Raises InvalidRequest, for `url` or `field`."""
    with refused_as("url"):
        remote = Remote.parse(url, credential or "")
    if credential is None and project.credential and not remote.credential:
        if remote.url != project.url:  # or it would be sent to a server that it is not for
            raise refusal(field, "With a new address, give the credential again, or remove it.")
        return Remote(remote.url, project.credential)
    with refused_as(field):
        remote.check_credential()
    return remote


def check_reachable(project: Project) -> None:
    """Fetches the repository. Raises InvalidRequest. Never call it in a transaction."""
    _fetch(project)
    if project.pk:
        history.fetched(project, unless_within_s=600)


def _fetch(project: Project) -> None:
    """It stores nothing of the project, which may yet be refused."""
    try:
        (repository := history.repository_of(project)).fetch()
        project.default_branch = project.default_branch or repository.default_branch()
        branches = repository.branches()
    except GitError as error:
        raise refusal("url", str(error)) from None
    if branches and not project.default_branch:
        named = f"The server names no default. Choose from: {', '.join(branches[:20])}."
        raise refusal("default_branch", named)
    if branches and project.default_branch not in branches:
        raise refusal("default_branch", unknown("branch", project.default_branch, branches))


def _apply(
    project: Project, entry: ProjectEntry, given: Mapping[str, object]
) -> tuple[list[User], list[Team]]:
    """Sets its columns, and returns its members and teams. Nothing is saved."""
    credential = entry.credential if "credential" in given else None
    remote = remote_for(project, entry.url, credential, "credential")
    for name, value in entry.model_dump(exclude={"members", "teams"}).items():
        setattr(project, name, value)
    project.url, project.credential = remote.url, remote.credential
    _check_name(project)
    teams = {team.name: team for team in Team.objects.filter(dissolved=False)}
    with refused_as("teams"):
        named = [teams.get(one) or teams[values.one_of("team", one, teams)] for one in entry.teams]
    return people_at(entry.members, "members"), named


def _check_name(project: Project) -> None:
    try:
        Project._meta.get_field("name").clean(project.name, project)
    except ValidationError as error:
        raise refusal("name", error.messages[0]) from None
    if Project.objects.filter(name__iexact=project.name).exclude(pk=project.pk).exists():
        raise refusal("name", "A project has this name already.")
