"""Requests and runs as JSON, for the API and the download alike."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import IO, Any

from django.conf import settings

from benchmarks.analysis.verdicts import titled
from benchmarks.hardware.readings import READING_FIELDS
from benchmarks.models import PackageList, Preset, Queue, Request, Run, Simulation, Trial
from benchmarks.models.overview import DeviceStatus
from benchmarks.models.run_queries import RunQuerySet
from benchmarks.reasons import Fault
from benchmarks.scheduling.promises import Quote
from benchmarks.spec.schema import as_answered

Document = dict[str, Any]

_USAGE = (
    "wall_time_from",
    "memory_bytes",
    "memory_from",
    "used_s",
    "peak_memory_bytes",
    "cpu_s",
    "energy_j",
)
# The columns that `brief_document` reads.
BRIEF = (
    *("request", "label", "framework", "topology_title", "batch_size", "precision", "args", "unit"),
    *("weight_update", "eco", "setting", "device_model", "fingerprint", "finished_at", "summary"),
    *("state", "verdict", "standing", "imported"),
)
_ARITHMETIC = ("forward_flops", "training_flops", "forward_tflops", "training_tflops")


def runs_of(request: Request) -> RunQuerySet:
    return Run.objects.filter(request=request)


def packages_of(digests: Iterable[str | None]) -> dict[str, list[str]]:
    """By the `stack_digest` of a trial. An image has only its digest."""
    return dict(PackageList.objects.filter(pk__in=digests).values_list("digest", "packages"))


def digests_of(run: Run) -> set[str | None]:
    return {trial.environment.get("stack_digest") for trial in run.all_trials}


def write_runs(runs: Iterable[Run], file: IO[bytes]) -> None:
    """As a JSON list, with a run on each line."""
    file.write(b"[")
    for number, run in enumerate(runs):
        file.write(b",\n" * bool(number) + json.dumps(run_document(run)).encode())
    file.write(b"]")


def write_request(request: Request, file: IO[bytes]) -> None:
    """Its summary with its `runs` and `packages`. A sweep's would not fit in memory at once."""
    counts, digests = Counter[str](), set[str | None]()

    def noted(run: Run) -> Run:
        counts[run.state] += 1
        digests.update(digests_of(run))
        return run

    file.write(b'{"runs": ')
    write_runs(map(noted, runs_of(request).whole()), file)
    rest = {**request_summary(request, counts), "packages": packages_of(digests)}
    file.write(b",\n" + json.dumps(rest).encode()[1:] + b"\n")


def request_summary(request: Request, counts: Mapping[str, int]) -> Document:
    """`counts` are of its runs, by state."""
    return {
        "id": request.pk,
        "name": request.name,
        "state": request.state,
        "owner": request.owner.email,
        "private": request.private,
        **_terms(request),
        "cost": float(request.cost),
        "held": request.held,
        "imported": request.imported,
        "simulated": settings.BENCHYARD_SIMULATED,
        "notes": request.notes,
        "url": f"{settings.BENCHYARD_URL}{request.get_absolute_url()}",
        "created_at": utc(request.created_at),
        "finished_at": utc(request.finished_at),
        "counts": dict(counts),
        "left_out": request.left_out,
        "preset": request.preset_id,
    }


def run_document(run: Run) -> Document:
    return {
        "id": run.pk,
        "request": run.request_id,
        **as_answered(run.asked),
        "name": run.label or run.request.name,
        "title": str(run),
        "private": run.request.private,
        **_terms(run.request),
        "batch_size": run.batch_size or "max",
        "topology_title": run.topology_title,
        **_placement(run),
        "state": run.state,
        **_explanation(run, run.author),
        "detail": run.explanation or None,
        "advice": run.advice,
        "half_batch": run.half_batch,
        "retried_in": run.retried_in_id,
        "waiting_for": run.waiting_for or None,
        "started_at": utc(run.started_at),
        "finished_at": utc(run.finished_at),
        "trials": [_trial_document(trial, run.author) for trial in run.all_trials],
        "parameters": run.parameters,
        "unit": run.unit,
        "forward_throughput": run.forward_throughput,
        "training_throughput": run.training_throughput,
        **{name: getattr(run, name) for name in _ARITHMETIC},
        "provisional": run.provisional,
        "energy_j": run.energy_j,
        "cost": float(run.cost),
        **_assessment(run),
        "doubts": run.titled_doubts,
        "notes": run.notes,
        "fingerprint": run.fingerprint,
        "against": run.against or None,
        "excluded": run.excluded or None,
        "pinned_at": utc(run.pinned_at),
    }


def brief_document(run: Run) -> Document:
    """A result, as comparisons, trends and leaderboards list it."""
    return {
        "id": run.pk,
        "request": run.request_id,
        "name": run.label or run.request.name,
        "title": str(run),
        **{name: getattr(run, name) for name in ("framework", "batch_size", "unit")},
        "device_model": run.device_model,
        "stack": run.fingerprint.get("stack"),
        "finished_at": utc(run.finished_at),
        **_assessment(run),
    }


def _assessment(run: Run) -> Document:
    return {
        "summary": run.summary or None,
        "verdict": run.final_verdict,
        "standing": run.standing or None,
        "imported": run.imported,
        "setting": run.card_setting._asdict() if run.card_setting else None,
    }


def quote_document(quote: Quote) -> Document:
    start, end = (
        datetime.fromtimestamp(one.at, UTC) if one else None for one in (quote.start, quote.end)
    )
    return {
        "runs": quote.runs,
        "runs_with_history": quote.from_history,
        "start": utc(start),
        "finish": utc(end),
        "cost": None if quote.cost is None else round(quote.cost, 6),
        "energy_kwh": quote.energy_kwh,
        "runs_with_energy": quote.with_energy,
        "upper_limits": {
            "start": bool(quote.start and quote.start.latest),
            "finish": bool(quote.end and quote.end.latest),
            "cost": quote.cost_is_limit,
        },
        "notes": [*quote.remarks, *quote.warnings],
    }


def preset_document(preset: Preset) -> Document:
    return {
        "id": preset.pk,
        **{name: getattr(preset, name) for name in ("name", "fields", "repeat", "weekday")},
        "at": f"{preset.at:%H:%M}",
        "due_at": utc(preset.due_at),
        "problem": preset.problem or None,
    }


def simulation_document(simulation: Simulation) -> Document:
    """Without its results."""
    return {
        "id": simulation.pk,
        **{
            name: getattr(simulation, name)
            for name in ("title", "state", "progress", "options", "notes")
        },
        "detail": simulation.detail or None,
        "created_at": utc(simulation.created_at),
    }


def queue_document(queue: Queue) -> Document:
    view = queue.view()
    return {
        **asdict(view),
        "pool": queue.pool and queue.pool.name,
        "devices": sorted(view.devices) or None,
        "accepting": queue.accepting,
    }


def device_document(status: DeviceStatus) -> Document:
    return {
        "id": status.device.pk,
        "kind": status.device.kind,
        "model": status.device.model,
        "host": status.device.host.name,
        "pool": status.device.host.name if status.device.is_slot else None,
        "state": status.state,
        "problem": status.note or None,
        "price": float(status.device.price),
        "ranges": status.device.ranges if status.device.takes_settings else None,
        **{name: status.reading.get(name) for name in READING_FIELDS if name != "energy_j"},
    }


def _terms(request: Request) -> Document:
    budget = None if request.budget is None else float(request.budget)
    return {
        "queue": request.queue.name,
        "pool": request.pool or None,
        "deadline": utc(request.deadline),
        "budget": budget,
    }


def _placement(run: Run) -> Document:
    """Once a run is placed, these say what it got in place of what it left open."""
    placed: Document = {"engine": run.engine or None, "device": run.device_id}
    if stack := run.stack:
        versions = {"cuda": stack.cuda or None, "cudnn": stack.cudnn or None}
        placed.update(stack=stack.name, source=stack.source, **versions)
    if device := run.device:
        placed.update(host=device.host.name)
    return {"device_model": run.device_model or None, **placed}


def _trial_document(trial: Trial, author: Fault) -> Document:
    return {
        "id": trial.pk,
        "number": trial.number,
        "purpose": trial.purpose,
        "batch_size": trial.batch_size,
        "state": trial.state,
        **_explanation(trial, author),
        "started_at": utc(trial.started_at),
        "finished_at": utc(trial.finished_at),
        "wall_time_s": trial.wall_time.total_seconds(),
        **{name: getattr(trial, name) for name in _USAGE},
        "price": float(trial.price),
        "cost": None if trial.cost is None else float(trial.cost),
        "phases": trial.phases,
        **{
            name: trial.progress.get(name) if trial.is_open else None
            for name in ("fraction", "left_s")
        },
        "measurement": trial.measurement,
        "counts": trial.counts,
        "set_aside": trial.set_aside or None,
        "doubts": titled(trial.doubts),
        "neighbours": trial.neighbours,
        "notes": trial.notes,
        "environment": trial.environment,
        "layers": trial.layers,
        "telemetry_thinned": bool(trial.telemetry_thinned),
    }


def _explanation(row: Run | Trial, author: Fault) -> Document:
    return {
        "reason": row.reason or None,
        "fault": row.cause and row.cause.fault(author),
        "detail": row.detail or None,
        "excerpt": row.excerpt,
        "advice": row.cause and row.cause.advice,
    }


def utc(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
