"""The request form. It only offers and displays; `spec` and `scheduling` do the judging."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from crispy_forms.helper import FormHelper
from crispy_forms.layout import Div, Fieldset, Layout
from django import forms

from benchmarks.models.workloads import registered_workloads
from benchmarks.scheduling.fleet import Fleet
from benchmarks.spec import lists, values
from benchmarks.spec.fields import FIELDS, SETTINGS
from benchmarks.spec.given import is_blank
from benchmarks.spec.problems import Problem
from benchmarks.web.form_fields import (
    argument_field,
    select_field,
    source_field,
    sweep_field,
    text_field,
)
from benchmarks.web.request_choices import (
    STACK_FIELDS,
    general_choices,
    stack_choices,
    topology_hints,
    values_of,
)
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.registry import ANY_UPLOAD, on_offer

ADVANCED_FIELDS = (
    "name",
    "warmup",
    "engine",
    "host",
    "wall_time",
    "memory",
    "private",
    "exclusive",
)
_UPLOAD_FIELDS = ("prototxt_file", "prototxt", "input_shape")
_POWER_FIELDS = (*SETTINGS, "gpu_boost", "eco")
_TYPED_LISTS = ("batch_size", *SETTINGS)
_FIRST_FIELDS = ("framework", "gpu_model", "topology", "batch_size", "precision", "iterations")


class RequestForm(forms.Form):
    framework = sweep_field("Framework")
    gpu_model = sweep_field("GPU model")
    topology = sweep_field("Topology")
    batch_size = text_field(
        "Batch size",
        "default",
        "Several: 32, 64. “default” runs the usual size, then 1. “max” finds the largest.",
    )
    precision = sweep_field("Precision")
    iterations = text_field("Iterations", "auto", "Timed steps. “auto” times about 20 seconds.")
    repeats = text_field(
        "Repeats",
        "auto",
        "Fresh trials, for an interval. Left blank, they go on until it is within ±2%, for about "
        "three minutes at most. With a number of iterations, blank is one trial.",
    )
    soak = text_field("Soak", "none", "Heats the card before each trial is timed: 90s or 5m.")
    weight_update = forms.BooleanField(
        required=False, help_text="Adds an SGD step to each training step."
    )
    profiling = forms.BooleanField(
        required=False, help_text="Times each layer in a second pass, after the measurement."
    )
    prototxt_file = forms.FileField(
        label="Prototxt file",
        help_text="Its text is loaded into the box below.",
        required=False,
        allow_empty_file=True,
    )
    prototxt = source_field(
        "Definition",
        "Choose a file, or paste its text. Its data layers are replaced by random input.",
        rows=10,
    )
    input_shape = text_field(
        "Input shape", "from the model", "Of one image, such as 1x28x28, in place of the model’s."
    )
    queue = select_field("Queue")
    pool = select_field("Runs on")
    deadline = text_field("Deadline", "none", "YYYY-MM-DD HH:MM, in your time zone.")
    budget = text_field("Budget", "none", "For the whole request, such as 12.50.")
    exclusive = forms.BooleanField(required=False, help_text="Takes, and pays for, the whole host.")
    power_limit = text_field(
        "Power limit (W)", "the card’s own", "Several: 150, 200. “all” sweeps its range."
    )
    gpu_clock = text_field("Core clock (MHz)", "the card’s own")
    memory_clock = text_field("Memory clock (MHz)", "the card’s own")
    gpu_boost = select_field("Boost")
    eco = forms.BooleanField(
        required=False,
        help_text="Uses the measured setting with the least energy that meets the deadline.",
    )
    source = sweep_field("Source")
    cuda = sweep_field("CUDA")
    cudnn = sweep_field("cuDNN")
    stack = sweep_field("Exact stack")
    name = text_field("Name", "generated")
    warmup = text_field(
        "Warm-up steps", "auto", "“auto” lets the step time settle. Caffe has no such option."
    )
    engine = select_field("Engine")
    host = sweep_field("Host")
    wall_time = text_field(
        "Wall time",
        "from history, or the queue’s",
        "Limit for each trial: 90s, 30m, 2h or HH:MM:SS.",
    )
    memory = text_field(
        "Host memory", "from history, or the queue’s", "Limit for each trial: 512M or 8G."
    )
    private = forms.BooleanField(
        required=False, help_text="Only you and the administrators can see it."
    )

    def __init__(
        self,
        fleet: Fleet,
        data: Any = None,
        files: Any = None,
        initial: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(data, initial=initial, label_suffix="")
        self._file_problem = (
            self._take_text_from(files["prototxt_file"])
            if files and "prototxt_file" in files
            else ""
        )
        registered = registered_workloads()
        self._workloads = on_offer(registered)
        offered = general_choices(fleet, registered)
        offered |= stack_choices(fleet, self.chosen("framework"), self.chosen("gpu_model"))
        self.offered = {name: values_of(choices) for name, choices in offered.items()}
        for name, choices in offered.items():
            spelt = {values.squeezed(value): value for value in self.offered[name]}
            if name in self.initial and not self.is_bound:
                self.initial[name] = [spelt.get(values.squeezed(v), v) for v in self.chosen(name)]
            # What was entered stays there, beside its error, even if it is no longer on offer.
            kept = [(v, v) for v in self.chosen(name) if v not in self.offered[name]]
            self.fields[name].widget.choices = choices + kept
        hints = json.dumps(topology_hints(fleet, self._workloads))
        self.fields["topology"].widget.attrs["data-hints"] = hints
        for workload in self._workloads.values():
            for parameter in workload.parameters:
                self.fields[_argument(workload.name, parameter.name)] = argument_field(parameter)
        self.helper = _helper(*self._layout())
        self.stack_helper = _helper(*STACK_FIELDS)
        self.upload_helper = _helper(*_UPLOAD_FIELDS[:2])

    def clean_prototxt_file(self) -> None:
        if self._file_problem:
            raise forms.ValidationError(self._file_problem)

    def request_fields(self) -> dict[str, Any]:
        """Without those of the topologies that are not chosen."""
        given = {name: value for name, value in self.cleaned_data.items() if value}
        given |= {name: lists.as_typed(given[name]) for name in _TYPED_LISTS if name in given}
        topologies = self.chosen("topology")
        kept = self.base_fields.keys() - (() if ANY_UPLOAD.name in topologies else _UPLOAD_FIELDS)
        fields = {name: value for name, value in given.items() if name in kept}
        variants = [{"topology": one, **self._own_fields(one, given)} for one in topologies]
        if all("args" not in variant for variant in variants):
            return fields
        return fields | (variants[0] if len(variants) == 1 else {"variants": variants})

    def field_of(self, problem: Problem) -> str | None:
        _, dot, parameter = problem.field.partition("args.")
        names = [_argument(one, parameter) for one in self.chosen("topology")]
        return next((n for n in (names if dot else [problem.field]) if n in self.fields), None)

    def labelled(self, problem: Problem) -> tuple[str, str]:
        name = self.field_of(problem)
        return str(self[name].label) if name else "", problem.message

    def show(self, problems: Iterable[Problem]) -> None:
        for problem in problems:
            self.add_error(self.field_of(problem), problem.message)

    def chosen(self, name: str) -> list[str]:
        value = self[name].value()
        return [str(one) for one in (value if isinstance(value, list) else [value]) if one]

    def _own_fields(self, topology: str, given: Mapping[str, Any]) -> dict[str, Any]:
        parameters = self._workloads[topology].parameters if topology in self._workloads else ()
        named = ((one.name, _argument(topology, one.name)) for one in parameters)
        args = {name: given[field] for name, field in named if field in given}
        return {"args": args} if args else {}

    def _take_text_from(self, file: Any) -> str:
        """Into the text field, where it outlasts a refusal. Returns why not, or nothing."""
        try:
            text = values.model_text(file.read(values.MAX_MODEL_BYTES + 1))
        except ValueError as error:
            return str(error)
        entered = self.data.copy()  # type: ignore[attr-defined]
        entered["prototxt"] = text
        self.data = entered
        return ""

    def _layout(self) -> list[Any]:
        terms = ["queue", *["pool"] * (len(self.offered["pool"]) > 2), "deadline", "budget"]
        upload = Div(*_UPLOAD_FIELDS[:2], css_id="upload-fields")
        return [
            Fieldset(
                "Benchmark",
                Div(*_FIRST_FIELDS[:3], css_class="fields"),
                self._only_for(ANY_UPLOAD.name, "", upload, "input_shape"),
                *(
                    self._parameters(one)
                    for one in self._workloads.values()
                    if one.parameters or one.description
                ),
                Div(*_FIRST_FIELDS[3:], css_class="fields"),
                Div("repeats", "soak", css_class="fields"),
                Div("weight_update", "profiling", css_class="fields"),
            ),
            Fieldset("Time and money", Div(*terms, css_class="fields")),
            self._folded(
                "Power and clocks",
                _POWER_FIELDS,
                Div(*SETTINGS, css_class="fields"),
                Div("gpu_boost", "eco", css_class="fields"),
            ),
            Fieldset("Stack", Div(*STACK_FIELDS, css_class="fields", css_id="stack-fields")),
            self._folded(
                "Advanced",
                ADVANCED_FIELDS,
                Div("name", "warmup", css_class="fields"),
                Div("engine", "host", css_class="fields"),
                Div("wall_time", "memory", css_class="fields"),
                Div("private", "exclusive", css_class="fields"),
            ),
        ]

    def _folded(self, title: str, names: Iterable[str], *parts: Any) -> Div:
        in_use = any(self.chosen(name) not in ([], ["auto"]) for name in names)
        section = Div(
            *parts, css_class="open" if in_use else "closed", template="forms/advanced.html"
        )
        section.title = title
        return section

    def _parameters(self, workload: Workload) -> Div:
        names = [_argument(workload.name, parameter.name) for parameter in workload.parameters]
        unit = workload.metrics[0].unit
        about = f"{workload.description} Measured in {unit}." if unit else workload.description
        return self._only_for(workload.name, about.strip(), Div(*names, css_class="fields"))

    def _only_for(self, topology: str, about: str, *parts: Any) -> Div:
        section = Div(*parts, template="forms/topology.html")
        section.topology, section.about = topology, about
        section.shown = topology in self.chosen("topology")
        return section


def form_values(fields: Mapping[str, Any]) -> dict[str, Any] | None:
    """For the fields of an accepted request. None if only a file can say them."""
    given = {name: value for name, value in fields.items() if not is_blank(value)}
    given["topology"] = lists.entries(given.get("topology", ANY_UPLOAD.name))
    args = given.pop("args", {})
    if not given.keys() <= FIELDS.keys() or any(isinstance(one, list) for one in args.values()):
        return None
    shown = {name: _shown(name, value) for name, value in given.items()}
    workloads = {
        values.squeezed(one.name): one for one in on_offer(registered_workloads()).values()
    }
    for name, value in args.items():
        homes = [
            _argument(workload.name, parameter.name)
            for topology in given["topology"]
            if (workload := workloads.get(values.squeezed(topology)))
            for parameter in workload.parameters
            if values.squeezed(parameter.name) == values.squeezed(name)
        ]
        if not homes:
            return None
        shown |= dict.fromkeys(homes, str(value).lower() if isinstance(value, bool) else value)
    return shown


def _shown(name: str, value: Any) -> Any:
    if name == "gpu_boost":
        return "" if values.boolean(value) else "off"
    if FIELDS[name].is_flag:
        return values.boolean(value)
    if name == "input_shape":
        return "x".join(map(str, values.shape(value)))
    if not FIELDS[name].swept:
        return value
    entries = list(map(str, lists.entries(value, FIELDS[name].numbers)))
    return ", ".join(entries) if name in _TYPED_LISTS else entries


def _argument(workload: str, parameter: str) -> str:
    return f"args-{workload}-{parameter}"


def _helper(*layout: Any) -> FormHelper:
    helper = FormHelper()
    helper.layout = Layout(*layout)
    return helper
