from collections.abc import Callable

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import resolve_url
from django.utils import timezone
from django_htmx.http import HttpResponseClientRefresh

Handler = Callable[[HttpRequest], HttpResponse]


def user_time_zone(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponse:
        with timezone.override(getattr(request.user, "time_zone", None)):
            return get_response(request)

    return middleware


def whole_page_sign_in(get_response: Handler) -> Handler:
    """When a session ends, htmx would swap the sign-in page into the part that it polls."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        to_sign_in = response.get("Location", "").startswith(resolve_url(settings.LOGIN_URL))
        if to_sign_in and "HX-Request" in request.headers:
            return HttpResponseClientRefresh()
        return response

    return middleware
