"""The fleet and queue pages, where administrators also steer."""

from collections import Counter, defaultdict

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from accounts.models import User
from accounts.views import signed_in
from benchmarks import access_policy
from benchmarks.dispatch.queue_forecast import queue_forecast, queue_is_long
from benchmarks.dispatch.snapshots import take_snapshot
from benchmarks.models import Device, Host, Queue, Request, Run
from benchmarks.models.acceptances import failed_cards
from benchmarks.models.fleet_status import device_statuses
from benchmarks.spec.problems import InvalidRequest
from benchmarks.upkeep import steering
from benchmarks.visible_rows import require_administrator, visible_request
from benchmarks.web.polling import page_or_part
from benchmarks.web.timeline import timeline_of

_WAITING_SHOWN = 50


@login_required
def fleet_page(http: HttpRequest) -> HttpResponse:
    """While the queue is long, the page comes without the forecast and then asks for it at once."""
    user, statuses = signed_in(http), device_statuses()
    view = queue_forecast() if "HX-Request" in http.headers or not queue_is_long() else None
    timeline = timeline_of(view) if view else None
    ids = {status.trial.run.request_id for status in statuses if status.trial}
    if timeline:
        ids.update(bar.request_id for row in timeline.rows.values() for bar in row)
    visible = Request.objects.visible_to(user).select_related("owner").defer("asked").in_bulk(ids)
    hosts: dict[Host, list[dict[str, object]]] = defaultdict(list)
    failed_in = failed_cards()
    for status in statuses:
        bars = timeline.placed(status.device.pk) if timeline else []
        hosts[status.device.host].append(
            {
                "status": status,
                "shows_run": status.trial is not None and status.trial.run.request_id in visible,
                "failed_in": failed_in.get(status.device.pk),
                "free_at": view.ahead.free_at.get(status.device.pk) if view else None,
                "bars": [
                    {"bar": bar, "x": x, "width": width, "request": visible.get(bar.request_id)}
                    for bar, x, width in bars
                ],
            }
        )
    users = User.objects.filter(is_active=True).order_by("email")
    context = {
        "hosts": dict(hosts),
        "timeline": timeline,
        "users": users if access_policy.may_administer(user) else [],
    }
    return page_or_part(http, "fleet/fleet.html", "fleet/_fleet.html", context)


@login_required
def queue_page(http: HttpRequest) -> HttpResponse:
    snapshot = take_snapshot()
    page = Paginator(snapshot.waiting, _WAITING_SHOWN).get_page(http.GET.get("page"))
    view = queue_forecast(snapshot, first=page.end_index())
    shown = view.ahead.order[max(page.start_index() - 1, 0) : page.end_index()]
    visible = Run.objects.visible_to(signed_in(http)).for_display().in_bulk(shown)
    queue_of = {run.id: run.request.queue for run in view.snapshot.waiting}
    waiting, running = (
        Counter(queue_of.values()),
        Counter(t.request.queue for t in view.snapshot.running),
    )
    devices: Counter[str] = Counter()
    for trial in view.snapshot.running:
        devices[trial.request.queue] += trial.cards
    context = {
        "queues": [
            {
                "queue": queue,
                "waiting": waiting[queue.name],
                "running": running[queue.name],
                "devices": devices[queue.name],
            }
            for queue in Queue.objects.prefetch_related("devices")
        ],
        "page": page,
        "rows": [
            {"run": visible.get(pk), "queue": queue_of[pk], "expectation": view.expectations[pk]}
            for pk in shown
        ],
    }
    return page_or_part(http, "fleet/queue.html", "fleet/_queue.html", context)


@require_POST
@login_required
def steer_request(http: HttpRequest, request_id: int) -> HttpResponse:
    request = visible_request(http, request_id)
    require_administrator(http)
    if (action := http.POST.get("action", "")) not in steering.REQUEST_ACTIONS:
        raise Http404
    steering.steer_request(request, action, signed_in(http))
    return redirect("queue") if "from_queue" in http.POST else redirect(request)


@require_POST
@login_required
def steer_place(http: HttpRequest) -> HttpResponse:
    require_administrator(http)
    kind, _, key = http.POST.get("place", "").partition(":")
    if kind == "host" and key.isdecimal() and len(key) < 12:
        place: Host | Device = get_object_or_404(Host, pk=key)
    else:
        place = get_object_or_404(Device, pk=key.replace("\0", ""))
    action, email = http.GET.get("action", ""), http.POST.get("user", "").replace("\0", "")
    if action in steering.PLACE_ACTIONS:
        steering.steer_place(place, action, signed_in(http))
    elif user := User.objects.filter(email=email.lower()).first():
        try:
            steering.reserve(place, user, signed_in(http))
        except InvalidRequest as error:
            messages.error(http, error.problems[0].message)
    else:
        messages.error(http, "Choose the user to reserve it for.")
    return redirect("fleet")
