"""Taking each open acceptance from one round to the next, and to its verdicts."""

from dataclasses import replace
from datetime import timedelta

from django.db import transaction

from accounts import audit
from accounts.models import Notice, NoticeKind, User
from benchmarks.acceptance import judgement
from benchmarks.acceptance.case import Case
from benchmarks.acceptance.evidence import Level
from benchmarks.acceptance.findings import Verdict
from benchmarks.acceptance.results import figures_of
from benchmarks.acceptance_rounds.observing import earlier_figures, observe_round
from benchmarks.acceptance_rounds.starting import begin_round, label_of
from benchmarks.analysis.fingerprints import fingerprint
from benchmarks.dispatch.endings import cancel_request
from benchmarks.dispatch.passes import dispatch, fail_runs
from benchmarks.models import (
    Acceptance,
    CardVerdict,
    Device,
    Host,
    Request,
    Run,
    State,
    Trial,
    clock,
)
from benchmarks.models.transitions import scheduling_lock
from benchmarks.reasons import Reason
from benchmarks.spec.problems import InvalidRequest
from benchmarks.wording import duration

# An acceptance keeps its host from everybody, so it must not wait for ever.
GIVES_UP_AFTER = timedelta(hours=1)


def advance_acceptances() -> None:
    open_ones = Acceptance.objects.filter(state__in=Acceptance.OPEN).defer("observations")
    for acceptance in open_ones.select_related("request", "host", "owner"):
        if acceptance.request and acceptance.request.is_open:
            _end_hopeless_runs(acceptance, acceptance.request)
        else:
            _after_round(acceptance)


def cancel(acceptance: Acceptance, by: User | None, why: str = "") -> None:
    """It ends when its running trial has, with verdicts on what it has seen so far."""
    with scheduling_lock():
        row = Acceptance.objects.filter(pk=acceptance.pk, state__in=Acceptance.OPEN)
        if not row.filter(cancel_asked=False).update(cancel_asked=True):
            return
        acceptance.refresh_from_db(fields=["request", "notes", "cancel_asked"])
        if why:
            row.update(notes=[*acceptance.notes, why])
        if by:
            audit.record(by, acceptance.host, f"Cancel acceptance {acceptance.pk}.")
        if acceptance.request:
            cancel_request(acceptance.request, by)


def _end_hopeless_runs(acceptance: Acceptance, request: Request) -> None:
    """Fails the runs that wait for a lost card, and gives up on a host where nothing moves."""
    case = Case(Level(acceptance.level), acceptance.cards)
    waiting = request.runs.filter(state__in=Run.WAITING)
    faulty = Device.objects.filter(pk__in=case.cards, host__drained=False).exclude(problem="")
    for card, problem in faulty.values_list("pk", "problem"):
        tasks = enumerate(acceptance.tasks)
        labels = [label_of(case, number, task) for number, task in tasks if card in task.cards]
        with scheduling_lock():
            fail_runs(list(waiting.filter(label__in=labels)), Reason.DEVICE_LOST, problem)
    if clock.now() - request.created_at > GIVES_UP_AFTER and _stands_still(acceptance, request):
        why = waiting.exclude(waiting_for="").values_list("waiting_for", flat=True).first()
        waited = duration(GIVES_UP_AFTER.total_seconds())
        cancel(acceptance, None, f"It gave up after {waited} without a trial. {why or ''}".strip())


def _stands_still(acceptance: Acceptance, request: Request) -> bool:
    on_the_host = Trial.objects.filter(device__host=acceptance.host_id)
    lately = on_the_host.filter(finished_at__gt=clock.now() - GIVES_UP_AFTER)
    installing = acceptance.host.online and request.runs.filter(state=State.PREPARING).exists()
    return not (installing or lately.exists() or on_the_host.filter(state__in=Trial.OPEN).exists())


def _after_round(acceptance: Acceptance) -> None:
    """The judging is done before the lock is taken."""
    observations = [*acceptance.observations, *observe_round(acceptance)]
    level, earlier = Level(acceptance.level), list(earlier_figures(acceptance))
    case = Case(level, acceptance.cards, observations, earlier)
    tasks, verdicts = judgement.next_tasks(case), _verdicts(acceptance, case)
    environment = acceptance.environment or _environment(acceptance)
    with scheduling_lock():
        row = Acceptance.objects.filter(pk=acceptance.pk, state__in=Acceptance.OPEN)
        if not row.filter(rounds=acceptance.rounds).update(
            observations=observations, environment=environment
        ):
            return  # another portal was first
        acceptance.refresh_from_db(fields=["cancel_asked", "notes"])
        request = acceptance.request
        withdrawn = request.cancel_asked or request.deleted if request else acceptance.rounds > 0
        stopped = acceptance.cancel_asked or withdrawn
        if tasks and not stopped:
            try:
                begin_round(acceptance, tasks)
                return
            except InvalidRequest as error:
                acceptance.notes.append(f"It could not go on. {error.problems[0].message}")
        _conclude(acceptance, State.CANCELLED if stopped else State.SUCCEEDED, verdicts)


def _verdicts(acceptance: Acceptance, case: Case) -> list[CardVerdict]:
    found, verdicts = judgement.findings(case), []
    for card in case.cards.values():
        own = [replace(one, retests=()) for one in found if one.card == card.id]
        verdicts.append(
            CardVerdict(
                acceptance=acceptance,
                device_id=card.id,
                verdict=Verdict.worst(one.verdict for one in own),
                findings=own,
                figures=figures_of(case, card),
            )
        )
    return verdicts


def _environment(acceptance: Acceptance) -> dict[str, object]:
    trials = Trial.objects.filter(run__request=acceptance.request_id or 0, state=State.SUCCEEDED)
    return dict(fingerprint(trials.values_list("environment", flat=True).first() or {}))


def _conclude(acceptance: Acceptance, state: State, verdicts: list[CardVerdict]) -> None:
    of_the_host = Verdict.FAIL if acceptance.host_problem else Verdict.PASS
    verdict = Verdict.worst([of_the_host, *(Verdict(one.verdict) for one in verdicts)])
    acceptance.move(state, verdict=verdict, finished_at=clock.now(), notes=acceptance.notes)
    CardVerdict.objects.bulk_create(verdicts)
    Host.objects.filter(pk=acceptance.host_id).update(under_acceptance=False)
    Notice.post(NoticeKind.ACCEPTANCE_FINISHED, acceptance.pk)
    transaction.on_commit(dispatch, robust=True)
