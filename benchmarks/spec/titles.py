"""A run's fields in words."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from benchmarks.spec.configuration import CARD_SETTING, CONFIGURATION, without
from benchmarks.spec.fields import ARGUMENT
from benchmarks.spec.schema import RUN_FIELDS, WHOLE_RANGE, RunSpec
from benchmarks.workloads.frameworks import NAMED_FRAMEWORKS
from benchmarks.workloads.job import FASTEST
from benchmarks.workloads.protocol import Workload

# Titles and pages have a wording or a place of their own for these.
_WORDED_APART = ("framework", "topology", "input_shape", "batch_size", "gpu_model", "soak")
_OPTIONS = without(CONFIGURATION, *_WORDED_APART, "args", *CARD_SETTING)
_WHEN_BLANK = {
    "name": "unlabelled",
    "soak": "no soak",
    "cuda": "no CUDA",
    "cudnn": "no cuDNN",
    "commit": "no commit",
    "project": "no project",
}


class Title(NamedTuple):
    """A run's title, with the place for its batch size left open."""

    network: str
    has_batch: bool
    options: str

    def at(self, batch_size: int | None) -> str:
        batch = f"batch {batch_size}" if batch_size else "largest batch"
        return joined(self.network, batch if self.has_batch else "", self.options)


def run_title(title: str, spec: RunSpec, workload: Workload) -> Title:
    """As `network_title`, followed by the card's setting."""
    options = joined(_unusual(spec, workload), setting_name(spec))
    return Title(_on_its_framework(title, spec), workload.has_batch, options)


def network_title(title: str, spec: RunSpec, workload: Workload) -> str:
    """The workload's `title`, followed by the run's framework and its unusual options."""
    return joined(_on_its_framework(title, spec), options_of(spec, workload))


def options_of(spec: RunSpec, workload: Workload) -> str:
    """What tells the runs of one workload apart, leaving out what is usual. It may be blank."""
    return Title("", workload.has_batch, _unusual(spec, workload)).at(spec.batch_size)


def _on_its_framework(title: str, spec: RunSpec) -> str:
    framework = NAMED_FRAMEWORKS.get(spec.framework)
    return f"{title} on {framework}" if framework else title


def _unusual(spec: RunSpec, workload: Workload) -> str:
    # A workload that takes a model picks the usual precision for it, which may not be the fastest.
    unsaid = ["precision"] if spec.precision == FASTEST and "model" in dict(spec.args) else []
    return joined(
        *phrases(spec, without(_OPTIONS, *unsaid)), *workload.argument_phrases(dict(spec.args))
    )


def phrases(spec: RunSpec, names: Iterable[str]) -> list[str]:
    """A phrase for each of these fields that is not at its default, and for each argument."""
    chosen = spec.chosen(names)
    args = spec.args if chosen.pop("args", None) else ()
    return [
        *(_phrase(spec, name, value) for name, value in chosen.items()),
        *(f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in args),
    ]


def _phrase(spec: RunSpec, name: str, value: object) -> str:
    if name == "gpus":
        return f"{value} {'ranks' if spec.gpu_model.lower() == 'cpu' else 'GPUs'}"
    if name == "project" and spec.commit:
        return f"{value} at {RUN_FIELDS['commit'].shown(spec.commit)}"
    if name == "precision" and value == FASTEST:
        return "fastest precision"
    return RUN_FIELDS[name].phrase(value)


def field_title(name: str) -> str:
    """Of a run's field, or of an argument that is named with `ARGUMENT` in front."""
    if name in RUN_FIELDS:
        return "Label" if name == "name" else RUN_FIELDS[name].label
    return name.removeprefix(ARGUMENT).replace("_", " ").capitalize()


def value_name(name: str, written: object) -> str:
    """A field's value on its own, as under a bar. A blank one is named by what it means."""
    if isinstance(written, bool):
        return "on" if written else "off"
    if written not in (None, ""):
        return str(written)
    if name in CARD_SETTING:
        return "the card’s own"
    return _WHEN_BLANK.get(name, "default")


def setting_name(spec: RunSpec) -> str:
    """Names the card's setting that the run asks for. Blank if it asks for none."""
    if not spec.chosen(CARD_SETTING):
        return ""
    setting = spec.setting
    if WHOLE_RANGE in (setting.power_limit, setting.gpu_clock, setting.memory_clock):
        return "its whole range"
    if spec.eco:
        return f"eco: {setting}" if setting else "eco"
    return str(setting)


def joined(*parts: str) -> str:
    """Joins the parts with commas, leaving out the blank ones."""
    return ", ".join(filter(None, parts))
