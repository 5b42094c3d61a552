"""Founding, changing and dissolving teams, and their membership. Each change is audited.

The callers have checked who may do it. Every function raises InvalidRequest for bad input.
"""

from collections.abc import Collection, Mapping

from accounts import audit
from accounts.models import User
from benchmarks.models import Membership, Preset, Request, Team
from benchmarks.models.presets import Repeat
from benchmarks.models.transitions import scheduling_lock
from benchmarks.spec import values
from benchmarks.spec.problems import quoted, refusal, refused_as
from benchmarks.submission.presets import unused_name
from benchmarks.webhooks import editing as webhooks

TERMS = ("name", "monthly_budget", "monthly_gpu_hours", "share", "group")


def found(
    terms: Mapping[str, object],
    members: Collection[User],
    leads: Collection[User],
    by: User,
    **marks: object,
) -> Team:
    """A lead is a member too. `marks` are further columns of the new row."""
    team = Team(**terms, **marks)
    with scheduling_lock():
        _check_name(team)
        team.save()
        said = (
            f"{_label(n)} {getattr(team, n)}" for n in TERMS if getattr(team, n) not in (None, "")
        )
        audit.record(by, team, f"Create the team: {', '.join(said)}.")
        set_members(team, members, leads, by)
    return team


def change(team: Team, terms: Mapping[str, object], by: User) -> None:
    with scheduling_lock():
        team.refresh_from_db()
        before = {name: getattr(team, name) for name in terms}
        for name, value in terms.items():
            setattr(team, name, value)
        _check_name(team)
        changed = {name: old for name, old in before.items() if old != getattr(team, name)}
        team.save(update_fields=list(changed))
        for name, old in changed.items():
            audit.record_change(by, team, _label(name), old, getattr(team, name))
        if "name" in changed:
            for preset in team.presets.all():
                preset.fields["team"] = team.name
                preset.save(update_fields=["fields"])
        if "group" in changed:  # what the old group gave, nothing would ever end
            for membership in team.memberships.filter(by_group=True) if team.group else ():
                remove(team, membership.user, by, "the team has another group")
            team.memberships.update(by_group=False)


def set_members(
    team: Team, members: Collection[User] | None, leads: Collection[User] | None, by: User
) -> None:
    """Replaces the members, the leads or both. What is None stays, as far as it can."""
    with scheduling_lock():
        present = {one.user: one.lead for one in team.memberships.select_related("user")}
        wanted = dict.fromkeys([*(present if members is None else members), *(leads or ())])
        for user in wanted:
            add(team, user, by, lead=None if leads is None else user in leads)
        for user in present.keys() - wanted.keys():
            remove(team, user, by)


def add(team: Team, user: User, by: User, *, lead: bool | None = None, why: str = "") -> None:
    """For someone who is a member already, a `lead` of None changes nothing."""
    with scheduling_lock():
        if Team.objects.filter(pk=team.pk, dissolved=True).exists():
            raise refusal("team", f"The team {team} has been dissolved.")
        membership, is_new = Membership.objects.get_or_create(team=team, user=user)
        if is_new:
            audit.record(by, team, _sentence(f"Add {user.email}", why))
        if lead is not None and lead != membership.lead:
            Membership.objects.filter(pk=membership.pk).update(lead=lead)
            audit.record(by, team, f"Make {user.email} {'a lead' if lead else 'a plain member'}.")


def remove(team: Team, user: User, by: User | None, why: str = "") -> None:
    """The user's requests and presets for the team stay with the team."""
    with scheduling_lock():
        removed, _ = team.memberships.filter(user=user).delete()
        if removed:
            _hand_over_presets(team, user)
            audit.record(by or user, team, _sentence(f"Remove {user.email}", why))


def dissolve(team: Team, by: User) -> None:
    """Its private work is left to the administrators alone, and its presets and webhooks go."""
    with scheduling_lock():
        if unfinished := team.requests.filter(state__in=Request.OPEN).first():
            raise refusal("team", f"Its request {unfinished.pk} has not ended. Cancel that first.")
        if Team.objects.filter(pk=team.pk, dissolved=False).update(dissolved=True):
            team.presets.all().delete()
            for webhook in team.webhooks.all():
                webhooks.delete(webhook, by, "its team was dissolved")
            set_members(team, (), (), by)
            audit.record(by, team, "Dissolve the team.")


def _check_name(team: Team) -> None:
    """A request may spell a name freely, so two names must differ in more than their spelling."""
    with refused_as("name"):
        team.name = values.required_text(team.name, "Give the team a name.")
    others = Team.objects.filter(dissolved=False).exclude(pk=team.pk)
    for name in others.values_list("name", flat=True):
        if values.squeezed(name) == values.squeezed(team.name):
            raise refusal("name", f"There is already a team named {quoted(name)}.")


def _hand_over_presets(team: Team, leaver: User) -> None:
    """To a lead, or else to the member of longest standing, so that a nightly one goes on."""
    presets = team.presets.filter(owner=leaver)
    heir = team.memberships.filter(user__is_active=True).order_by("-lead", "pk").first()
    if heir is None:
        presets.update(repeat=Repeat.NEVER, due_at=None)
        return
    for preset in presets:
        preset.owner = heir.user
        name = unused_name(preset, preset.name)
        Preset.objects.filter(pk=preset.pk).update(owner=heir.user, name=name)


def _label(term: str) -> str:
    return term.replace("_", " ").replace("gpu", "GPU")


def _sentence(what: str, why: str) -> str:
    return f"{what}: {why}." if why else f"{what}."
