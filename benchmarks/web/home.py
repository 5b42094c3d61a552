"""Home: my work, and the devices now."""

from django.contrib.auth.decorators import login_required
from django.db.models import Case, Exists, OuterRef, When
from django.http import HttpRequest, HttpResponse

from accounts.views import signed_in
from benchmarks.models import Host, Run, State
from benchmarks.models.fleet_status import device_statuses
from benchmarks.submission.ready_presets import presets_on_offer
from benchmarks.web.polling import page_or_part
from benchmarks.web.run_table import RunTable, listed

_ACTIVE_SHOWN = 5
_RUNS_SHOWN = 6


@login_required
def home(http: HttpRequest) -> HttpResponse:
    user = signed_in(http)
    mine = Run.objects.visible_to(user).filter(request__owner=user)
    # With a join, SQLite would read every run that the user ever had.
    is_mine = Exists(user.requests.filter(pk=OuterRef("request")))
    active = Run.objects.visible_to(user).filter(is_mine, state__in=Run.OPEN)
    running_first = active.order_by(Case(When(state=State.RUNNING, then=0), default=1), "pk")
    finished = mine.exclude(state__in=Run.OPEN).order_by("-finished_at", "-pk")
    ids = [
        *running_first.values_list("pk", flat=True)[:_ACTIVE_SHOWN],
        *finished.values_list("pk", flat=True)[:_RUNS_SHOWN],
    ]
    statuses = device_statuses()
    held_by = [status.trial.run_id for status in statuses if status.trial]
    context = {
        "table": RunTable(listed(ids[:_RUNS_SHOWN])),
        "active_count": active.count(),
        "ready_presets": presets_on_offer,  # called only for someone without a run
        "statuses": statuses,
        "visible_runs": set(
            Run.objects.visible_to(user).filter(pk__in=held_by).values_list("pk", flat=True)
        ),
        "troubled_hosts": Host.objects.exclude(gpu_problem=""),
    }
    return page_or_part(http, "home/home.html", "home/_now.html", context)
