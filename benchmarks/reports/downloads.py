"""Files that the pages and the API both hand out."""

import json
import tempfile

from django.http import FileResponse, Http404, HttpResponse
from django.utils.text import slugify

from benchmarks.models import Chunk, Request, Run, Trial
from benchmarks.reports.documents import request_document, runs_of
from benchmarks.runner.spool import LOG

_CONTENT_TYPES = {
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "csv": "text/csv; charset=utf-8",
    "json": "application/json",
}


def export(request: Request, extension: str) -> FileResponse:
    if extension not in _CONTENT_TYPES:
        raise Http404(f"The formats are: {', '.join(_CONTENT_TYPES)}.")
    file = tempfile.TemporaryFile()  # noqa: SIM115 - the response closes it
    if extension == "json":
        file.write(json.dumps(request_document(request), indent=2).encode())
    else:
        from benchmarks.reports import spreadsheets  # pandas takes a while to load

        write = spreadsheets.write_workbook if extension == "xlsx" else spreadsheets.write_csv
        write(list(runs_of(request)), file)
    file.seek(0)
    name = slugify(f"benchyard {request.pk} {request.name}")[:80]
    return FileResponse(
        file,
        as_attachment=True,
        filename=f"{name}.{extension}",
        content_type=_CONTENT_TYPES[extension],
    )


def log(run: Run, trial: Trial | None) -> HttpResponse:
    """A run that has no trial has only the log of the install that it waited for."""
    content = b"".join(Chunk.read(trial, LOG)) if trial else run.install.log if run.install else ""
    return HttpResponse(content, "text/plain; charset=utf-8")
