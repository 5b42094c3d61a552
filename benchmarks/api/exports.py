"""Large downloads, which are made in the background."""

import time

from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseBase
from ninja import Router

from accounts.views import signed_in
from benchmarks.answers.accounts import Download
from benchmarks.answers.base import Error, Errors
from benchmarks.api.responses import answer, described
from benchmarks.exports.delivery import file_of, file_or_export
from benchmarks.models import Export, State
from benchmarks.models.exports import Order
from benchmarks.visible_rows import own_export

router = Router(tags=["Downloads"])

FILE_OR_LATER = {**described(None), 202: Download}
_PAUSE_S = 0.25


def file_in_the_end(http: HttpRequest, order: Order) -> HttpResponseBase:
    """The call waits for a large file, unless it has the header `Prefer: respond-async`."""
    made = file_or_export(signed_in(http), order)
    if not isinstance(made, Export):
        return made
    if "respond-async" in http.headers.get("Prefer", "").lower():
        response = answer(Download.read(made), 202)
        response["Location"] = f"/api/v1/downloads/{made.pk}"
        return response
    while Export.objects.filter(pk=made.pk, state__in=Export.OPEN).exists():
        time.sleep(_PAUSE_S)
    if (ended := own_export(http, made.pk)).state == State.FAILED:
        return answer(Errors(errors=[Error(field="", message=ended.detail)]), 503)
    return file_of(ended)


@router.get("/downloads/{int:export_id}", response=described(Download))
def get_download(request: HttpRequest, export_id: int) -> HttpResponse:
    """A large download that was asked for with the header `Prefer: respond-async`."""
    return answer(Download.read(own_export(request, export_id)))


@router.get("/downloads/{int:export_id}/file", response=described(None))
def get_download_file(request: HttpRequest, export_id: int) -> FileResponse:
    """Once the download has succeeded, and while you may see all of its runs."""
    return file_of(own_export(request, export_id))


@router.delete("/downloads/{int:export_id}", response=described(None, 204))
def delete_download(request: HttpRequest, export_id: int) -> HttpResponse:
    """One that is being made is stopped."""
    own_export(request, export_id).discard()
    return HttpResponse(status=204)
