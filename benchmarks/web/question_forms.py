"""The short forms. Each asks only what one question needs, and makes an ordinary request."""

from collections.abc import Iterator

from crispy_forms.layout import Div, Fieldset
from django import forms

from benchmarks.scheduling.fleet import Fleet, StackView
from benchmarks.spec.problems import Problem, refusal
from benchmarks.submission.suggestions import runnable_models, runnable_stacks, stacks_for
from benchmarks.web.request_choices import Offer
from benchmarks.web.request_form import RequestForm, row

_WORK = ("batch_size", "precision")


class ShortForm(RequestForm):
    """`shown` has the fields that it lays out, beside the workload's own and who may see it."""

    shown: tuple[str, ...] = ("topology", "framework", "gpu_model", *_WORK)
    following_the_device: tuple[str, ...] = ()

    def starting_points(self, fleet: Fleet) -> Iterator[dict[str, object]]:
        for values in super().starting_points(fleet):
            yield {name: value for name, value in values.items() if name != "iterations"}

    def field_of(self, problem: Problem) -> str | None:
        """A problem with a field that is not laid out goes to the top of the form."""
        name = super().field_of(problem) or ""
        of_a_workload = name.startswith(("args-", "prototxt", "input_shape"))
        is_laid_out = name in (*self.shown, *self.following_the_device, *self._sharing())
        return name if of_a_workload or is_laid_out else None

    def _sharing(self) -> list[str]:
        return ["team", "private"] if self.offered["team"] != {""} else ["private"]

    def _following(self) -> Div:
        return Div(*self.following_the_device, css_class="fields", css_id="stack-fields")


class SpeedForm(ShortForm):
    template = "questions/speed.html"

    def _layout(self) -> list[Div | Fieldset]:
        first = row("topology", "framework", "gpu_model")
        return [first, *self._own_sections(), row(*_WORK), *map(row, self._sharing())]


class BetterForm(ShortForm):
    """The same work on several cards, frameworks or stacks."""

    template = "questions/better.html"
    following_the_device = ("stack",)

    def starting_points(self, fleet: Fleet) -> Iterator[dict[str, object]]:
        """Every card that can run it; in a lab of one model, two stacks or else the frameworks."""
        for values in super().starting_points(fleet):
            workload = self._workloads.get(str(values["topology"]))
            if not workload or self.chosen("gpu_model")[1:] or self.chosen("stack"):
                yield values
                continue
            able = {
                model: stacks_for(workload, runnable_stacks(fleet, model))
                for model in runnable_models(fleet)
            }
            own = {model: _of(values["framework"], stacks) for model, stacks in able.items()}
            here = str(values["gpu_model"])
            if len(cards := [model for model in own if own[model] and model != "cpu"]) > 1:
                yield values | {"gpu_model": cards}
            elif len(stacks := own.get(here, [])) > 1:
                yield values | {"stack": [stack.name for stack in stacks[:2]]}
            else:
                frameworks = list(dict.fromkeys(stack.framework for stack in able.get(here, [])))
                yield values | {"framework": frameworks or values["framework"]}

    def request_fields(self) -> dict[str, object]:
        return {**super().request_fields(), "repeats": "auto"}

    def _layout(self) -> list[Div | Fieldset]:
        return [
            Fieldset("The work", row("topology", *_WORK), *self._own_sections()),
            Fieldset("The candidates", row("gpu_model", "framework"), self._following()),
            *map(row, self._sharing()),
        ]


class UpgradeForm(ShortForm):
    """Two stacks, whose trials take turns on one card."""

    template = "questions/upgrade.html"
    following_the_device = ("before", "after")

    before = forms.CharField(label="Stack before", required=False, widget=forms.Select)
    after = forms.CharField(label="Stack after", required=False, widget=forms.Select)

    def starting_points(self, fleet: Fleet) -> Iterator[dict[str, object]]:
        """Those with two stacks to choose from come first."""
        found = []
        for values in super().starting_points(fleet):
            stacks = runnable_stacks(fleet, str(values["gpu_model"]))
            newest = [stack.name for stack in _of(values["framework"], stacks)]
            found.append(dict(zip(("after", "before"), newest, strict=False)) | values)
        yield from sorted(found, key=lambda values: "before" not in values)

    def request_fields(self) -> dict[str, object]:
        before, after = (self.cleaned_data.get(name) for name in self.following_the_device)
        if len(self.offered["after"]) < 2:
            remedy = "Choose another framework or device, or ask an administrator to add one."
            raise refusal("before", f"The lab has no two stacks for this. {remedy}")
        if not (before and after) or before == after:
            raise refusal("after", "Choose two different stacks.")
        name = f"{after} against {before}"
        return {
            **super().request_fields(),
            "stack": [before, after],
            "repeats": "auto",
            "name": name,
        }

    def _add_request_fields(self, offer: Offer) -> dict[str, set[str]]:
        offered = super()._add_request_fields(offer)
        for name in ("framework", "gpu_model"):  # the two stacks are all that may differ
            self.fields[name].widget = forms.Select(choices=self.fields[name].widget.choices)
        framework, model = (next(iter(self.chosen(n)), "") for n in ("framework", "gpu_model"))
        stacks = _of(framework, runnable_stacks(offer.fleet, model))
        for name, usual in zip(("after", "before"), (stacks[:1], stacks[1:2]), strict=True):
            self.fields[name].widget.choices = [(stack.name, stack.name) for stack in stacks]
            offered[name] = {stack.name for stack in stacks}
            if usual and not self.initial.get(name):
                self.initial[name] = usual[0].name
        return offered

    def _layout(self) -> list[Div | Fieldset]:
        return [
            Fieldset("What changed", row("framework", "gpu_model"), self._following()),
            Fieldset("The work", row("topology", *_WORK), *self._own_sections()),
            *map(row, self._sharing()),
        ]


def _of(framework: object, stacks: list[StackView]) -> list[StackView]:
    """The newest first."""
    own = [stack for stack in stacks if stack.framework == framework]
    return sorted(own, key=lambda stack: stack.age_order, reverse=True)


FORMS: dict[str, type[RequestForm]] = {
    "speed": SpeedForm,
    "better": BetterForm,
    "upgrade": UpgradeForm,
}
