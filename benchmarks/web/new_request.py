"""The pages that submit a request, from a form or a file, and the parts that follow the typing."""

from collections.abc import Mapping
from functools import partial
from itertools import islice

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from accounts.idempotency import create_from_form
from accounts.views import signed_in
from benchmarks.models import Preset, Queue, Request, State, Team
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec.problems import InvalidRequest, Problem
from benchmarks.spec.terms import DEFAULT_QUEUE
from benchmarks.submission.intake import submit
from benchmarks.submission.presets import save_preset
from benchmarks.visible_rows import repeatable, visible_request, visible_run
from benchmarks.web.file_form import FileForm
from benchmarks.web.form_fields import only_team
from benchmarks.web.form_values import form_values
from benchmarks.web.preview import preview_of
from benchmarks.web.query import number_in, with_one_topology
from benchmarks.web.question_forms import FORMS
from benchmarks.web.request_choices import Offer
from benchmarks.web.request_form import RequestForm

_STARTING_POINTS_TRIED = 6
_EARLIER_OFFERED = 5


@login_required
def new_request(http: HttpRequest, question: str = "") -> HttpResponse:
    """Request fields in the query string fill in the form, as do `?copy=RUN` and `?request=ID`.

    A `question` has a short form in place of the full one.
    """
    if run_id := number_in(http, "copy"):
        return filled_in(
            http, repeatable(visible_run(http, run_id)).fields_to_repeat(signed_in(http))
        )
    if request_id := number_in(http, "request"):
        return filled_in(
            http, repeatable(visible_request(http, request_id)).fields_to_repeat(signed_in(http))
        )
    offer = Offer()
    form = _entered(http, offer, question)
    if http.method != "POST":
        return _fresh_page(http, offer, form)
    if form.is_valid():
        try:
            if "in_full" in http.POST:
                return _in_full(http, offer, form)
            return _accept(http, form.request_fields())
        except InvalidRequest as error:
            form.show(error.problems)
    return _form_page(http, form, {"refused": "Mend the marked fields."})


@login_required
def preview(http: HttpRequest) -> HttpResponse:
    context = _form_preview(http, _entered(http, Offer()))
    return render(http, "requests/_preview.html", context)


@login_required
def stack_fields(http: HttpRequest) -> HttpResponse:
    """The stack's fields for another framework or device. Choices that it lacks are reset."""
    offer = Offer()
    entered = _entered(http, offer)
    kept = {
        name: [value for value in entered.chosen(name) if value in entered.offered[name]]
        for name in entered.following_the_device
    }
    form = type(entered)(offer, initial={**entered.cleaned_data, **kept})
    return render(http, "requests/_fields.html", {"form": form, "helper": form.stack_helper})


@require_POST
@login_required
def upload_fields(http: HttpRequest) -> HttpResponse:
    """Shows a chosen prototxt as text, which the user can mend in place."""
    form = _entered(http, Offer())
    return render(http, "requests/_fields.html", {"form": form, "helper": form.upload_helper})


@login_required
def from_file(http: HttpRequest) -> HttpResponse:
    if http.method != "POST":
        return _file_page(http, FileForm({}), {})
    form = FileForm(http.POST, http.FILES.get("file"))
    try:
        return _accept(http, form.request_fields())
    except InvalidRequest as error:
        problems = list(map(_in_file, error.problems)) if form.is_valid() else []
        return _file_page(http, form, {"refused": "Mend the file.", "problems": problems})


@require_POST
@login_required
def file_fields(http: HttpRequest) -> HttpResponse:
    form = FileForm(http.POST, http.FILES.get("file"))
    return render(http, "requests/_file_fields.html", {"form": form})


@require_POST
@login_required
def file_preview(http: HttpRequest) -> HttpResponse:
    return render(http, "requests/_preview.html", preview_of_file(http, FileForm(http.POST)))


def preview_of_file(http: HttpRequest, form: FileForm) -> dict[str, object]:
    written = form.data["text"].strip()
    return preview_of(signed_in(http), form.request_fields, _in_file) if written else {}


def submit_again(http: HttpRequest, fields: Mapping[str, object], **marks: object) -> HttpResponse:
    """Submits the fields. If the fleet can no longer take them, shows the form, which says why."""
    try:
        return _submit(http, fields, **marks)
    except InvalidRequest:
        return filled_in(http, fields, refused="The lab can no longer take it as it is.")


def filled_in(http: HttpRequest, fields: Mapping[str, object], refused: str = "") -> HttpResponse:
    """The form, or the text of a file where the form cannot say it."""
    if (shown := form_values(fields)) is None:
        file = FileForm.showing(fields)
        return _file_page(http, file, {**preview_of_file(http, file), "refused": refused})
    form = RequestForm(Offer(), initial=shown, teams=_teams(http))
    context = preview_of(signed_in(http), lambda: fields, form.labelled)
    return _form_page(http, form, {**context, "refused": refused})


def show_request(request: Request) -> HttpResponse:
    runs = list(request.runs.all()[:2])
    return redirect(runs[0] if len(runs) == 1 and not request.left_out else request)


def show_preset(http: HttpRequest, fields: Mapping[str, object]) -> HttpResponse:
    """Saves the fields as a preset, and goes to its page. Raises InvalidRequest."""
    preset = create_from_form(
        http, Preset, lambda **marks: save_preset(Preset(owner=signed_in(http), **marks), fields)
    )
    messages.success(http, "Saved as a preset. Nothing was submitted.")
    return redirect(preset)


def _fresh_page(http: HttpRequest, offer: Offer, entered: RequestForm) -> HttpResponse:
    """The form at the first of its starting points that the lab would accept."""
    queue = Queue.objects.filter(name=DEFAULT_QUEUE).first()
    part = offer.fleet.part(queue.pool.name if queue and queue.pool else "")
    if allowed := queue and set(queue.devices.values_list("pk", flat=True)):
        part = Fleet(tuple(one for one in part.devices if one.id in allowed), part.stacks)
    form_class, team, tried = type(entered), only_team(signed_in(http)), []
    for values in islice(entered.starting_points(part), _STARTING_POINTS_TRIED):
        bound = form_class(offer, team | values)
        bound.is_valid()
        tried.append((team | values, _form_preview(http, bound)))
        if "problems" not in tried[-1][1]:
            break
    values, shown = tried[0] if "problems" in tried[-1][1] else tried[-1]
    form = form_class(offer, initial=values, teams=_teams(http))
    return _form_page(http, form, {**shown, "is_fresh": not http.GET})


def _in_full(http: HttpRequest, offer: Offer, short: RequestForm) -> HttpResponse:
    """The full form, with all that the short one holds and implies."""
    implied = {name: one for name, one in short.request_fields().items() if name in short.fields}
    form = RequestForm(offer, initial=short.cleaned_data | implied, teams=_teams(http))
    return _form_page(http, form, _form_preview(http, short))


def _accept(http: HttpRequest, fields: Mapping[str, object]) -> HttpResponse:
    if "as_preset" in http.POST:
        return show_preset(http, fields)
    return _submit(http, fields)


def _submit(http: HttpRequest, fields: Mapping[str, object], **marks: object) -> HttpResponse:
    store = partial(submit, signed_in(http), fields, **marks)
    return show_request(create_from_form(http, Request, store))


def _in_file(problem: Problem) -> tuple[str, str]:
    field = "" if problem.field in ("file", "request") else problem.field
    return ", ".join(filter(None, [problem.place, field])), problem.message


def _form_preview(http: HttpRequest, form: RequestForm) -> dict[str, object]:
    return preview_of(signed_in(http), form.request_fields, form.labelled)


def _form_page(http: HttpRequest, form: RequestForm, preview: dict[str, object]) -> HttpResponse:
    return render(http, form.template, {"form": form, "earlier": _earlier(http), **preview})


def _earlier(http: HttpRequest) -> QuerySet[Request]:
    """The user's latest requests that can be run again. Only a page that lists them reads them."""
    user = signed_in(http)
    own = Request.objects.visible_to(user).filter(owner=user, state=State.SUCCEEDED)
    ordinary = own.filter(
        imported=False, for_acceptance=False, for_bisection=False, stopping_rule__isnull=True
    )
    return ordinary.defer("asked").order_by("-pk")[:_EARLIER_OFFERED]


def _file_page(http: HttpRequest, form: FileForm, preview: dict[str, object]) -> HttpResponse:
    return render(http, "requests/from_file.html", {"form": form, **preview})


def _teams(http: HttpRequest) -> list[Team]:
    return list(Team.objects.visible_to(signed_in(http)))


def _entered(http: HttpRequest, offer: Offer, question: str = "") -> RequestForm:
    """The parts of a short form's page name its question in their query string."""
    form_class = FORMS.get(question or http.GET.get("question", ""), RequestForm)
    entered = with_one_topology(http.POST if http.method == "POST" else http.GET)
    form = form_class(offer, entered, http.FILES, teams=_teams(http))
    form.is_valid()
    return form
