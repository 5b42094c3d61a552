"""Repeating a host's acceptance every week."""

from datetime import time

from accounts import audit
from accounts.models import Notice, NoticeKind, User
from benchmarks import access_policy
from benchmarks.acceptance.evidence import Level
from benchmarks.acceptance_rounds.starting import start
from benchmarks.models import Acceptance, Host, WeeklyAcceptance, clock
from benchmarks.models.transitions import scheduling_lock
from benchmarks.spec.problems import InvalidRequest


def repeat_weekly(like: Acceptance, weekday: str, at: time, by: User) -> WeeklyAcceptance:
    """At the level of that acceptance, with its stack and engine. A host has one such schedule."""
    terms = {"level": like.level, "stack": like.stack, "engine": like.engine}
    weekly = WeeklyAcceptance(host=like.host, owner=by, weekday=weekday, at=at, **terms)
    weekly.due_at = weekly.next_turn(clock.now())
    with scheduling_lock():
        WeeklyAcceptance.objects.filter(host=like.host).delete()
        weekly.save()
        audit.record(by, like.host, f"Repeat a {like.level} acceptance: {weekly}.")
    return weekly


def stop_repeating(host: Host, by: User) -> None:
    with scheduling_lock():
        if WeeklyAcceptance.objects.filter(host=host).delete()[0]:
            audit.record(by, host, "Stop repeating its acceptance.")


def start_due_acceptances() -> None:
    """Turns that were missed while the portal was stopped count as one."""
    now = clock.now()
    due = WeeklyAcceptance.objects.filter(due_at__lte=now, host__removed=False)
    for weekly in due.select_related("owner", "host"):
        with scheduling_lock():  # one transaction, so that a turn is neither lost nor taken twice
            row = WeeklyAcceptance.objects.filter(pk=weekly.pk)
            if row.filter(due_at=weekly.due_at).update(due_at=weekly.next_turn(now)):
                row.update(problem=(problem := _take_turn(weekly)))
                if problem:
                    Notice.post(NoticeKind.HOST_NOT_TESTED, weekly.host_id, problem)


def _take_turn(weekly: WeeklyAcceptance) -> str:
    """Returns why nothing was started, or nothing."""
    if not (weekly.owner.is_active and access_policy.may_administer(weekly.owner)):
        return "Whoever set it up is no longer an administrator. Set it up again."
    try:
        start(weekly.owner, weekly.host, Level(weekly.level), weekly.stack, weekly.engine)
    except InvalidRequest as error:
        return error.problems[0].message
    return ""
