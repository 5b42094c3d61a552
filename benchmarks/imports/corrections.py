"""Correcting the date, card and network of imported runs.

Rankings, trends and comparisons are queries, so they follow by themselves.
"""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress

from django.db import transaction

from accounts.models import User
from benchmarks import access_policy
from benchmarks.imports import logged_facts
from benchmarks.log_readers import BadLog, LoggedRun, read_log
from benchmarks.models import Chunk, Device, Request, Run, State
from benchmarks.results.aggregation import aggregate
from benchmarks.runner.spool import LOG
from benchmarks.spec.import_fields import AS_LOGGED, Correction, read_correction
from benchmarks.spec.problems import quoted, refusal
from benchmarks.visible_rows import record_intervention

_CORRECTED = "Corrected since the import:"


def require_correctable(request: Request, by: User) -> None:
    access_policy.require_manager(by, request, "correct an import")


def correct(request: Request, runs: Iterable[Run], by: User, fields: Mapping[str, object]) -> None:
    """Changes all of these runs of the request, or raises InvalidRequest and changes none."""
    require_correctable(request, by)
    wanted = read_correction(fields)
    if not request.imported:
        raise refusal("request", "Only an import can be corrected. This was measured here.")
    lab_models = sorted(set(Device.objects.values_list("model", flat=True)))
    logs = {run.pk: _log_of(run) for run in runs}  # slow, so before anything is locked
    with transaction.atomic():
        # Afresh, because another correction may have come between.
        for run in request.runs.select_for_update().filter(pk__in=logs):
            _correct(run, logs[run.pk], wanted, lab_models)
        record_intervention(by, request, "Correct the import.")


def _log_of(run: Run) -> LoggedRun:
    """What the run's log says. Nothing if retention has thinned it: half a log could mislead."""
    if trial := run.trials.exclude(log_thinned=True).first():
        with suppress(BadLog):
            return read_log(b"".join(Chunk.read(trial, LOG)))[0]
    return LoggedRun(run.framework, "")


def _correct(run: Run, logged: LoggedRun, wanted: Correction, lab_models: list[str]) -> None:
    trial = run.trials.get()
    if wanted.topology:
        _set_network(run, logged, wanted.topology)
    if wanted.gpu_model:
        _set_card(run, logged, wanted.gpu_model, lab_models)
        trial.environment["device_model"] = run.device_model
    if wanted.date:
        run.started_at = run.finished_at = trial.started_at = trial.finished_at = wanted.date
    outdated = (_CORRECTED, logged_facts.UNDATED) if wanted.date else (_CORRECTED,)
    kept = [note for note in trial.notes if not note.startswith(outdated)]
    trial.notes = [*kept, *_against_the_log(run, logged)]
    trial.save(update_fields=["environment", "started_at", "finished_at", "notes"])
    run.configuration_key = run.key_on(run.device_model)
    if run.state == State.SUCCEEDED:
        aggregated = aggregate(run)
        run.notes, run.fingerprint = aggregated["notes"], aggregated["fingerprint"]
    run.searched_title = None
    run.save(
        update_fields=[
            *(
                "topology",
                "topology_title",
                "spec",
                "device_model",
                "device_kind",
                "searched_title",
            ),
            *("started_at", "finished_at", "configuration_key", "notes", "fingerprint"),
        ]
    )


def _set_network(run: Run, logged: LoggedRun, wanted: str) -> None:
    if not run.workload.times_steps:
        raise refusal("topology", f"Run {run.pk}: The log is of {run.topology_title}, no network.")
    if wanted != AS_LOGGED and not logged.may_be(wanted):
        raise refusal("topology", f"Run {run.pk}: {logged_facts.another_network(logged, wanted)}.")
    topology = logged.topology if wanted == AS_LOGGED else wanted
    workload = logged_facts.workload_of(topology, logged.network, run.label)
    run.topology, run.topology_title = workload.name, workload.title
    run.spec = run.spec.but(topology=workload.name)


def _set_card(run: Run, logged: LoggedRun, wanted: str, lab_models: list[str]) -> None:
    kind = "cpu" if wanted.lower() == "cpu" else "gpu"
    if logged.device_kind not in (None, kind):
        cause = f"The log is of a {str(logged.device_kind).upper()}"
        raise refusal("gpu_model", f"Run {run.pk}: {cause}, not of {quoted(wanted)}.")
    count, model = _count_and_model("" if kind == "cpu" else wanted)
    if count and logged.gpus not in (None, count):
        raise refusal(
            "gpu_model", f"Run {run.pk}: The log's count of GPUs is {logged.gpus}, not {count}."
        )
    count = count or logged.gpus or _count_and_model(run.device_model)[0]
    if not run.workload.times_steps:  # its count of GPUs is in its spec
        count = None
    run.device_kind = kind
    run.device_model = logged_facts.model_title(model, kind, count, lab_models)


def _count_and_model(title: str) -> tuple[int | None, str]:
    several = re.fullmatch(r"([1-9]\d{0,5}) ?[×x] (.+)", title)
    return (int(several[1]), several[2]) if several else (None, title)


def _against_the_log(run: Run, logged: LoggedRun) -> list[str]:
    """Others who rank by this result should know where it departs from its log."""
    said = []
    _, model = _count_and_model(run.device_model)
    if logged.device_model and not logged_facts.same_model(logged.device_model, model):
        said.append(f"names the card {logged.device_model}")
    if logged.logged_at and logged.logged_at != run.finished_at:
        said.append(f"is dated {logged.logged_at:%Y-%m-%d}")
    return [f"{_CORRECTED} the log {' and '.join(said)}."] if said else []
