"""The request form. It only offers and displays; `spec` and `scheduling` do the judging."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from crispy_forms.helper import FormHelper
from crispy_forms.layout import Div, Fieldset, Layout
from django import forms
from django.conf import settings
from django.core.files.uploadedfile import UploadedFile
from django.utils.datastructures import MultiValueDict

from benchmarks.models import Team
from benchmarks.scheduling.fleet import Fleet
from benchmarks.scheduling.pools import OWN
from benchmarks.spec import values
from benchmarks.spec.fields import Section
from benchmarks.spec.problems import Problem
from benchmarks.spec.runs_to_sweep import UNSAID
from benchmarks.spec.schema import FIELDS
from benchmarks.submission.suggestions import suggestions
from benchmarks.web.form_fields import argument_field, request_field, source_field
from benchmarks.web.request_choices import STACK_FIELDS, Choices, Offer, stack_choices, values_of
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.registry import ANY_UPLOAD

_UPLOAD_FIELDS = ("prototxt_file", "prototxt", "input_shape")
# The form begins with these. Every other field follows in its section, in the spec's order.
_FIRST_ROW = ("framework", "gpu_model", "topology")
_SECOND_ROW = ("batch_size", "precision", "iterations")
_IN_A_ROW = 3


class RequestForm(forms.Form):
    """The full form. The short ones in `question_forms` lay out some of its fields."""

    template = "requests/new.html"
    following_the_device: Sequence[str] = STACK_FIELDS  # and the framework

    prototxt_file = forms.FileField(
        label="Prototxt file",
        help_text="Its text is loaded into the box below.",
        required=False,
        allow_empty_file=True,
    )
    prototxt = source_field(
        FIELDS["prototxt"].label,
        "Choose a file, or paste its text. Its data layers are replaced by random input.",
        rows=10,
    )

    def __init__(
        self,
        offer: Offer,
        data: Mapping[str, object] | None = None,
        files: "MultiValueDict[str, UploadedFile[bytes]] | None" = None,
        initial: dict[str, object] | None = None,
        teams: Iterable[Team] = (),
    ) -> None:
        super().__init__(data, initial=initial, label_suffix="")
        self._teams = [("", "None: my own"), *((team.name, team.name) for team in teams)]
        file = files.get("prototxt_file") if files else None
        self._file_problem = self._take_text_from(file) if file else ""
        self._workloads = offer.workloads
        self.offered = self._add_request_fields(offer)
        self.fields["budget"].label = f"Budget ({settings.BENCHYARD_CURRENCY})"
        self.fields["topology"].widget.attrs["data-hints"] = offer.topology_hints
        for workload in self._workloads.values():
            for parameter in workload.parameters:
                self.fields[argument_name(workload.name, parameter.name)] = argument_field(
                    parameter
                )

    @cached_property
    def helper(self) -> FormHelper:
        return _helper(*self._layout())

    @property
    def stack_helper(self) -> FormHelper:
        return _helper(*self.following_the_device)

    @property
    def upload_helper(self) -> FormHelper:
        return _helper(*_UPLOAD_FIELDS[:2])

    def starting_points(self, fleet: Fleet) -> Iterator[dict[str, object]]:
        """Values for the fields that were left blank, the likeliest first."""
        given = {name: value for name, value in self.cleaned_data.items() if value}
        return (usual | given for usual in suggestions(fleet, self._workloads, given))

    def _add_request_fields(self, offer: Offer) -> dict[str, set[str]]:
        """Returns the values that each menu offers."""
        menus: dict[str, Choices] = {**offer.menus, "team": [*self._teams]}
        for name, field in FIELDS.items():
            is_menu = name in menus or name in STACK_FIELDS
            self.fields.setdefault(name, request_field(field, is_menu=is_menu))
        menus |= stack_choices(offer.fleet, self.chosen("framework"), self.chosen("gpu_model"))
        offered = {name: values_of(choices) for name, choices in menus.items()}
        for name, choices in menus.items():
            spelt = {values.squeezed(value): value for value in offered[name]}
            if name in self.initial and not self.is_bound:
                self.initial[name] = [spelt.get(values.squeezed(v), v) for v in self.chosen(name)]
            # What was entered stays there, beside its error, even if it is no longer on offer.
            kept = [(v, v) for v in self.chosen(name) if v not in offered[name]]
            self.fields[name].widget.choices = choices + kept
        return offered

    def clean_prototxt_file(self) -> None:
        if self._file_problem:
            raise forms.ValidationError(self._file_problem)

    def request_fields(self) -> dict[str, object]:
        """Without the fields of the topologies that are not chosen."""
        given = {n: v for n, v in self.cleaned_data.items() if v and v != UNSAID.get(n)}
        topologies = self.chosen("topology")
        kept = FIELDS.keys() - (() if ANY_UPLOAD.name in topologies else _UPLOAD_FIELDS)
        fields = {name: value for name, value in given.items() if name in kept}
        variants = [{"topology": one, **self._own_fields(one, given)} for one in topologies]
        if all("args" not in variant for variant in variants):
            return fields
        return fields | (variants[0] if len(variants) == 1 else {"variants": variants})

    def field_of(self, problem: Problem) -> str | None:
        _, dot, parameter = problem.field.partition("args.")
        names = [argument_name(one, parameter) for one in self.chosen("topology")]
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

    def _own_fields(self, topology: str, given: Mapping[str, object]) -> dict[str, object]:
        parameters = self._workloads[topology].parameters if topology in self._workloads else ()
        named = ((one.name, argument_name(topology, one.name)) for one in parameters)
        args = {name: given[field] for name, field in named if field in given}
        return {"args": args} if args else {}

    def _take_text_from(self, file: "UploadedFile[bytes]") -> str:
        """Into the text field, where it outlasts a refusal. Returns why not, or nothing."""
        try:
            text = values.model_text(file.read(values.MAX_MODEL_BYTES + 1))
        except ValueError as error:
            return str(error)
        entered = self.data.copy()  # type: ignore[attr-defined]
        entered["prototxt"] = text
        self.data = entered
        return ""

    def _layout(self) -> list[Div | Fieldset]:
        return [
            Fieldset(
                Section.BENCHMARK,
                row(*_FIRST_ROW),
                *self._own_sections(),
                row(*_SECOND_ROW),
                *self._rows(Section.BENCHMARK),
            ),
            Fieldset(Section.TERMS, row(*self._names_in(Section.TERMS))),
            self._folded(Section.POWER),
            Fieldset(Section.STACK, Div(*STACK_FIELDS, css_class="fields", css_id="stack-fields")),
            self._folded(Section.ADVANCED),
        ]

    def _own_sections(self) -> list[Div]:
        """The fields that belong to one workload. Each section shows while that is chosen."""
        upload = Div(*_UPLOAD_FIELDS[:2], css_id="upload-fields")
        described = (one for one in self._workloads.values() if one.parameters or one.description)
        return [
            self._only_for(ANY_UPLOAD.name, "", upload, "input_shape"),
            *map(self._parameters, described),
        ]

    def _names_in(self, section: Section) -> list[str]:
        """Without the fields that have a place of their own, or nothing to choose from."""
        left_out = {*_FIRST_ROW, *_SECOND_ROW, *_UPLOAD_FIELDS}
        if self.offered["pool"] == {"", OWN}:
            left_out.add("pool")
        if self.offered["team"] == {""} and not self.chosen("team"):
            left_out.add("team")
        return [n for n, field in FIELDS.items() if field.section is section and n not in left_out]

    def _rows(self, section: Section) -> list[Div]:
        """The checkboxes come last, in rows of their own."""
        names = self._names_in(section)
        boxes = [name for name in names if isinstance(self.fields[name], forms.BooleanField)]
        return [*_even_rows([name for name in names if name not in boxes]), *_even_rows(boxes)]

    def _folded(self, section: Section) -> Div:
        return self._fold(section, self._names_in(section), self._rows(section))

    def _fold(self, title: str, names: list[str], rows: list[Div]) -> Div:
        """A part that is open only if one of its fields is in use."""
        in_use = any(self.chosen(name) not in ([], [UNSAID.get(name)]) for name in names)
        state = "open" if in_use else "closed"
        folded = Div(*rows, css_class=state, template="forms/advanced.html")
        folded.title = title
        return folded

    def _parameters(self, workload: Workload) -> Div:
        groups: dict[str, list[str]] = {"": []}
        for parameter in workload.parameters:
            groups.setdefault(parameter.group, []).append(
                argument_name(workload.name, parameter.name)
            )
        plain = groups.pop("")
        # A model's name is long, and has a row to itself.
        models = {
            argument_name(workload.name, p.name) for p in workload.parameters if p.kind == "model"
        }
        rows = [row(name) for name in plain if name in models]
        rows += _even_rows([name for name in plain if name not in models])
        rows += [self._fold(title, names, _even_rows(names)) for title, names in groups.items()]
        unit = workload.metrics[0].unit
        about = f"{workload.description} Measured in {unit}." if unit else workload.description
        return self._only_for(workload.name, about.strip(), *rows)

    def _only_for(self, topology: str, about: str, *parts: Div | str) -> Div:
        section = Div(*parts, template="forms/topology.html")
        section.topology, section.about = topology, about
        section.shown = topology in self.chosen("topology")
        return section


def row(*names: str) -> Div:
    return Div(*names, css_class="fields")


def _even_rows(names: list[str]) -> list[Div]:
    """Four fields make two rows of two, and not one of three and one of one."""
    rows = math.ceil(len(names) / _IN_A_ROW)
    width = math.ceil(len(names) / rows) if names else 1
    return [row(*names[start : start + width]) for start in range(0, len(names), width)]


def argument_name(workload: str, parameter: str) -> str:
    return f"args-{workload}-{parameter}"


def _helper(*layout: Div | Fieldset | str) -> FormHelper:
    helper = FormHelper()
    helper.layout = Layout(*layout)
    return helper
