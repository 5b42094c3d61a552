"""The administrators' view of the whole lab, as a page and for Prometheus."""

from django.conf import settings
from django.contrib import messages
from django.contrib.admin.models import LogEntry
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts import audit, enrolment
from accounts.models import ApiToken, User
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.dispatch.worker_messages import broker_problem
from benchmarks.reports import downloads
from benchmarks.reports.dashboard import dashboard
from benchmarks.reports.prometheus import exposition
from benchmarks.visible_rows import require_administrator
from benchmarks.web.history import PERIODS
from benchmarks.web.query import number_in

_CHANGES_SHOWN = 12


@login_required
def dashboard_page(http: HttpRequest) -> HttpResponse:
    require_administrator(http)
    days = number_in(http, "days")
    changes = LogEntry.objects.select_related("user", "content_type").order_by("-pk")
    context = {
        "lab": dashboard(days if days in PERIODS else 7),
        "periods": PERIODS,
        "broker_problem": broker_problem(),
        "changes": changes[:_CHANGES_SHOWN],
    }
    return render(http, "dashboard.html", context)


@require_POST
@login_required
def approve(http: HttpRequest, user_id: int) -> HttpResponse:
    require_administrator(http)
    if (user := get_object_or_404(User, pk=user_id)).awaiting_approval:
        enrolment.approve(user)
        audit.record(signed_in(http), user, "Approved.")
        messages.success(http, f"{user.email} can sign in now.")
    return redirect("dashboard")


@never_cache
def metrics(http: HttpRequest) -> HttpResponse:
    """The page for Prometheus. It takes BENCHYARD_METRICS_TOKEN, or an administrator's token."""
    scheme, _, token = http.headers.get("Authorization", "").partition(" ")
    own = settings.BENCHYARD_METRICS_TOKEN
    if scheme.lower() == "bearer":
        user = ApiToken.user_of(token)
        if (own and constant_time_compare(token, own)) or access_policy.may_administer(user):
            return HttpResponse(
                exposition(broker_up=not broker_problem()),
                "text/plain; version=0.0.4; charset=utf-8",
            )
    response = downloads.plain_text(
        'Send BENCHYARD_METRICS_TOKEN as "Authorization: Bearer TOKEN".\n'
    )
    response.status_code, response["WWW-Authenticate"] = 401, "Bearer"
    return response
