"""Requests, runs and trials as the API and the JSON downloads give them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import IO, NamedTuple, TypeVar

from django.conf import settings
from pydantic import TypeAdapter
from pydantic_core import from_json, to_json

from benchmarks.analysis.intervals import MetricResult
from benchmarks.analysis.measurements import Measurement
from benchmarks.analysis.verdicts import Doubt
from benchmarks.answers import runs as answers
from benchmarks.metrics import THROUGHPUT_OF
from benchmarks.models import PackageList, Request, Run, RunQuerySet, Trial
from benchmarks.models.run_queries import whole_in_order
from benchmarks.models.sweep_rows import runs_or_other_sizes
from benchmarks.reasons import Fault
from benchmarks.reports.peaks import peaks_of
from benchmarks.reports.run_cards import parts_of, slowest_rank_of
from benchmarks.spec.titles import Title

_Result = TypeVar("_Result", bound=answers.Result)
_Run = TypeVar("_Run", bound=answers.Run)

# The columns that `result_answer` reads.
OF_A_RESULT = (
    *("request", "label", "framework", "topology_title", "batch_size", "spec", "unit"),
    *("eco", "setting", "device_model", "fingerprint", "finished_at", "summary"),
    *("state", "verdict", "standing", "imported", "trials_counted", "topology", "definition"),
)
_MEASUREMENT = TypeAdapter(Measurement)
_NO_THROUGHPUTS = dict.fromkeys(THROUGHPUT_OF.values())


class Line(NamedTuple):
    """A run's answer, and what its request's answer says of it."""

    json: bytes
    state: str
    digests: Collection[object]


def runs_of(request: Request) -> RunQuerySet:
    return Run.objects.filter(request=request)


def packages_of(digests: Iterable[object]) -> dict[str, list[str]]:
    """The packages of each `stack_digest`. An image has a digest, and no list of packages."""
    return dict(PackageList.objects.filter(pk__in=digests).values_list("digest", "packages"))


def digests_of(run: Run) -> set[object]:
    return {trial.environment.get("stack_digest") for trial in run.all_trials}


def metric_names(runs: Iterable[Run]) -> list[str]:
    return list(dict.fromkeys(name for run in runs for name in run.metrics))


def write_runs(lines: Iterable[Line], file: IO[bytes]) -> None:
    """As a JSON list, with a run on each line."""
    file.write(b"[")
    for number, line in enumerate(lines):
        file.write((b",\n" if number else b"") + line.json)
    file.write(b"]")


def write_request(request: Request, lines: Iterable[Line], file: IO[bytes]) -> None:
    """An `answers.Request`, a run at a time. A sweep's runs would not fit in memory at once."""
    counts, digests = Counter[str](), set[object]()

    def noted(line: Line) -> Line:
        counts[line.state] += 1
        digests.update(line.digests)
        return line

    file.write(b'{"runs": ')
    write_runs(map(noted, lines), file)
    file.write(b',\n"packages": ' + to_json(packages_of(digests)))
    file.write(b",\n" + to_json(request_summary(request, counts)).removeprefix(b"{") + b"\n")


def line_of(run: Run) -> Line:
    return Line(to_json(run_answer(run)), run.state, digests_of(run))


def lines_of(request: Request) -> Iterator[Line]:
    """The `line_of` each of its runs. Call it within `one_moment`."""
    shared: dict[int, tuple[dict[str, object], Title]] = {}
    for run in runs_or_other_sizes(request):
        if isinstance(run, Run):
            yield line_of(run)
            continue
        like = run.like
        if like.pk not in shared:
            shared[like.pk] = from_json(line_of(like).json), like.title_at_any_batch
        fields, title = shared[like.pk]
        own = {
            "id": run.id,
            "title": title.at(run.batch_size),
            "batch_size": run.batch_size,
            "global_batch_size": fields["global_batch_size"] and run.batch_size * like.spec.gpus,
            "waiting_for": run.waiting_for or None,
        }
        yield Line(to_json(fields | own), like.state, ())


def request_summary(request: Request, counts: Mapping[str, int]) -> answers.RequestSummary:
    """`counts` are of its runs, by state."""
    return answers.RequestSummary.read(
        request,
        **_terms(request),
        simulated=settings.BENCHYARD_SIMULATED,
        url=f"{settings.BENCHYARD_URL}{request.get_absolute_url()}",
        counts=counts,
        preset=request.preset_id,
    )


def result_answer(run: Run, kind: type[_Result], /, **more: object) -> _Result:
    """`more` are the further fields of that kind of result."""
    return kind.read(
        run,
        **{
            "request": run.request_id,
            "name": run.label or run.request.name,
            "title": str(run),
            "device_model": run.device_model or None,
            "stack": run.fingerprint.get("stack"),
            "metrics": metric_answers(run),
            "summary": run.summary if run.summary.trials else None,
            "verdict": run.final_verdict,
            "standing": run.standing or None,
            "setting": run.card_setting._asdict() if run.card_setting else None,
            **more,
        },
    )


def run_answer(run: Run) -> answers.Run:
    return whole_run_answer(run, answers.Run)


def answers_of_runs(ids: Iterable[int]) -> list[answers.Run]:
    return list(map(run_answer, whole_in_order(ids)))


def whole_run_answer(run: Run, kind: type[_Run], /, **more: object) -> _Run:
    values = {metric.name: None for metric in run.workload.metrics} | _NO_THROUGHPUTS
    parts = parts_of(run)
    fields = {
        **values,
        **{name: result.value for name, result in run.metrics.items()},
        **run.spec.as_answered(),
        **_placement(run),
        **_terms(run.request),
        **_ending(run, run.author),
        "name": run.label or run.request.name,
        "batch_size": run.batch_size or "max",
        "detail": run.explanation or None,
        "advice": run.advice,
        "retried_in": run.retried_in_id,
        "devices": _devices(run),
        "parts": parts,
        "slowest_rank": slowest_rank_of(run, parts),
        "peaks": peaks_of(run),
        "waiting_for": run.waiting_for or None,
        "trials": [_trial(trial, run.author) for trial in run.all_trials],
        "forward_tflops": run.tflops("forward"),
        "training_tflops": run.tflops("training"),
        "doubts": doubt_answers(run.doubts),
        "against": run.against if run.against.baseline or run.against.why else None,
        "standing_text": run.standing_text or None,
        "excluded": run.excluded or None,
    }
    return result_answer(run, kind, **fields, **more)


def doubt_answers(doubts: Iterable[Doubt]) -> list[answers.Doubt]:
    return [answers.Doubt.read(doubt, title=doubt.reason.label) for doubt in doubts]


def metric_answers(run: Run) -> dict[str, answers.Metric]:
    return {name: _metric(result) for name, result in run.metrics.items()}


def _metric(result: MetricResult) -> answers.Metric:
    return answers.Metric.read(
        result.metric,
        value=result.value,
        interval=result.interval,
        margin=result.estimate.margin,
        trials=result.estimate.trials,
    )


def _terms(request: Request) -> dict[str, object]:
    return {
        "owner": request.owner.email,
        "private": request.private,
        "team": request.team.name if request.team else None,
        "queue": request.queue.name,
        "pool": request.pool or None,
        "deadline": request.deadline,
        "budget": request.budget,
        "currency": settings.BENCHYARD_CURRENCY,
    }


def _devices(run: Run) -> list[str]:
    further = run.all_trials[-1].device_ids[1:] if run.all_trials else ()
    return [run.device_id, *further] if run.device_id else []


def _placement(run: Run) -> dict[str, object]:
    """Once a run is placed, these say what it got in place of what it left open."""
    placed: dict[str, object] = {"engine": run.engine or None, "device": run.device_id}
    if stack := run.stack:
        versions = {"cuda": stack.cuda or None, "cudnn": stack.cudnn or None}
        placed.update(stack=stack.name, source=stack.source, **versions)
    if device := run.device:
        placed.update(host=device.host.name)
    return placed


def _trial(trial: Trial, author: Fault) -> answers.Trial:
    progress = trial.progress if trial.is_open else {}
    seen = trial.measurement and _MEASUREMENT.dump_python(trial.measurement, mode="json")
    return answers.Trial.read(
        trial,
        **_ending(trial, author),
        wall_time_s=trial.wall_time.total_seconds(),
        fraction=progress.get("fraction"),
        left_s=progress.get("left_s"),
        measurement=seen and {**_NO_THROUGHPUTS, **trial.metrics, **seen},
        set_aside=trial.set_aside or None,
        doubts=doubt_answers(trial.doubts),
        telemetry_thinned=bool(trial.telemetry_thinned),
    )


def _ending(row: Run | Trial, author: Fault) -> dict[str, object]:
    return {
        "reason": row.reason or None,
        "fault": row.cause and row.cause.fault(author),
        "detail": row.detail or None,
        "advice": row.cause and row.cause.advice,
    }
