"""A workload that an administrator has registered, and the command that runs it."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

Value = int | float | bool | str

JOB_FILE = "job.json"
OUTPUTS = {"events": "Benchyard's events", "tf_cnn_benchmarks": "tf_cnn_benchmarks output"}
# What every command may ask for, beside its own parameters.
JOB_FIELDS = (
    *("batch_size", "iterations", "warmup", "precision", "weight_update", "profile"),
    *("device_kind", "soak_s"),
)
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # integer, number, boolean, choice or text
    default: str = ""  # as a user would write it; without one, a value is required
    minimum: float | None = None
    maximum: float | None = None
    choices: tuple[str, ...] = ()
    help: str = ""


@dataclass(frozen=True)
class Registered:
    name: str
    title: str
    command: str
    stacks: tuple[int, ...] = ()
    script: str = ""
    parameters: tuple[Parameter, ...] = ()
    unit: str = "images/s"
    output: str = "events"
    usual_batch: int = 1
    usual_iterations: int | None = None
    precisions: tuple[str, ...] = ("fp32",)  # the default first
    weight_update: str = "never"  # or "optional" or "always"
    profiles: bool = False
    description: str = ""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Registered":
        parameters = (
            Parameter(**{**p, "choices": tuple(p["choices"])}) for p in data["parameters"]
        )
        lists = {name: tuple(data[name]) for name in ("stacks", "precisions")}
        return cls(**{**data, **lists, "parameters": tuple(parameters)})

    def is_told(self, field: str) -> bool:
        """Whether a request's field can reach the workload at all."""
        return field in _PLACEHOLDER.findall(self.command) or JOB_FILE in self.command

    def words(self, job: Mapping[str, Value], args: Mapping[str, Value]) -> tuple[str, ...]:
        """The command is split first, so a value never becomes more than part of one argument."""
        values = {name: _written(value) for name, value in {**args, **job}.items()}
        words = [
            _PLACEHOLDER.sub(lambda found: values[found[1]], word)
            for word in shlex.split(self.command)
        ]
        placed = _PLACEHOLDER.findall(self.command)
        # In the administrator's order, which PostgreSQL does not keep for `args`.
        rest = (one.name for one in self.parameters if one.name not in placed)
        return (*words, *(f"--{name}={values[name]}" for name in rest))


def check_command(command: str, parameters: Collection[Parameter]) -> None:
    """Raises ValueError with a sentence."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise ValueError(f"The command cannot be split into words: {error}.") from None
    if not words or _PLACEHOLDER.search(words[0]):
        raise ValueError("The command must start with a program's name.")
    if operators := sorted({"|", "||", "&&", ";", ">", ">>", "<", "2>&1"} & set(words)):
        raise ValueError(f"There is no shell, so {operators[0]} would be a plain argument.")
    known = [*JOB_FIELDS, *(parameter.name for parameter in parameters)]
    if strange := [name for name in _PLACEHOLDER.findall(command) if name not in known]:
        raise ValueError(f"{{{strange[0]}}} is none of: {', '.join(known)}.")
    for parameter in parameters:
        if parameter.kind == "text":
            _check_stays_text(f"{{{parameter.name}}}", words)


def _check_stays_text(placeholder: str, words: list[str]) -> None:
    """Anywhere else, free text could be what a shell or an interpreter runs."""
    as_option = re.compile(rf"--[\w.-]+={re.escape(placeholder)}")
    if any(placeholder in word and not as_option.fullmatch(word) for word in words):
        raise ValueError(
            f"Users can write anything in {placeholder}, so it may stand only as "
            f"--option={placeholder}, and never be code."
        )


def _written(value: Value) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
