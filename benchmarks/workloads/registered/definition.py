"""A workload that an administrator has registered, and the command that runs it."""

import hashlib
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from benchmarks.reasons import Fault
from benchmarks.workloads.assets import path_of
from benchmarks.workloads.job import JOB_FIELDS, Job, Stage
from benchmarks.workloads.parameters import Kind, Parameter, Value, written
from benchmarks.workloads.protocol import Stored, Workload
from benchmarks.workloads.registered.tf_cnn_log import TfCnnLog
from benchmarks.workloads.script_stage import (
    JOB_FILE,
    LAUNCHER_FILE,
    RANKS_FILE,
    SCRIPT_FILE,
    common_environment,
    common_files,
    script_text,
)

OUTPUTS = {"events": "Benchyard's events", "tf_cnn_benchmarks": "tf_cnn_benchmarks output"}
_PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True, kw_only=True)
class Registered(Workload):
    author = Fault.WORKLOAD

    command: str
    script: str = ""
    output: str = "events"
    usual_iterations: int | None = None
    stacks: tuple[int, ...] = ()
    precisions: tuple[str, ...] = ("fp32",)
    weight_update: str = "never"
    profiles: bool = False

    def stored(self) -> Stored:
        return Stored(registered=self)

    @cached_property
    def script_digest(self) -> str:
        """The digest of the command and the script. A new title or one more stack keeps it."""
        script = self.script.replace("\r\n", "\n").strip()  # as the admin's form would save it
        return hashlib.sha256(f"{self.command}\0{script}".encode()).hexdigest()

    def takes(self, job_field: str) -> bool:
        if job_field == "gpus":  # job.json has it too, but a script may never have looked for it
            return "{gpus}" in self.command and all(one.name != "gpus" for one in self.parameters)
        is_told = f"{{{job_field}}}" in self.command or JOB_FILE in self.command
        return is_told and job_field in JOB_FIELDS

    def stages(self, job: Job) -> Iterator[Stage]:
        iterations = job.iterations or self.usual_iterations
        files = common_files(job, iterations=iterations)
        if self.script:
            files[SCRIPT_FILE] = self.script
        told = {name: getattr(job, name) for name in JOB_FIELDS} | {"iterations": iterations}
        if self.takes("gpus"):
            told["gpus"] = job.gpus
            files |= {name: script_text(name) for name in (LAUNCHER_FILE, RANKS_FILE)}
        paths = {
            name: f"{path_of(name)}/{asset.main_file}".removesuffix("/")
            for name, asset in job.assets.items()
        }
        settings = {name: "auto" if value is None else value for name, value in told.items()}
        command = self.words(settings, {**job.args, **paths})
        # Unbuffered, or a phase would be stamped when a buffer fills.
        environment = {"PYTHONUNBUFFERED": "1", **common_environment(job)}
        facts = {} if job.precision == "tf32" else {"tf32": False}
        if self.output == "events":
            yield Stage(command, files, environment, facts=facts)
        else:
            # Only TensorFlow's own messages show that it found the GPU.
            environment["TF_CPP_MIN_LOG_LEVEL"] = "0"
            yield Stage(command, files, environment, TfCnnLog(job.gpus), facts)

    def words(self, job: Mapping[str, Value], args: Mapping[str, Value]) -> tuple[str, ...]:
        """The command is split first, so a value never becomes more than part of one argument."""
        values = {name: written(value) for name, value in {**args, **job}.items()}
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
    known = [*JOB_FIELDS, "gpus", *(parameter.name for parameter in parameters)]
    if strange := [name for name in _PLACEHOLDER.findall(command) if name not in known]:
        raise ValueError(f"{{{strange[0]}}} is none of: {', '.join(known)}.")
    for parameter in parameters:
        if parameter.kind == Kind.TEXT:
            _check_stays_text(f"{{{parameter.name}}}", words)


def _check_stays_text(placeholder: str, words: list[str]) -> None:
    """Anywhere else, free text could be what a shell or an interpreter runs."""
    as_option = re.compile(rf"--[\w.-]+={re.escape(placeholder)}")
    if any(placeholder in word and not as_option.fullmatch(word) for word in words):
        raise ValueError(
            f"Users can write anything in {placeholder}, so it may stand only as "
            f"--option={placeholder}, and never be code."
        )
