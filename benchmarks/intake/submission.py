"""Admitting a request and storing it. The form and the API both come through here."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from django.db import transaction

from accounts.models import User
from benchmarks.fleet.dispatch import dispatch
from benchmarks.models import Request, Run
from benchmarks.models.overview import current_fleet
from benchmarks.scheduling.admission import AdmittedRun, admit
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec.schema import parse_request
from benchmarks.workloads.frameworks import FRAMEWORKS
from benchmarks.workloads.topologies import TOPOLOGIES


@dataclass(frozen=True)
class Draft:
    """A request that would be accepted."""

    name: str
    private: bool
    runs: list[AdmittedRun]
    notes: list[str]


def draft(fields: Mapping[str, Any], fleet: Fleet) -> Draft:
    """Raises InvalidRequest."""
    spec = parse_request(fields)
    admission = admit(spec.runs, fleet)
    name = spec.name or _generated_name(admission.runs)
    return Draft(name, spec.private, admission.runs, admission.notes)


def submit(owner: User, fields: Mapping[str, Any]) -> Request:
    """Stores all of the request, or raises InvalidRequest and stores nothing."""
    accepted = draft(fields, current_fleet())
    with transaction.atomic():
        request = Request.objects.create(
            owner=owner,
            name=accepted.name,
            private=accepted.private,
            asked=dict(fields),
            notes=accepted.notes,
        )
        Run.objects.bulk_create((_run(request, run) for run in accepted.runs), batch_size=500)
        # The request is safe by then; if this pass fails, the next one takes it.
        transaction.on_commit(dispatch, robust=True)
    request.refresh_from_db()
    return request


def _run(request: Request, admitted: AdmittedRun) -> Run:
    spec = admitted.spec
    return Run(
        request=request,
        asked=spec.as_fields(),
        demand=asdict(admitted.demand),
        framework=spec.framework,
        topology=spec.topology,
        batch_size=spec.batch_size,
        iterations=spec.iterations,
        warmup=spec.warmup,
        profiling=spec.profiling,
        wall_time=spec.wall_time,
        engine=admitted.demand.engine,
    )


def _generated_name(runs: list[AdmittedRun]) -> str:
    topologies = list(dict.fromkeys(TOPOLOGIES[run.spec.topology].title for run in runs))
    frameworks = dict.fromkeys(FRAMEWORKS[run.spec.framework] for run in runs)
    networks = " and ".join(topologies) if len(topologies) <= 2 else f"{len(topologies)} networks"
    return f"{networks} on {' and '.join(frameworks)}"
