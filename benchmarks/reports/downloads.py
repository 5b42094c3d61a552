"""Files that the pages and the API both hand out."""

import tempfile
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import IO

from django.http import FileResponse, Http404, HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from benchmarks.models import Chunk, Purpose, Run, Simulation, State, Trial
from benchmarks.models.checkouts import preparation_log
from benchmarks.models.transitions import one_moment
from benchmarks.reports.usage.periods import Period
from benchmarks.runner.spool import LOG, PROFILE

_Write = Callable[[IO[bytes]], object]

_CONTENT_TYPES = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "csv": "text/csv; charset=utf-8",
    "html": "text/html; charset=utf-8",
    "json": "application/json",
    "yaml": "application/yaml",
}
FORMATS = tuple(_CONTENT_TYPES)


def export_usage(period: Period, extension: str) -> FileResponse:
    from benchmarks.reports.usage import billing

    writers: dict[str, _Write] = {
        "xlsx": partial(billing.write_usage_workbook, period),
        "csv": partial(billing.write_usage_csv, period),
        "json": partial(billing.write_usage_json, period),
    }
    when = period.month or f"{period.since:%Y-%m-%d} to {period.until:%Y-%m-%d}"
    return _download(f"usage {when}", extension, writers)


def _download(name: str, extension: str, writers: Mapping[str, _Write]) -> FileResponse:
    require_format(extension, writers)
    return written_now(file_name(name, extension), writers[extension])


def require_format(extension: str, offered: Collection[str]) -> None:
    if extension not in offered:
        raise Http404(f"The formats are: {', '.join(offered)}.")


def file_name(name: str, extension: str) -> str:
    return f"{slugify(f'benchyard {name}')[:80]}.{extension}"


def written_now(name: str, write: _Write) -> FileResponse:
    file = tempfile.TemporaryFile()  # noqa: SIM115 - the response closes it
    try:
        with one_moment():
            write(file)
    except BaseException:
        file.close()
        raise
    file.seek(0)
    return attachment(name, file)


def attachment(name: str, file: IO[bytes]) -> FileResponse:
    content_type = _CONTENT_TYPES[name.rpartition(".")[2]]
    return FileResponse(file, as_attachment=True, filename=name, content_type=content_type)


def log(run: Run, trial: Trial | None, offset: int = 0) -> HttpResponse:
    """A run that has no trial has only the log of what it waited for."""
    if trial:
        return plain_text(b"".join(Chunk.read(trial, LOG, offset)))
    return plain_text(preparation_log(run).encode()[offset:])


def plain_text(content: str | bytes) -> HttpResponse:
    return HttpResponse(content, "text/plain; charset=utf-8")


def profile(run: Run) -> HttpResponse:
    trial = run.trials.filter(purpose=Purpose.PROFILE, state=State.SUCCEEDED).last()
    if not (trial and (content := b"".join(Chunk.read(trial, PROFILE)))):
        raise Http404(f"Run {run.pk} has no profile.")
    disposition = content_disposition_header(True, f"benchyard-run-{run.pk}-profile.zip")
    return HttpResponse(content, "application/zip", headers={"Content-Disposition": disposition})


def prototxt(run: Run) -> HttpResponse:
    if not (text := run.workload.request_fields.get("prototxt")):
        raise Http404(f"Run {run.pk} has no uploaded model.")
    return plain_text(text)


def simulation_file(simulation: Simulation, name: str) -> FileResponse:
    """Its `jobs`, or a policy's schedule."""
    if (text := simulation.text_of(name)) is None:
        raise Http404(f"Simulation {simulation.pk} has no such file.")
    title = f"simulation {simulation.pk} {name.replace('+', ' ')}"
    return _download(title, "csv", {"csv": lambda file: file.write(text.encode())})
