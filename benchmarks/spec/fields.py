"""Every field of a request: what it is for, and how one value of it is read."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from benchmarks.engines.base import ENGINES
from benchmarks.spec import values
from benchmarks.workloads.frameworks import STACK_FRAMEWORKS
from benchmarks.workloads.job import MAX_BATCH, PRECISIONS
from benchmarks.workloads.networks.topologies import CLASSIC_SET
from benchmarks.workloads.registry import BUILT_IN, on_offer

MAX_STEPS = 10_000_000
SETTINGS = ("power_limit", "gpu_clock", "memory_clock")
WHOLE_RANGE = 0  # of one of those, until admission knows the card
ARGUMENT = "args."  # and a parameter's name


@dataclass(frozen=True)
class Field:
    about: str
    read: Callable[[Any], Any]  # for a swept one, to a list: "all" stands for several values
    swept: bool = False
    numbers: str = ""  # as in `lists.entries`
    choices: tuple[str, ...] = ()
    of_request: bool = False  # a request has one value of it, whatever its variants

    @property
    def is_flag(self) -> bool:
        return self.read is values.boolean


def _frameworks(value: object) -> list[Any]:
    """Pairs of a framework and the source that its name implies."""
    name = values.one_of("framework", value, _FRAMEWORKS)
    source, _, framework = name.rpartition(" ")
    return [(one, source) for one in (("caffe", "tensorflow") if name == "all" else (framework,))]


def topologies(value: object, offered: tuple[str, ...] = tuple(on_offer({}))) -> list[Any]:
    name = values.one_of("topology", value, [*offered, "all"])
    return list(CLASSIC_SET) if name == "all" else [name]


def _batch_sizes(value: object) -> list[Any]:
    """0 stands for the topology's default batches, and None for the largest."""
    if values.text(value).lower() == "max":
        return [None]
    try:
        return [values.count(value, 0, MAX_BATCH, ("default", "auto")) or 0]
    except ValueError as error:
        raise ValueError(str(error).replace(' or "default"', ', "default" or "max"')) from None


def _swept(about: str, read: Callable[[Any], Any] = values.text, **more: Any) -> Field:
    return Field(about, lambda value: [read(value)], swept=True, **more)


def _version(about: str, prefix: str) -> Field:
    return _swept(about, lambda value: values.version(value, prefix), numbers="decimal")


def _setting(about: str, unit: str) -> Field:
    def read(value: object) -> int | None:
        written = re.sub(rf"(?i) ?{unit}$", "", values.text(value))
        if written.lower() == "all":
            return WHOLE_RANGE
        try:
            return values.count(written, 1, 99_999, ("default",))
        except ValueError as error:
            raise ValueError(str(error).replace(' or "default"', ', "default" or "all"')) from None

    text = f"{about}, in {unit}; default leaves it alone, and all sweeps its range."
    return _swept(text, read, numbers="whole", choices=("all", "default"))


def _on_or_off(value: object) -> bool:
    try:
        return values.boolean(value)
    except ValueError as error:
        raise ValueError(str(error).replace("true or false", "on or off")) from None


def _flag(about: str, **more: Any) -> Field:
    return Field(about, values.boolean, choices=("true", "false"), **more)


def _count(about: str, lowest: int, highest: int) -> Field:
    return Field(about, lambda value: values.count(value, lowest, highest), choices=("auto",))


_FRAMEWORKS = (*STACK_FRAMEWORKS, "bvlc caffe", "nvidia caffe", "all")

FIELDS: dict[str, Field] = {
    "name": Field("The request's name; in a variant, a label for its runs.", values.text),
    "framework": Field("What runs it.", _frameworks, swept=True, choices=_FRAMEWORKS),
    "source": _swept("The fork, such as bvlc or nvidia.", lambda v: values.text(v).lower()),
    "cuda": _version("A CUDA version, such as 12.6.", "cuda"),
    "cudnn": _version("A cuDNN version, such as 9.", "cudnn"),
    "stack": _swept("A stack's name in the catalogue."),
    "precision": _swept(
        "fp32, tf32, fp16 or bf16.",
        lambda value: values.one_of("precision", value, PRECISIONS),
        choices=PRECISIONS,
    ),
    "topology": Field(
        "A built-in or a registered workload.", topologies, swept=True, choices=(*BUILT_IN, "all")
    ),
    "gpu_model": _swept(
        "A model or part of its name, a card's UUID, cpu, all, each or any.",
        choices=("any", "all", "each", "cpu"),
    ),
    "host": _swept("A host's name, or any to let a sweep use every host.", choices=("any",)),
    "power_limit": _setting("The card's power limit", "W"),
    "gpu_clock": _setting("The card's core clock", "MHz"),
    "memory_clock": _setting("The card's memory clock", "MHz"),
    "gpu_boost": _swept(
        "on leaves the card as it is; off holds it at its base clock.",
        _on_or_off,
        choices=("on", "off"),
    ),
    "batch_size": Field(
        "A number, default (the usual size and 1) or max.",
        _batch_sizes,
        swept=True,
        numbers="whole",
        choices=("default", "max"),
    ),
    "iterations": _count("Timed steps, or auto.", 1, MAX_STEPS),
    "warmup": _count("Untimed steps before them, or auto.", 0, MAX_STEPS),
    "repeats": _count(
        "Trials of each run, or auto: from 3 to 12, until within ±2%. Left out, it is auto for "
        "about three minutes; with a number of iterations or in a pool, 1.",
        1,
        100,
    ),
    "soak": Field("How long to heat the card before timing.", values.duration),
    "weight_update": _flag("Add an SGD step to each training step."),
    "profiling": _flag("Time each layer, in a pass of its own."),
    "exclusive": _flag("Take the whole host."),
    "eco": _flag("Use the measured setting that takes the least energy and meets the deadline."),
    "prototxt": Field("The text of a Caffe model.", values.model_text, of_request=True),
    "input_shape": Field("The size of that model's images, such as 1x28x28.", values.shape),
    "engine": Field(
        "docker or local.", lambda value: values.one_of("engine", value, ENGINES), choices=ENGINES
    ),
    "wall_time": Field("The limit for each trial: 90s, 30m, 2h or HH:MM:SS.", values.duration),
    "memory": Field("Host memory for each trial, such as 8G.", values.memory_bytes),
    "queue": Field("fast, default, batch, or one of the lab's own.", values.text, of_request=True),
    "pool": Field(
        "A Slurm pool, or none for the portal's own workers.", values.text, of_request=True
    ),
    "deadline": Field(
        "ISO 8601, or YYYY-MM-DD HH:MM in your time zone.", values.moment, of_request=True
    ),
    "budget": Field("Money for the whole request, such as 12.50.", values.money, of_request=True),
    "private": _flag("Show it only to you and the administrators.", of_request=True),
}

# The classic XML request has the last two.
_NAMES = {values.squeezed(name): name for name in (*FIELDS, "args", "variants")}
_NAMES |= {"requestid": "name", "email": "email"}


def field_named(written: str) -> str | None:
    """However it is spelt. A workload's parameter is `args.NAME`."""
    head, dot, parameter = written.partition(".")
    if dot and values.squeezed(head) == "args" and parameter.strip():
        return ARGUMENT + parameter.strip()
    return _NAMES.get(values.squeezed(written.replace(".", "")[: values.MAX_TEXT]).rstrip(":*"))
