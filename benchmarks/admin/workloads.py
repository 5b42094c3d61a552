"""Registering a workload in the admin, by the same rules as in the API."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.db import models

from accounts.audit import AuditedAdmin
from accounts.editing import problems_shown_in
from benchmarks import workload_registration
from benchmarks.admin.fields import RowForm, code_field
from benchmarks.editing.workloads import check_new_name
from benchmarks.models.workloads import RegisteredWorkload, WorkloadMetric, WorkloadParameter
from benchmarks.workload_registration import (
    Entry,
    MetricEntry,
    ParameterEntry,
    WorkloadEntry,
    read_entry,
)


class _EntryForm(forms.ModelForm[Any]):
    """Checks its row, once Django has copied the form's values to it."""

    rules: ClassVar[type[Entry]]

    def _post_clean(self) -> None:
        super()._post_clean()  # type: ignore[misc]
        if not self.errors:
            with problems_shown_in(self):
                read_entry(self.rules, self.instance.as_entry())


class ParameterForm(_EntryForm, RowForm):
    rules = ParameterEntry


class MetricForm(_EntryForm, RowForm):
    rules = MetricEntry


class _PartFormSet(forms.BaseInlineFormSet[Any, Any, Any]):
    """Some rules are about all the rows together, and the workload that they belong to."""

    def clean(self) -> None:
        super().clean()
        if any(self.errors) or not self.instance.command:
            return
        kept = [f.instance for f in self.forms if f.cleaned_data and not f.cleaned_data["DELETE"]]
        try:
            if self.model is WorkloadMetric:
                workload_registration.check_metrics(
                    self.instance.output, [row.view() for row in kept]
                )
            else:
                workload_registration.check_parameters(
                    self.instance.command, [row.view() for row in kept]
                )
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class _PartInline(admin.TabularInline[models.Model, RegisteredWorkload]):
    formset = _PartFormSet
    extra = 2
    formfield_overrides = {
        models.CharField: {"widget": forms.TextInput({"size": 12})},
        models.FloatField: {"widget": forms.TextInput({"size": 5})},
    }


class ParameterInline(_PartInline):
    model = WorkloadParameter
    form = ParameterForm
    fields = list(ParameterEntry.model_fields)


class MetricInline(_PartInline):
    model = WorkloadMetric
    form = MetricForm
    fields = list(MetricEntry.model_fields)


class WorkloadForm(_EntryForm):
    rules = WorkloadEntry
    script = code_field("Script", "Saved as workload.py in the working folder.", rows=16)

    class Meta:
        widgets = {"command": forms.TextInput({"class": "vLargeTextField"})}

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        with problems_shown_in(self):
            check_new_name(self.instance, name)
        return name


@admin.register(RegisteredWorkload)
class WorkloadAdmin(AuditedAdmin[RegisteredWorkload]):
    form = WorkloadForm
    inlines = [ParameterInline, MetricInline]
    exclude = ["idempotency_key", "body_digest"]
    list_display = ["name", "title", "output", "enabled"]
    filter_horizontal = ["stacks"]
    save_as = True
