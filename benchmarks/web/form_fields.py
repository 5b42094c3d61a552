"""The kinds of field that the request forms are made of."""

from typing import Any

from django import forms
from django.utils.html import escape

from benchmarks.workloads.parameters import Parameter


class SweepSelect(forms.SelectMultiple):
    """A plain menu while it has one value. sweep-fields.js adds the way to choose several."""

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        self.allow_multiple_selected = isinstance(value, list) and len(value) > 1
        return super().get_context(name, value or "", {**attrs, "data-sweep": True})


class SweepField(forms.MultipleChoiceField):
    """Cleans to nothing, one value or a list. Whether they exist is for `spec` to say."""

    widget = SweepSelect

    def clean(self, value: Any) -> Any:
        chosen = list(
            filter(None, self.to_python([value] if isinstance(value, str) else value) or [])
        )
        return chosen if len(chosen) > 1 else "".join(chosen)


def sweep_field(label: str, help_text: str = "") -> SweepField:
    return SweepField(label=label, help_text=help_text, required=False)


def select_field(label: str) -> forms.CharField:
    return forms.CharField(label=label, required=False, widget=forms.Select)


def text_field(label: str, placeholder: str, help_text: str = "") -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "autocomplete": "off"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


def source_field(label: str, help_text: str, rows: int, placeholder: str = "") -> forms.CharField:
    """The text of a file. Messages name its lines, so they are numbered."""
    attributes = {"rows": rows, "spellcheck": "false", "wrap": "off", "placeholder": placeholder}
    widget = forms.Textarea({**attributes, "data-numbered": True})
    return forms.CharField(
        label=label, help_text=help_text, required=False, strip=False, widget=widget
    )


def argument_field(parameter: Parameter) -> forms.Field:
    label, about = parameter.name.replace("_", " ").capitalize(), escape(parameter.help)
    if not (choices := ("true", "false") if parameter.kind == "boolean" else parameter.choices):
        return text_field(label, parameter.default or "required", about)
    field = sweep_field(label, about)
    usual = f"Default: {parameter.default}" if parameter.default else "Choose…"
    field.choices = [("", usual), *((choice, choice) for choice in choices)]
    return field
