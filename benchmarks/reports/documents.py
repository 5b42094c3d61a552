"""Requests and runs as JSON, for the API and the download alike."""

from datetime import UTC, datetime
from typing import Any

from django.conf import settings

from benchmarks.models import Request, Run, Trial
from benchmarks.models.requests import UNIT, RunQuerySet
from benchmarks.spec.schema import FIXED

Document = dict[str, Any]


def runs_of(request: Request) -> RunQuerySet:
    return Run.objects.filter(request=request).for_display().prefetch_related("trials")


def request_document(request: Request) -> Document:
    return {
        "id": request.pk,
        "name": request.name,
        "state": request.state,
        "owner": request.owner.email,
        "private": request.private,
        "simulated": settings.BENCHYARD_SIMULATED,
        "notes": request.notes,
        "url": f"{settings.BENCHYARD_URL}{request.get_absolute_url()}",
        "created_at": _time(request.created_at),
        "finished_at": _time(request.finished_at),
        "runs": [run_document(run) for run in runs_of(request)],
    }


def run_document(run: Run) -> Document:
    return {
        "id": run.pk,
        "name": run.request.name,
        "private": run.request.private,
        **run.asked,
        **FIXED,
        **_placement(run),
        "state": run.state,
        **_explanation(run),
        "waiting_for": run.waiting_for or None,
        "started_at": _time(run.started_at),
        "finished_at": _time(run.finished_at),
        "trials": [_trial_document(trial) for trial in run.trials.all()],
        "parameters": run.parameters,
        "unit": UNIT,
        "forward_throughput": run.forward_throughput,
        "training_throughput": run.training_throughput,
        "energy_j": run.energy_j,
        "verdict": None,  # no run is judged clean or suspect; see each trial's notes
    }


def _placement(run: Run) -> Document:
    """Once a run is placed, these say what it got in place of what it left open."""
    placed: Document = {"engine": run.engine or None, "device": run.device_id}
    if stack := run.stack:
        versions = {"cuda": stack.cuda or None, "cudnn": stack.cudnn or None}
        placed.update(stack=stack.name, source=stack.source, **versions)
    if device := run.device:
        placed.update(host=device.host.name, device_model=device.model)
    return {"device_model": None, **placed}


def _trial_document(trial: Trial) -> Document:
    return {
        "id": trial.pk,
        "number": trial.number,
        "purpose": trial.purpose,
        "state": trial.state,
        **_explanation(trial),
        "started_at": _time(trial.started_at),
        "finished_at": _time(trial.finished_at),
        "phases": trial.phases,
        "measurement": trial.measurement,
        "notes": trial.notes,
        "environment": trial.environment,
        "layers": trial.layers,
    }


def _explanation(row: Run | Trial) -> Document:
    if not row.cause:
        return {"reason": None, "detail": None, "advice": None}
    return {"reason": row.reason, "detail": row.detail or None, "advice": row.cause.advice}


def _time(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
