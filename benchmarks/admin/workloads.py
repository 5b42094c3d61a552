"""Registering a workload."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import models

from accounts.audit import AuditedAdmin
from benchmarks.admin.fields import RowForm, code_field
from benchmarks.models import Workload, WorkloadParameter
from benchmarks.workloads.registered.definition import check_command


class ParameterFormSet(forms.BaseInlineFormSet[Any, Any, Any]):
    def clean(self) -> None:
        """The command can be judged only together with its parameters."""
        super().clean()
        if any(self.errors) or not self.instance.command:
            return
        kept = [f.instance for f in self.forms if f.cleaned_data and not f.cleaned_data["DELETE"]]
        try:
            check_command(self.instance.command, [parameter.view() for parameter in kept])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class ParameterInline(admin.TabularInline[WorkloadParameter, Workload]):
    model = WorkloadParameter
    form = RowForm
    formset = ParameterFormSet
    extra = 2
    formfield_overrides = {
        models.CharField: {"widget": forms.TextInput({"size": 10})},
        models.FloatField: {"widget": forms.TextInput({"size": 5})},
    }


class WorkloadForm(forms.ModelForm[Workload]):
    script = code_field("Script", "Saved as workload.py in the working folder.", rows=16)

    class Meta:
        widgets = {"command": forms.TextInput({"class": "vLargeTextField"})}


@admin.register(Workload)
class WorkloadAdmin(AuditedAdmin):
    form = WorkloadForm
    inlines = [ParameterInline]
    list_display = ["name", "title", "unit", "output", "enabled"]
    filter_horizontal = ["stacks"]
    save_as = True
