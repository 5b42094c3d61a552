"""The request form. It only offers and displays; `spec` and `scheduling` do the judging."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from crispy_forms.helper import FormHelper
from crispy_forms.layout import Div, Fieldset, Layout
from django import forms

from benchmarks.intake.offer import runnable_models, runnable_stacks
from benchmarks.scheduling.fleet import DeviceView, Fleet
from benchmarks.spec.problems import Problem
from benchmarks.workloads.frameworks import FRAMEWORKS
from benchmarks.workloads.topologies import TOPOLOGIES

Choices = list[tuple[str, str]]

STACK_FIELDS = ("source", "cuda", "cudnn", "stack")
ADVANCED_FIELDS = ("name", "warmup", "engine", "host", "wall_time", "memory", "private")


def _select(label: str, help_text: str = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=forms.Select)


def _text(label: str, placeholder: str, help_text: str = "") -> forms.CharField:
    widget = forms.TextInput({"placeholder": placeholder, "autocomplete": "off"})
    return forms.CharField(label=label, help_text=help_text, required=False, widget=widget)


class RequestForm(forms.Form):
    framework = _select("Framework")
    gpu_model = _select("GPU model")
    topology = _select("Topology")
    batch_size = _text("Batch size", "default", "“default” runs the usual size, then 1.")
    iterations = _text("Iterations", "auto", "Timed steps. “auto” times about 20 seconds.")
    profiling = forms.BooleanField(
        required=False, help_text="Times each layer in a second pass, after the measurement."
    )
    source = _select("Source")
    cuda = _select("CUDA")
    cudnn = _select("cuDNN")
    stack = _select("Exact stack")
    name = _text("Name", "generated")
    warmup = _text(
        "Warm-up steps", "auto", "“auto” lets the step time settle. Caffe always makes one."
    )
    engine = _select("Engine")
    host = _select("Host")
    wall_time = _text("Wall time", "24h", "Limit for each trial: 90s, 30m, 2h or HH:MM:SS.")
    memory = _text("Host memory", "the host’s share", "Limit for each trial: 512M or 8G.")
    private = forms.BooleanField(
        required=False, help_text="Only you and the administrators can see it."
    )

    def __init__(
        self, fleet: Fleet, data: Any = None, initial: dict[str, Any] | None = None
    ) -> None:
        super().__init__(data, initial=initial, label_suffix="")
        offered = {**_general_choices(fleet), **self._stack_choices(fleet)}
        for name, choices in offered.items():
            value = str(self[name].value() or "")
            # What was entered stays there, beside its error, even if it is no longer on offer.
            kept = [(value, value)] if value and value not in dict(choices) else []
            self.fields[name].widget.choices = choices + kept
        usual = {name: str(topology.usual_batch) for name, topology in TOPOLOGIES.items()}
        self.fields["topology"].widget.attrs["data-usual-batches"] = json.dumps(usual)
        self.offered = {name: set(dict(choices)) for name, choices in offered.items()}
        self.helper = _helper(
            Fieldset(
                "Benchmark",
                Div("framework", "gpu_model", css_class="fields"),
                Div("topology", "batch_size", "iterations", css_class="fields"),
                "profiling",
            ),
            Fieldset("Stack", Div(*STACK_FIELDS, css_class="fields", css_id="stack-fields")),
            Div(
                Div("name", "warmup", css_class="fields"),
                Div("engine", "host", css_class="fields"),
                Div("wall_time", "memory", css_class="fields"),
                "private",
                css_class="open" if self.advanced_in_use else "closed",
                template="forms/advanced.html",
            ),
        )
        self.stack_helper = _helper(*STACK_FIELDS)

    @property
    def advanced_in_use(self) -> bool:
        return any(self[name].value() not in (None, "", False, "auto") for name in ADVANCED_FIELDS)

    def request_fields(self) -> dict[str, Any]:
        return {name: value for name, value in self.cleaned_data.items() if value}

    def show(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.add_error(problem.field if problem.field in self.fields else None, problem.message)

    def _stack_choices(self, fleet: Fleet) -> Mapping[str, Choices]:
        """For several frameworks, only what all of them have."""
        chosen = self["framework"].value()
        stacks = runnable_stacks(fleet, str(self["gpu_model"].value() or "any"))
        frameworks = [chosen] if chosen in FRAMEWORKS else FRAMEWORKS
        choices = {}
        for field in STACK_FIELDS:
            attribute = "name" if field == "stack" else field
            each = [{getattr(s, attribute) for s in stacks if s.framework == f} for f in frameworks]
            values = set.intersection(*each)
            blank = "Not used" if values == {""} else "Any"
            choices[field] = [("", blank), *((value, value) for value in sorted(values - {""}))]
        return choices


def _general_choices(fleet: Fleet) -> Mapping[str, Choices]:
    stacks = runnable_stacks(fleet)
    frameworks = [(n, t) for n, t in FRAMEWORKS.items() if any(s.framework == n for s in stacks)]
    devices = fleet.enabled_devices
    engines = {engine for device in devices for engine in device.engines}
    return {
        "framework": frameworks + [("all", "Caffe and TensorFlow")] * (len(frameworks) > 1),
        "gpu_model": _model_choices(runnable_models(fleet)),
        "topology": [
            *((topology.name, topology.title) for topology in TOPOLOGIES.values()),
            ("all", "AlexNets, GoogLeNet, VGG-19"),
        ],
        "engine": [
            ("", "Docker where it answers" if "docker" in engines else "Automatic"),
            *((engine, engine.capitalize()) for engine in sorted(engines)),
        ],
        "host": [("", "Any"), *((host, host) for host in sorted({d.host for d in devices}))],
    }


def _model_choices(models: dict[str, list[DeviceView]]) -> Choices:
    choices = [(model, _model_title(model, devices)) for model, devices in models.items()]
    if len(models.keys() - {"cpu"}) > 1:
        choices += [("any", "The first GPU model to come free"), ("all", "Each GPU model")]
    return choices or [("cpu", "CPU")]


def _model_title(model: str, devices: list[DeviceView]) -> str:
    title = f"No GPU: {devices[0].model}" if model == "cpu" else model
    if model == "cpu" and len({device.model for device in devices}) > 1:
        title = "No GPU: any host’s CPU"
    count = f" × {len(devices)}" if len(devices) > 1 else ""
    return f"{title}{count}{'' if any(device.usable for device in devices) else ' (offline)'}"


def _helper(*layout: Any) -> FormHelper:
    helper = FormHelper()
    helper.layout = Layout(*layout)
    return helper
