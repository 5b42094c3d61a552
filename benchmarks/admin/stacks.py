"""The catalogue of stacks, with a field for each way to obtain one."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from accounts.admin import KeepingAdmin, RecordAdmin
from accounts.editing import ChangesOnlyForm
from accounts.views import signed_in
from benchmarks.admin.fields import code_field
from benchmarks.dispatch.install_orders import install_ahead
from benchmarks.engines.recipe import KINDS_BY_ENGINE, Recipe
from benchmarks.models import Install, InstallState, PackageList, Stack
from benchmarks.upkeep.fleet_removal import remove

# By recipe kind. A form has a `prefix` of its own.
_FIELDS = {kind: kind for kind in ("image", "dockerfile", "pip", "conda", "python")}
_FIELDS["prefix"] = "environment"
_RECIPE_FIELDS = ["image", "dockerfile", "build_arguments", "pip", "conda", "python", "environment"]
_LISTS = ("pip", "conda")


def _line(label: str, help_text: str) -> forms.CharField:
    widget = forms.TextInput({"class": "vLargeTextField"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class StackForm(forms.ModelForm[Stack]):
    image = _line("Image", "Docker only. Pulled if it is missing: NAME:TAG or NAME@sha256:…")
    dockerfile = code_field(
        "Dockerfile",
        "Docker only. Built with no other files. ARG BASE_IMAGE without a value gets the portal's.",
        rows=8,
    )
    build_arguments = code_field(
        "Build arguments", "For the Dockerfile: NAME=VALUE, one to a line.", 2
    )
    pip = code_field("pip packages", "Both engines. Requirements, one to a line.")
    conda = code_field(
        "conda-forge builds", "Both engines. NAME ==VERSION BUILD for every package."
    )
    python = _line("Interpreter", "Local engine only. Already on the host: /opt/env/bin/python3")
    environment = _line(
        "Environment", "Local engine only. A folder on the host, with programs in bin."
    )
    script = code_field("Script", "Python that runs in place of the built-in workload.", 6)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for engine in self.instance.engines:
            recipe = self.instance.recipe(engine)
            self.initial[_FIELDS[recipe.kind]] = "\n".join(
                recipe.items[: None if recipe.kind in _LISTS else 1]
            )
            if recipe.kind == "dockerfile":
                self.initial["build_arguments"] = "\n".join(recipe.items[1:])

    def clean(self) -> None:
        given = {
            kind: self._recipe(kind)
            for kind, name in _FIELDS.items()
            if self.cleaned_data.get(name)
        }
        if self.cleaned_data.get("build_arguments") and "dockerfile" not in given:
            self.add_error("build_arguments", "Only a Dockerfile takes build arguments.")
        if not given:
            self.add_error(None, "Say how it is obtained: fill in one field under Recipe.")
        for engine, kinds in KINDS_BY_ENGINE.items():
            # An image or an interpreter takes its engine's place beside a package list.
            own = [kind for kind in given if kind in kinds and kind not in _LISTS]
            chosen = own or [kind for kind in given if kind in _LISTS]
            setattr(self.instance, f"{engine}_recipe", given[chosen[0]] if chosen else None)
            self._check(engine, chosen, given)

    def _check(
        self, engine: str, chosen: list[str], given: Mapping[str, Mapping[str, object]]
    ) -> None:
        try:
            if len(chosen) > 1:
                raise ValueError(f"The {engine} engine can follow only one recipe.")
            if chosen:
                Recipe.parse(given[chosen[0]], engine)
        except ValueError as error:
            if not self.has_error(_FIELDS[chosen[-1]]):
                self.add_error(_FIELDS[chosen[-1]], str(error))

    def _recipe(self, kind: str) -> dict[str, object]:
        text = self.cleaned_data[_FIELDS[kind]]
        if kind in _LISTS:
            return {kind: _entries(text)}
        pairs = [
            line.partition("=") for line in _entries(self.cleaned_data.get("build_arguments", ""))
        ]
        if kind != "dockerfile" or not pairs:
            return {kind: text}
        if not all(sign for _, sign, _ in pairs):
            self.add_error("build_arguments", "Write NAME=VALUE on each line.")
        return {kind: text, "args": {name.strip(): value.strip() for name, _, value in pairs}}


def _entries(text: str) -> list[str]:
    lines = (line.partition(" #")[0].strip() for line in text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]


@admin.register(Stack)
class StackAdmin(KeepingAdmin[Stack]):
    form = StackForm
    removal = (
        "It is disabled and marked as removed, and its results stay. Waiting runs that need it "
        "fail. Enabling it brings it back."
    )
    fieldsets = [
        (None, {"fields": ["name", "title", "framework", "source", "version", "device_kind"]}),
        ("Recipe", {"fields": [*_RECIPE_FIELDS]}),
        ("Libraries", {"fields": [("cuda", "cudnn")]}),
        ("Runs on", {"fields": [("min_capability", "max_capability"), "min_driver", "machine"]}),
        ("Offer", {"fields": ["caution", "untried", "enabled"]}),
        ("In place of the built-in workload", {"fields": ["script"], "classes": ["collapse"]}),
    ]
    list_display = ["name", "framework", "version", "cuda", "cudnn", "untried", "enabled"]
    list_filter = ["framework", "device_kind", "untried", "enabled", "removed"]
    search_fields = ["name", "title"]
    actions = ["install"]
    save_as = True

    @admin.action(description="Install the selected stacks on every host that can use them")
    def install(self, request: HttpRequest, queryset: QuerySet[Stack]) -> None:
        installs = (
            one
            for stack in queryset
            for one in install_ahead(stack, engine="", by=signed_in(request))
        )
        count = sum(one.state != InstallState.READY for one in installs)
        self.message_user(request, f"Installs under way: {count}.")

    def save_model(
        self, request: HttpRequest, obj: Stack, form: ChangesOnlyForm, change: bool
    ) -> None:
        if change and not set(_RECIPE_FIELDS).isdisjoint(form.changed_data):
            obj.untried = obj.untried or "untried" not in form.changed_data
        obj.removed = obj.removed and not obj.enabled
        super().save_model(request, obj, form, change)

    def retire(self, row: Stack, by: HttpRequest) -> None:
        remove(row)


@admin.register(Install)
class InstallAdmin(RecordAdmin[Install]):
    list_display = ["stack", "host", "engine", "state", "started_at", "finished_at", "error"]
    list_filter = ["state", "engine", "host"]


admin.site.register(PackageList, RecordAdmin)
