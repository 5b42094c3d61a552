"""Admitting a request and storing it. Every way in comes through here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from zoneinfo import ZoneInfo

from django.conf import settings
from django.db import transaction

from accounts.models import User
from benchmarks.dispatch.passes import dispatch
from benchmarks.dispatch.snapshots import all_queues, bare_snapshot, take_snapshot
from benchmarks.dispatch.waiting_rows import draft_views, form_cohorts, pasts_of
from benchmarks.models import Definition, ProjectCommit, Queue, Request, Run, clock
from benchmarks.models.bulk import insert_alike
from benchmarks.models.money import LARGEST, at_most
from benchmarks.models.operating_points import points_of
from benchmarks.models.team_usage import team_views
from benchmarks.models.transitions import scheduling_lock
from benchmarks.models.workloads import registered_workloads
from benchmarks.scheduling import quotes
from benchmarks.scheduling.admission import AdmittedRun
from benchmarks.scheduling.clocks import beyond_every_card
from benchmarks.scheduling.eco import NOTHING_MEASURED
from benchmarks.scheduling.first_estimate import first_estimate
from benchmarks.scheduling.fleet import Fleet
from benchmarks.scheduling.pools import admit_to_pool, pool_named
from benchmarks.scheduling.selection import unknown_to
from benchmarks.scheduling.snapshot import Snapshot, WaitingRun
from benchmarks.spec import values
from benchmarks.spec.parsing import parse_request
from benchmarks.spec.planned import PlannedRequest, by_reason
from benchmarks.spec.problems import InvalidRequest, refusal, refused_as
from benchmarks.submission import paying_team
from benchmarks.submission.commits import RequestedCommits
from benchmarks.submission.pinning import pin_assets
from benchmarks.submission.run_rows import rows_of
from benchmarks.workloads.frameworks import NAMED_FRAMEWORKS

_NEW = 2**62  # a draft's ids, which are younger than any that is stored


@dataclass(frozen=True)
class Draft:
    """A request that would be accepted, as rows that are not yet saved."""

    request: Request
    definitions: list[Definition]
    rows: list[Run]
    runs: list[AdmittedRun]
    waiting: list[WaitingRun]
    snapshot: Snapshot

    def quote(self) -> quotes.Quote:
        quote = quotes.quote(self.waiting, self.snapshot)
        if not quote.cost_is_limit:
            return quote
        specs = (run.spec for run in self.runs)
        plans = [spec.workload.planned_s(dict(spec.args), spec.iterations) for spec in specs]
        estimate = first_estimate(self.waiting, plans, self.snapshot) if any(plans) else None
        return replace(quote, estimate=estimate)


def draft(
    owner: User, fields: Mapping[str, object], *, to_quote: bool = False, ask_hub: bool = True
) -> Draft:
    """Raises InvalidRequest. Only a quote needs to know who else is waiting.

    It may wait for the model hub or for a project's repository, so never call it under the
    scheduling lock. A live preview does without `ask_hub`, and such a draft must not be stored.
    """
    snapshot = take_snapshot() if to_quote else bare_snapshot()
    commits = RequestedCommits(owner, is_preview=not ask_hub)
    try:
        spec = parse_request(
            fields,
            registered_workloads(),
            ZoneInfo(owner.time_zone),
            max_runs=settings.BENCHYARD_MAX_RUNS,
            objection=partial(_objection, snapshot.fleet),
            find_revision=commits.find,
        )
    except InvalidRequest as error:
        raise commits.refusal_for(error) from None
    try:
        accepted = _admitted(owner, pin_assets(spec, ask_hub=ask_hub), commits, snapshot, to_quote)
        commits.store_files()
    except InvalidRequest as error:
        raise InvalidRequest(spec.located(problem) for problem in error.problems) from None
    return accepted


def submit(owner: User, fields: Mapping[str, object], **marks: object) -> Request:
    """Stores all of the request, or raises InvalidRequest and stores nothing."""
    return store(draft(owner, fields), **marks)


def store(accepted: Draft, **marks: object) -> Request:
    """`marks` are further columns of the request."""
    request = accepted.request
    with scheduling_lock():
        if not User.objects.filter(pk=request.owner_id, is_active=True).exists():
            raise refusal("request", "Its owner's account is not active.")
        paying_team.check_membership(request)
        _check_waiting_cap(request.owner, len(accepted.rows))  # again, now that none can overlap
        for name, value in {"created_at": clock.now(), **marks}.items():
            setattr(request, name, value)
        request.save()
        for definition in accepted.definitions:
            definition.save()
        for row in accepted.rows:  # these had no ids when the row was made
            row.request_id = request.pk
            row.definition_id = row.definition.pk if row.definition else None
        insert_alike(accepted.rows)
        # The request is safe by then; if this pass fails, the next one takes it.
        transaction.on_commit(dispatch, robust=True)
    request.refresh_from_db()
    return request


def _objection(fleet: Fleet, name: str, value: object) -> str | None:
    if name not in ("queue", "pool"):
        return unknown_to(fleet, name, value) or beyond_every_card(fleet, name, value)
    try:
        _queue_named(str(value)) if name == "queue" else pool_named(str(value), fleet)
    except InvalidRequest as error:
        return error.problems[0].message
    return None


def _admitted(
    owner: User, spec: PlannedRequest, commits: RequestedCommits, snapshot: Snapshot, to_quote: bool
) -> Draft:
    queue = _queue_named(spec.terms.queue)
    pool = pool_named(spec.terms.pool or str(queue.pool or "none"), snapshot.fleet)
    most = settings.BENCHYARD_MAX_RUNS
    spec = commits.confined(spec, pool, snapshot.fleet)
    admission = admit_to_pool(spec.runs, snapshot.fleet, pool, snapshot.queues[queue.name], most)
    admission = commits.in_demands(admission)
    request = Request(
        owner=owner,
        project=commits.project,
        team=paying_team.team_named(spec.terms.team, owner) if spec.terms.team else None,
        name=spec.terms.name or _generated_name(admission.runs),
        private=spec.terms.private,
        queue=queue,
        pool=pool,
        deadline=spec.terms.deadline,
        budget=spec.terms.budget,
        asked=spec.asked,
        sweeps_settings=len({run.spec.setting for run in admission.runs}) > 1,
        notes=[*spec.notes, *admission.notes],
        left_out=by_reason([*spec.left_out, *admission.left_out]),
    )
    definitions = _definitions(request, admission.runs, commits.rows)
    rows = list(rows_of(admission.runs, request, definitions))
    form_cohorts(zip(rows, (run.demand for run in admission.runs), strict=True))
    view = replace(request.view(), id=_NEW)
    pasts = pasts_of((row.work_key for row in rows), request.private_to)
    points = points_of((row.network_key for row in rows if to_quote or row.eco), request.private_to)
    waiting = draft_views(rows, _NEW, view, pasts, points)
    request.notes += _eco_notes(waiting)
    if spec.terms.budget is not None:
        snapshot = replace(snapshot, budgets={**snapshot.budgets, _NEW: float(spec.terms.budget)})
    if request.team:
        snapshot = replace(snapshot, teams={**snapshot.teams, **team_views([request.team])})
        paying_team.check_monthly_budget(waiting, snapshot)
    places = (run.spec.place for run in admission.runs)
    if problems := quotes.broken_promises(list(zip(waiting, places, strict=True)), snapshot):
        raise InvalidRequest(problems)
    _check_waiting_cap(owner, len(rows))
    _check_running_cap(owner, admission.runs)
    if (limit := quotes.cost_limit(waiting, snapshot)) is not None:
        request.cost_limit = at_most(min(limit, LARGEST))
    return Draft(request, list(definitions.values()), rows, admission.runs, waiting, snapshot)


def _eco_notes(runs: list[WaitingRun]) -> list[str]:
    measured = (
        any(p.setting for each in run.points.values() for p in each) for run in runs if run.choosing
    )
    return [] if all(measured) else [NOTHING_MEASURED]


def _queue_named(name: str) -> Queue:
    queues = {queue.name: queue for queue in all_queues.instances()}
    with refused_as("queue"):
        queue = queues[values.one_of("queue", name, queues)]
    if not queue.accepting:
        others = ", ".join(one.name for one in queues.values() if one.accepting) or "none yet"
        raise refusal("queue", f"The {queue.name} queue is closed. Choose from: {others}.")
    return queue


def _check_waiting_cap(owner: User, count: int) -> None:
    if (most := owner.max_waiting_runs) is None:
        return
    already = Run.objects.filter(request__owner=owner, state__in=Run.WAITING).count()
    if count > most:
        cause = f"You may have {most:,} runs waiting, and this has {count:,}"
        raise refusal("request", f"{cause}. Submit fewer, or ask for a higher cap.")
    if already + count > most:
        cause = f"You may have {most:,} runs waiting; you have {already:,}, and this adds {count:,}"
        raise refusal("request", f"{cause}. Submit fewer, or wait for some to start.")


def _check_running_cap(owner: User, runs: list[AdmittedRun]) -> None:
    most = owner.max_running_runs
    if most and (cards := max(run.demand.cards for run in runs)) > most:
        cause = f"You may have {most:,} running at a time, and a run counts for each of its GPUs"
        raise refusal("gpus", f"{cause}. Ask for fewer than {cards}, or for a higher cap.")


def _definitions(
    request: Request, runs: list[AdmittedRun], commits: Mapping[str, ProjectCommit]
) -> dict[tuple[str, str], Definition]:
    """Copies, so that an administrator's later edit changes no run that has been accepted.
    They are by the workload's name and the commit's hash."""
    workloads = {(run.spec.topology, run.spec.commit): run.spec.workload for run in runs}
    return {
        (name, commit): Definition(
            request=request,
            prototxt=stored.prototxt,
            workload=stored.registered,
            commit=commits.get(commit),
        )
        for (name, commit), workload in workloads.items()
        if (stored := workload.stored())
    }


def _generated_name(runs: list[AdmittedRun]) -> str:
    topologies = list(dict.fromkeys(run.spec.workload.title for run in runs))
    networks = " and ".join(topologies) if len(topologies) <= 2 else f"{len(topologies)} networks"
    if project := runs[0].spec.project:
        commits = list(dict.fromkeys(run.spec.commit[:7] for run in runs))
        at = " and ".join(commits) if len(commits) <= 2 else f"{len(commits)} commits"
        work = networks if len(topologies) <= 2 else f"{len(topologies)} workloads"
        return f"{project} at {at}: {work}"[: values.MAX_TEXT]
    used = {run.spec.framework for run in runs}
    frameworks = " and ".join(title for name, title in NAMED_FRAMEWORKS.items() if name in used)
    return f"{networks} on {frameworks}"[: values.MAX_TEXT] if frameworks else networks
