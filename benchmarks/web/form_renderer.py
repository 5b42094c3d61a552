"""Rendering menus and input fields without Django's templates, to the same HTML.

Those templates took a quarter of the time of History and of New request in `scripts/bench stored`,
and nearly all that of the account page, whose menu has 600 time zones.
"""

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from django.forms.renderers import TemplatesSetting
from django.http import HttpRequest
from django.utils.safestring import SafeData

_Widget = Mapping[str, Any]  # a widget's or an option's context

_SELECT = "django/forms/widgets/select.html"
_INPUTS = {
    f"django/forms/widgets/{kind}.html" for kind in ("text", "search", "number", "date", "checkbox")
}


class FormRenderer(TemplatesSetting):
    def render(
        self, template_name: str, context: dict[str, Any], request: HttpRequest | None = None
    ) -> str:
        if template_name == _SELECT:
            return "\n".join(_select_lines(context["widget"]))
        if template_name in _INPUTS:
            return _input(context["widget"])
        return super().render(template_name, context, request)


def _input(widget: _Widget) -> str:
    kind, name = _escaped(widget["type"]), _escaped(widget["name"])
    value = "" if widget["value"] is None else f' value="{_escaped(widget["value"])}"'
    return f'<input type="{kind}" name="{name}"{value}{_attributes(widget)}>'


def _select_lines(widget: _Widget) -> Iterator[str]:
    yield f'<select name="{_escaped(widget["name"])}"{_attributes(widget)}>'
    for group, options, _ in widget["optgroups"]:
        if group:
            yield f'  <optgroup label="{_escaped(group)}">'
        for option in options:
            value, label = _escaped(option["value"]), _escaped(option["label"])
            yield f'  <option value="{value}"{_attributes(option)}>{label}</option>'
        if group:
            yield "  </optgroup>"
    yield "</select>"


def _attributes(widget: _Widget) -> str:
    """True stands for an attribute without a value, and False leaves the attribute out."""
    return "".join(
        f" {_escaped(name)}" if value is True else f' {_escaped(name)}="{_escaped(value)}"'
        for name, value in widget["attrs"].items()
        if value is not False
    )


def _escaped(value: object) -> str:
    return str(value) if isinstance(value, SafeData) else escape(str(value))
