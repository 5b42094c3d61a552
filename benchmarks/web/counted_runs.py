"""The link from a figure of the dashboard to History, and what History says of it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from datetime import UTC
from functools import lru_cache
from urllib.parse import urlencode

from django import forms
from django.core.exceptions import BadRequest
from django.http import HttpRequest
from django.urls import reverse

from benchmarks.answers.dashboard import Total
from benchmarks.models import Request, Run
from benchmarks.reasons import Reason
from benchmarks.reports.usage.coverage import Coverage
from benchmarks.reports.usage.ledger import Ledger, card_name
from benchmarks.reports.usage.periods import Period
from benchmarks.reports.usage.scopes import Counted, Scope
from benchmarks.visible_rows import require_administrator
from benchmarks.web.query import errors_in

_NARROWING = [field.name for field in fields(Scope) if field.name not in ("counted", "period")]
PARAMETERS = ("counted", "since", "until", *_NARROWING)
_LARGEST_ID = 10**15
_WHICH = {
    Counted.USE: "with a trial that ended",
    Counted.ENERGY: "with a trial whose energy was read, and that ended",
    Counted.FAILED_TRIALS: "with a trial that failed or was lost",
    Counted.HELD: "with a trial that held a GPU",
    Counted.STARTED: "that first started",
    Counted.FAILED: "that failed",
    Counted.WAITING: "that are waiting now",
    Counted.RUNNING: "that are running now",
}
_OF_TRIALS, _OF_RUNS = ("paid_by", "user", "card", "kind", "cause"), ("queue", "cause")


def history_of(scope: Scope) -> str:
    """The address names the period's ends, so that it lists the same runs tomorrow."""
    given = ((name, getattr(scope, name)) for name in _NARROWING)
    narrowed = [_parameter(name, value) for name, value in given if value is not None]
    return "&".join([_history_of(scope.counted, scope.period), *narrowed])


@lru_cache(maxsize=1000)  # the links of a dashboard name the same users and cards many times
def _parameter(name: str, value: int | str) -> str:
    return urlencode({name: value}, safe=":")


@lru_cache(maxsize=200)  # a dashboard has a thousand links, and few periods
def _history_of(counted: Counted, period: Period) -> str:
    ends = (one.astimezone(UTC).isoformat() for one in (period.since, period.until))
    since, until = (end.replace("+00:00", "Z") for end in ends)
    return f"{reverse('history')}?counted={counted}&since={since}&until={until}"


class _ScopeForm(forms.Form):
    counted = forms.TypedChoiceField(choices=[(one, one) for one in Counted], coerce=Counted)
    since = forms.DateTimeField()
    until = forms.DateTimeField()
    paid_by = forms.IntegerField(required=False, min_value=0, max_value=_LARGEST_ID)
    user = forms.IntegerField(required=False, min_value=0, max_value=_LARGEST_ID)
    card = forms.CharField(required=False, empty_value=None)
    kind = forms.TypedChoiceField(
        required=False, empty_value=None, choices=[("gpu", "GPU"), ("cpu", "CPU")]
    )
    queue = forms.CharField(required=False, empty_value=None)
    cause = forms.TypedChoiceField(
        required=False, empty_value=None, choices=[(one, one) for one in Reason]
    )

    def clean(self) -> None:
        given = self.cleaned_data
        for end in ("since", "until"):
            if end in given and not 2000 <= given[end].year < 3000:
                self.add_error(end, "Give a time between the years 2000 and 2999.")
        if counted := given.get("counted"):
            allowed = _OF_TRIALS if counted.is_of_trials else _OF_RUNS
            for name in _NARROWING:
                if given.get(name) is not None and name not in allowed:
                    self.add_error(name, f"It does not apply to counted={counted}.")


def scope_in(http: HttpRequest) -> Scope | None:
    """None unless the address is that of a figure. Only administrators see the lab's accounts."""
    if not any(name in http.GET for name in PARAMETERS):
        return None
    require_administrator(http)
    form = _ScopeForm(http.GET)
    if not form.is_valid():
        raise BadRequest(errors_in(form))
    given = form.cleaned_data
    period = Period(given.pop("since"), given.pop("until"))
    return Scope(period=period, **given)


@dataclass(frozen=True)
class Explanation:
    which: str  # it follows the word "runs"
    period: Period | None
    narrowed: list[str]
    total: Total | None
    trials_deleted: int  # the figure counts them, but they have no run to list


def explained(scope: Scope) -> Explanation:
    is_of_now = scope.counted in (Counted.WAITING, Counted.RUNNING)
    period = None if is_of_now else scope.period
    if not scope.counted.is_of_trials:
        return Explanation(_WHICH[scope.counted], period, list(_in_words(scope)), None, 0)
    is_held = scope.counted is Counted.HELD
    ledger = Ledger(scope, Coverage(scope.period, {}, []) if is_held else None)  # only for names
    narrowed = [*_whose_and_where(scope, ledger), *_in_words(scope)]
    # Utilisation counts parts of trials, which a sum of whole ones would contradict.
    total = None if is_held else ledger.total()
    return Explanation(_WHICH[scope.counted], period, narrowed, total, _trials_deleted(scope))


def _trials_deleted(scope: Scope) -> int:
    """A deleted request keeps its runs until they have been purged."""
    hidden = Run.objects.filter(request__in=Request.objects.filter(deleted=True))
    ids = scope.ledger().values("trial_id")
    return ids.filter(run=None).union(ids.filter(run__in=hidden)).count()


def _whose_and_where(scope: Scope, ledger: Ledger) -> Iterator[str]:
    if scope.paid_by is not None:
        yield f"Team: {ledger.team_name(scope.paid_by or None)}"
    if scope.user is not None:
        yield f"User: {ledger.user_name(scope.user or None)}"
    if scope.card:
        device = ledger.devices.get(scope.card)
        yield f"Device: {card_name(device) if device else scope.card}"


def _in_words(scope: Scope) -> Iterator[str]:
    if scope.kind:
        yield f"On {scope.kind.upper()}s"
    if scope.queue:
        yield f"Queue: {scope.queue}"
    if scope.cause:
        yield f"Reason: {Reason(scope.cause).summary}"
