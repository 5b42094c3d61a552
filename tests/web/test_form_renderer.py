"""Our own rendering of menus and input fields."""

import pytest
from django import forms
from django.forms.renderers import DjangoTemplates
from django.utils.html import escape

from benchmarks.web.form_renderer import FormRenderer

HOSTILE = "\"'><script>&"
CHOICES = [("", "Any"), (HOSTILE, HOSTILE), (HOSTILE, [(1, 1000), ("b", escape(HOSTILE))])]
ATTRIBUTES = {"title": HOSTILE, "required": True, "disabled": False, "size": 0}


@pytest.mark.parametrize("value", [None, "", HOSTILE, 1])
@pytest.mark.parametrize(
    "widget",
    [
        forms.Select(choices=CHOICES),
        forms.SelectMultiple(choices=CHOICES),
        forms.Select(),
        forms.TextInput(),
        forms.SearchInput(),
        forms.NumberInput(),
        forms.DateInput({"type": "date"}),
        forms.CheckboxInput(),
    ],
    ids=lambda widget: type(widget).__name__,
)
def test_widget_is_rendered_as_django_renders_it(widget, value):
    ours, djangos = (
        widget.render(HOSTILE, value, ATTRIBUTES, renderer)
        for renderer in (FormRenderer(), DjangoTemplates())
    )
    assert ours.split() == djangos.split()
