"""Template filters and tags, so that every page shows a state, a number or a time alike."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal

from django import template
from django.conf import settings
from django.utils import timezone
from django.utils.html import format_html, json_script
from pydantic_core import to_jsonable_python

from accounts.models import User
from benchmarks import wording
from benchmarks.analysis.intervals import MetricResult
from benchmarks.answers import runs as answers
from benchmarks.metrics import COST, Metric, short_title, title_of
from benchmarks.models import Run, clock
from benchmarks.scheduling.forecast import Moment
from benchmarks.spec.named_cards import cards_named
from benchmarks.web.navigation import menu_for

register = template.Library()

_PHASES = {
    "starting": "Starting",
    "calibration": "Calibrating",
    "search": "Searching for the largest batch",
    "compile": "Compiling",
    "warmup": "Warming up",
    "soak": "Soaking",
    "forward": "Timing forward",
    "training": "Timing training",
    "measure": "Measuring",
    "profile": "Profiling",
    "rate search": "Searching for the highest rate",
    "finishing": "Finishing",
}
_LIMIT_SOURCES = {
    "request": "as asked",
    "doubled": "doubled",
    "history": "from history",
    "queue": "the queue’s default",
    "host": "its share of the host",
}
_WHOLE_HOURS_FROM_S = 10 * 3600
_FLOP_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))


@register.filter
def figure(value: object, digits: int = 4) -> str:
    """Blank for None, and for the "" that a template gives for what it cannot find."""
    return wording.figure(value, digits) if isinstance(value, int | float) else ""


@register.filter
def whole(value: float | None) -> str:
    return figure(value, 0)


@register.filter
def in_unit(value: float, unit: str) -> str:
    """A metric's value. The unit is not added."""
    return wording.metric_value(value, unit)


@register.filter
def or_not_available(value: object) -> object:
    if value is None or value == "":
        return format_html('<span class="missing">{}</span>', wording.NOT_AVAILABLE)
    return whole(value) if isinstance(value, int) else value


@register.filter
def reading(value: object, unit: str) -> str:
    if not isinstance(value, int | float):
        return format_html('<span class="missing">{}</span>', wording.NOT_AVAILABLE)
    if unit == "bytes":
        return wording.size(value)
    return f"{value:,.0f}%" if unit == "%" else f"{value:,.0f} {unit}"


@register.filter
def duration(value: float | timedelta) -> str:
    return wording.duration(value.total_seconds() if isinstance(value, timedelta) else value)


@register.filter
def moment(value: datetime | str | None, style: str = "short") -> str:
    if not value:
        return ""
    local = timezone.localtime(datetime.fromisoformat(value) if isinstance(value, str) else value)
    exact = f"{local:%Y-%m-%d %H:%M:%S %Z}"
    shown = exact if style == "exact" else f"{local:%Y-%m-%d %H:%M}"
    return format_html('<time datetime="{}" title="{}">{}</time>', local.isoformat(), exact, shown)


@register.filter
def expected(when: Moment) -> str:
    """Rounded, since it is an estimate, and so that a polled page seldom changes."""
    seconds = when.at - clock.now().timestamp()
    if seconds < 1:
        return "now"
    step = 5 if seconds < 60 else 60 if seconds < _WHOLE_HOURS_FROM_S else 3600
    length = wording.duration(math.ceil((seconds - 1) / step) * step or step).replace(".0 ", " ")
    return f"within {length}" if when.latest else f"in about {length}"


@register.filter
def roughly(seconds: float) -> str:
    """An estimated length, without the digits that it cannot know."""
    step = 5 if seconds < 60 else 10 if seconds < 300 else 60
    return wording.duration(max(round(seconds / step), 1) * step).replace(".0 ", " ")


@register.filter
def money(amount: Decimal | float | None) -> str:
    return "" if amount is None else wording.money(float(amount), settings.BENCHYARD_CURRENCY)


@register.filter
def money_at_least(amount: float) -> str:
    return wording.money_at_least(amount, settings.BENCHYARD_CURRENCY)


@register.filter
def cards_in_brief(gpu_model: str) -> str:
    """The UUIDs of several cards would fill a list's row."""
    return f"{len(cards)} named cards" if (cards := cards_named(gpu_model)) else gpu_model


@register.filter
def unit_of(metric: Metric) -> str:
    return unit_shown(metric.unit, metric.name)


@register.filter
def unit_shown(unit: str, metric_name: str) -> str:
    """A cost is stored without a unit, and shown in the lab's currency."""
    return unit or (settings.BENCHYARD_CURRENCY if metric_name == COST else "")


@register.filter
def limit_source(source: str) -> str:
    return _LIMIT_SOURCES[source]


@register.filter
def badge(state: str) -> str:
    return format_html(
        '<span class="state state-{}">{}</span>', state.replace(" ", "-"), state.capitalize()
    )


@register.filter
def share(value: float | None) -> str:
    return "" if value is None else f"{value:,.1%}"


@register.filter
def milliseconds(seconds: object) -> str:
    return figure(1000 * seconds) if isinstance(seconds, int | float) else ""


@register.filter
def as_json(answer: object, element_id: str) -> str:
    """Like `json_script`, for the API's answers."""
    return json_script(to_jsonable_python(answer), element_id)


@register.filter
def lookup(mapping: Mapping[str, object], key: str) -> object:
    return mapping.get(key)


@register.filter
def uncertainty(result: MetricResult | answers.Metric) -> str:
    """Half of its interval: as a share, or near zero in its unit."""
    margin = result.estimate.margin if isinstance(result, MetricResult) else result.margin
    if result.interval and margin is None:
        return f"±{wording.figure(result.interval[1] - result.value, 2)}"
    return wording.margin(margin) or "one trial"


@register.filter
def uncertainty_in(result: MetricResult, run: Run) -> str:
    """What a list says below a value, such as "±1.2% · 45.6 TFLOP/s"."""
    said = uncertainty(result)
    if run.provisional:
        return f"provisional, {said}"
    tflops = run.tflops(result.metric.phase)
    return f"{said} · {wording.figure(tflops, 3)} TFLOP/s" if tflops else said


@register.filter
def verdict_in_short(run: Run) -> str:
    """Such as "Clean, 3 trials, with 1 note"."""
    trials = f", {run.trials_counted} trials" if run.trials_counted > 1 else ""
    notes = f", with {wording.counted_as(len(run.notes), 'note')}" if run.notes else ""
    return f"{run.verdict.capitalize()}{trials}{notes}"


register.filter("short_title", short_title)
register.filter("metric_title", title_of)
register.filter("difference", wording.difference)
register.filter("percent", wording.percent)
register.filter("fact", wording.fact)
register.simple_tag(menu_for)


@register.filter
def by_phase(counts: dict[str, int]) -> str:
    return (
        ", ".join(f"{whole(count)} {phase}" for phase, count in sorted(counts.items()))
        or "not reported"
    )


@register.filter
def flops(count: int) -> str:
    scale, prefix = next((s, p) for s, p in _FLOP_PREFIXES if count >= s)
    return f"{wording.figure(count / scale, 3)} {prefix}FLOP"


@register.filter
def phase_title(name: str) -> str:
    return _PHASES.get(name, name)


@register.simple_tag
def setting(name: str) -> object:
    """A tag, because error pages are rendered without context processors."""
    return getattr(settings, f"BENCHYARD_{name}")


@register.simple_tag
def accounts_awaiting_approval() -> int:
    return User.objects.filter(awaiting_approval=True).count()


@register.simple_tag
def has_administrator() -> bool:
    return User.objects.administrators().exists()
