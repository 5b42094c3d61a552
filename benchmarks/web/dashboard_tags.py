"""The template tag that shows a figure of the dashboard as a link to the runs that it counts."""

from collections.abc import Callable, Mapping

from django import template
from django.template import Context
from django.utils.html import format_html

from benchmarks import wording
from benchmarks.reports.usage.scopes import NOBODY, Counted, Scope
from benchmarks.web import template_filters
from benchmarks.web.counted_runs import history_of

register = template.Library()


@register.filter
def hours(value: float) -> str:
    """A few seconds' use must not read as none."""
    return wording.figure(value, 1) if 0 < value < 0.01 else f"{value:,.2f}"


def _energy(watt_hours: float) -> str:
    if watt_hours >= 1000:
        return f"{wording.figure(watt_hours / 1000, 3)} kWh"
    return f"{wording.figure(watt_hours, 3)} Wh"


def _percent(percent: float) -> str:
    return "under 0.1%" if 0 < percent < 0.05 else f"{percent:.1f}%"


_WORDINGS: dict[str, Callable[[float], str]] = {
    "count": template_filters.whole,
    "duration": template_filters.duration,
    "energy": _energy,
    "hours": hours,
    "money": template_filters.money,
    "percent": _percent,
}


@register.simple_tag(takes_context=True, name="counted")
def counted_figure(
    context: Context,
    value: float | None,
    counted: str,
    row: object = None,
    *,
    kind: str | None = None,
    as_text: str = "count",
) -> str:
    """A figure of the page's `period`. A zero has nothing behind it, and so no link.

    The runs are narrowed to the team, user, device, queue and reason that the figure's `row` names.
    """
    if value is None:
        return format_html('<span class="missing">{}</span>', wording.NOT_AVAILABLE)
    text = _WORDINGS[as_text](value)
    if not value and as_text != "duration":  # a wait of no time is still that of some runs
        return text
    named = vars(row) if row else {}
    scope = Scope(
        Counted(counted),
        context["period"],
        paid_by=_id_in(named, "team_id"),
        user=_id_in(named, "user_id"),
        card=named.get("device_id"),
        kind=kind,
        queue=named.get("queue"),
        cause=named.get("reason"),
    )
    return format_html('<a class="counted" href="{}">{}</a>', history_of(scope), text)


def _id_in(named: Mapping[str, int | None], name: str) -> int | None:
    return (named[name] or NOBODY) if name in named else None
