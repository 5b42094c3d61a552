"""Storing old logs as a request that has already ended."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace

from django.core.files.uploadedfile import UploadedFile

from accounts.models import User
from benchmarks.imports.logged_facts import completed, workload_of
from benchmarks.imports.trials import store_trial
from benchmarks.log_readers import MAX_LOG_BYTES, MAX_RUNS, BadLog, LoggedRun, read_log
from benchmarks.log_readers.lines import unpacked
from benchmarks.models import Device, Queue, Request, Run, State, clock
from benchmarks.models.transitions import scheduling_lock
from benchmarks.results.aggregation import aggregate
from benchmarks.scheduling.demand import Demand
from benchmarks.spec.import_fields import Told, read_told
from benchmarks.spec.problems import InvalidRequest, Problem, refusal
from benchmarks.spec.schema import RunSpec
from benchmarks.spec.terms import DEFAULT_QUEUE
from benchmarks.spec.values import MAX_TEXT
from benchmarks.wording import counted_as

Found = tuple[str, LoggedRun]  # with the name of its file

_MOST_BYTES = 4 * MAX_LOG_BYTES
_MOST_LINES = 1_000_000


def import_logs(
    owner: User,
    files: Sequence["UploadedFile[bytes]"],
    fields: Mapping[str, object],
    **marks: object,
) -> Request:
    """Stores all of them, or raises InvalidRequest and stores nothing."""
    told = read_told(fields)
    models = sorted(set(Device.objects.values_list("model", flat=True)))
    found = [(name, completed(run, told, models)) for name, run in _read(files, told)]
    said = repr([replace(told, name="", private=False, date=None), *(run.text for _, run in found)])
    digest = hashlib.sha256(said.encode()).hexdigest()
    names = ", ".join(dict.fromkeys(name for name, _ in found))
    if len(names) > MAX_TEXT // 2:
        names = counted_as(len(files), "file")
    with scheduling_lock():
        if twin := owner.requests.filter(import_digest=digest).first():
            raise refusal(
                "file", f"You have imported this already, as request {twin.pk}. Correct it there."
            )
        request = Request.objects.create(
            owner=owner,
            name=told.name or f"Imported from {names}",
            private=told.private,
            queue=Queue.objects.get(name=DEFAULT_QUEUE),
            asked={},
            imported=True,
            import_digest=digest,
            **marks,
            state=State.FAILED
            if any(run.state == State.FAILED for _, run in found)
            else State.SUCCEEDED,
            finished_at=clock.now(),
        )
        for name, run in found:
            _store_run(request, name, run)
    return request


def _read(files: Sequence["UploadedFile[bytes]"], told: Told) -> list[Found]:
    if not files:
        raise refusal("file", "Choose one or more log files.")
    _check_size(files)
    found: list[Found] = []
    problems: list[Problem] = []
    for file in files:
        name = _name_of(file)
        try:
            runs = read_log(file.read(MAX_LOG_BYTES + 1), told.batch_size)
        except BadLog as error:
            problems.append(Problem("file", f"{name}: {error}"))
            continue
        problems += _without_figures(name, runs)
        found += ((name, run) for run in runs)
        if len(found) > MAX_RUNS:
            raise refusal("file", f"One import may have {MAX_RUNS:,} runs. Split it.")
    if problems:
        raise InvalidRequest(problems)
    return found


def _name_of(file: "UploadedFile[bytes]") -> str:
    return "".join(filter(str.isprintable, file.name or "log"))[:100]


def _check_size(files: Sequence["UploadedFile[bytes]"]) -> None:
    """Before any is read, because small gzip files can unpack to minutes of work."""
    size = lines = 0
    for file in files:
        try:
            content = unpacked(file.read(MAX_LOG_BYTES + 1))
        except BadLog as error:
            raise refusal("file", f"{_name_of(file)}: {error}") from None
        file.seek(0)
        size, lines = size + len(content), lines + max(map(content.count, (b"\n", b"\r")))
        if size > _MOST_BYTES or lines > _MOST_LINES:
            most = f"{_MOST_BYTES // 2**20} MiB and {_MOST_LINES:,} lines, unpacked"
            raise refusal("file", f"One import may have {most}. Split it.")


def _without_figures(name: str, runs: list[LoggedRun]) -> Iterator[Problem]:
    for run in runs:
        if run.state != State.SUCCEEDED or run.metrics:
            continue
        if not run.batch_size:
            yield Problem("batch_size", f"{name} does not give its batch size. Say what it was.")
        elif not (run.forward_throughput or run.training_throughput):
            yield Problem("file", f"{name}: A run has no figure. {' '.join(run.notes)}")


def _store_run(request: Request, file_name: str, logged: LoggedRun) -> None:
    workload = workload_of(logged.topology, logged.network, file_name)
    spec = RunSpec(
        topology=workload.name,
        batch_size=logged.batch_size,
        weight_update=logged.weight_update,
        framework=logged.framework,
        precision=logged.precision or "",
    )
    if logged.metrics is not None:  # the GPUs of a log of steps are part of its model's name
        spec = spec.but(batch_size=1, gpus=logged.gpus or 1, args=tuple(logged.args.items()))
    run = Run(
        request=request,
        imported=True,
        state=State.RUNNING,
        spec=spec,
        demand=asdict(Demand(())),
        label=", ".join(filter(None, [file_name, logged.label])),
        topology=workload.name,
        topology_title=workload.title,
        batch_size=spec.batch_size,
        device_model=logged.device_model,
        device_kind=logged.device_kind or "",
        framework=spec.framework,
        precision=spec.precision,
    )
    run.configuration_key = run.key_on(run.device_model)
    run.save()
    store_trial(run, logged)
    ending = {"started_at": logged.logged_at, "finished_at": logged.logged_at, "trials_left": 0}
    if logged.state == State.SUCCEEDED:
        run.move(State.SUCCEEDED, **{**aggregate(run), **ending}, judged_at=clock.now())
    else:
        run.move(State.FAILED, reason=logged.reason, detail=logged.detail, **ending)
