"""A request in the body of a call: as JSON, as a file, or as a form with a file."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import IO, cast

from django.core.exceptions import RequestDataTooBig
from django.core.files.uploadedfile import UploadedFile
from django.http import HttpRequest, HttpResponse

from accounts.views import signed_in
from benchmarks.api.idempotency import created
from benchmarks.api.responses import answer
from benchmarks.models import Request
from benchmarks.models.transitions import one_moment
from benchmarks.reports.runs import lines_of, request_summary, write_request
from benchmarks.spec.fields import ARGUMENT
from benchmarks.spec.files import json_file
from benchmarks.spec.files.limits import FILE, MAX_FILE_BYTES
from benchmarks.spec.files.reading import TOO_LARGE, as_request, read_file, text_of
from benchmarks.spec.lists import Typed
from benchmarks.spec.problems import InvalidRequest, Problem, quoted, refusal
from benchmarks.spec.written_request import Given, with_overrides
from benchmarks.submission import intake
from benchmarks.visible_rows import visible_request


def fields_in(http: HttpRequest) -> Given:
    """A form's other parts override the fields of its `file`."""
    try:
        if http.content_type == "multipart/form-data":
            return _form(http)
        body = http.body
    except RequestDataTooBig:
        raise refusal("body", TOO_LARGE) from None
    try:
        if http.content_type != "application/json":  # the type's last word serves as an ending
            return read_file(body, (http.content_type or "").replace("/", "."))
        return as_request(json_file.read(text_of(body).text, with_lines=False))
    except InvalidRequest as error:
        # What `curl -d` sends: it drops a file's line ends, and does not mark its fields as a form.
        flat = http.content_type == "application/x-www-form-urlencoded" and b"\n" not in body
        hint = " With curl, send a file with --data-binary, and fields with -F." if flat else ""
        renamed = (Problem("body", p.message + hint, p.place) for p in error.problems)
        raise InvalidRequest(renamed) from None


def has_body(http: HttpRequest) -> bool:
    """An empty form and empty JSON, which many clients send unasked, count as none."""
    if http.content_type == "multipart/form-data":
        return bool(http.POST or http.FILES)
    return http.body.strip() not in (b"", b"{}", b"null")


def overrides_in(http: HttpRequest) -> list[Mapping[str, object]]:
    """For a route that has its fields already, and lets a body change them."""
    given = fields_in(http) if has_body(http) else Given()
    return [given, *given.overrides]


def form_in(
    http: HttpRequest, most_files: int
) -> tuple[dict[str, object], list["UploadedFile[bytes]"]]:
    """A form's fields, and the files of its part `file`."""
    if strange := [name for name in http.FILES if name != FILE]:
        raise refusal("body", f'Send a file as the part "{FILE}", not as {quoted(strange[0])}.')
    if len(files := http.FILES.getlist(FILE)) > most_files:
        raise refusal(FILE, f"Send {most_files:,} at most, not {len(files):,}.")
    return _parts(http), files


def _parts(http: HttpRequest) -> dict[str, object]:
    return {
        name: given if len(given) > 1 else _typed(name, given[0])
        for name, given in http.POST.lists()
    }


def _typed(name: str, value: str) -> str:
    return Typed(value) if name.startswith(ARGUMENT) else value


def _form(http: HttpRequest) -> Given:
    parts = _parts(http)
    found = Given()
    for name, (file, *others) in http.FILES.lists():
        content = file.read(MAX_FILE_BYTES + 1)
        if others or name not in (FILE, "prototxt"):
            message = f'Send one part "{FILE}" and one "prototxt" at most, not {quoted(name)}.'
            raise refusal("body", message)
        if name == FILE:
            found = read_file(content, file.name or "")
        else:
            parts[name] = content
    if (text := parts.pop(FILE, None)) is not None:
        if FILE in http.FILES or not isinstance(text, str):
            raise refusal("body", f'Send one part "{FILE}" at most.')
        found = read_file(text)
    return with_overrides(found, parts)


def request_answer(request: Request, runs: bool, status: int = 200) -> HttpResponse:
    if not runs:
        return answer(request_summary(request, request.counts()), status)
    response = HttpResponse(status=status, content_type="application/json")
    with one_moment():
        write_request(request, lines_of(request), cast(IO[bytes], response))
    return response


def submitted(
    http: HttpRequest, runs: bool, submit: Callable[..., Request], fields: Given | None = None
) -> HttpResponse:
    """Calls `submit` with the request's further columns, unless this call has been made before."""
    content: list[object] = [fields, fields.overrides if fields is not None else None]

    def respond(request: Request) -> HttpResponse:
        """Whoever sends an old key again may have left the request's team or project since."""
        return request_answer(visible_request(http, request.pk), runs, 201)

    return created(http, Request, content, submit, respond)


def submitted_again(http: HttpRequest, runs: bool, earlier: Mapping[str, object]) -> HttpResponse:
    """Submits the `earlier` fields, overridden by those in the body. For its Idempotency-Key, only
    the body tells two calls apart."""
    overrides = overrides_in(http)
    fields = with_overrides(earlier, *overrides)
    submit = partial(intake.submit, signed_in(http), fields)
    return submitted(http, runs, submit, with_overrides({}, *overrides) if any(overrides) else None)
