"""The page of a large download: its progress, and then its file."""

from django.contrib.auth.decorators import login_required
from django.core.exceptions import BadRequest
from django.http import FileResponse, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.views import signed_in
from benchmarks.exports.delivery import file_of, file_or_export, is_withdrawn
from benchmarks.models import Export, State
from benchmarks.models.exports import Order
from benchmarks.spec.problems import InvalidRequest
from benchmarks.visible_rows import own_export


def file_or_progress(http: HttpRequest, order: Order) -> HttpResponseBase:
    try:
        made = file_or_export(signed_in(http), order)
    except InvalidRequest as error:
        raise BadRequest(error.problems[0].message) from None
    return redirect(made) if isinstance(made, Export) else made


@never_cache
@login_required
def export_page(http: HttpRequest, export_id: int) -> HttpResponse:
    export = own_export(http, export_id)
    if "HX-Request" not in http.headers:
        has_file = export.state == State.SUCCEEDED and export.path.exists()
        size = export.path.stat().st_size if has_file and not is_withdrawn(export) else None
        return render(http, "exports/export.html", {"export": export, "size": size})
    if export.is_open:
        return render(http, "exports/_progress.html", {"export": export})
    return HttpResponse(headers={"HX-Refresh": "true"})


@never_cache
@login_required
def export_file(http: HttpRequest, export_id: int) -> FileResponse:
    return file_of(own_export(http, export_id))


@require_POST
@login_required
def delete(http: HttpRequest, export_id: int) -> HttpResponse:
    """One that is being made is stopped."""
    if Export.objects.filter(pk=export_id).exists():  # or it has been deleted already
        own_export(http, export_id).discard()
    return redirect("history")
