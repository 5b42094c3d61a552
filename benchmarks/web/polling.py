"""Pages with a part that htmx fetches again and again."""

from collections.abc import Mapping

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.cache import patch_vary_headers
from django_htmx.http import HTMX_STOP_POLLING


def page_or_part(
    http: HttpRequest, page: str, part: str, context: Mapping[str, object], *, ended: bool = False
) -> HttpResponse:
    if "HX-Request" in http.headers:
        response = render(http, part, context, status=HTMX_STOP_POLLING if ended else 200)
    else:
        response = render(http, page, context)
    patch_vary_headers(response, ["HX-Request"])  # or Back would show the part alone
    return response
