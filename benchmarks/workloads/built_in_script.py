"""A built-in workload that is one Python function, declared in the same file as that function."""

import hashlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from benchmarks.workloads.frameworks import FRAMEWORKS
from benchmarks.workloads.job import Job, Stage
from benchmarks.workloads.parameters import Value
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.script_stage import SCRIPT_FILE, in_ranks, python_stage, script_text

_SCRIPT = """\
from __future__ import annotations

{imports}

{source}

job = timing.read_job()
{name}(job, **job["args"])
"""


@dataclass(frozen=True, kw_only=True)
class BuiltInScript(Workload):
    """`function` is called in the stack, with the job and with each parameter as a keyword.

    Only its own text is copied there. It can use `timing` and its `helpers`, must import all else
    itself, and must run on Python 3.8, which old stacks have.
    """

    function: Callable[..., None]
    framework: str  # caffe, tensorflow or pytorch
    helpers: tuple[str, ...] = ()  # modules of `scripts` that it uses, directly or not
    has_ranks: bool = False  # whether it is called once for each GPU, each in a process
    environment: Mapping[str, str] = field(default_factory=dict, hash=False)
    job_fields: tuple[str, ...] = ()  # those that it acts on, such as batch_size or threads
    precisions: tuple[str, ...] = ("fp32",)
    weight_update: str = "never"
    profiles: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.framework not in FRAMEWORKS:
            raise ValueError(f"The framework of {self.name} must be one of {list(FRAMEWORKS)}.")

    @property
    def frameworks(self) -> tuple[str, ...]:
        return (self.framework,)

    def takes(self, job_field: str) -> bool:
        return job_field in self.job_fields

    def takes_option(self, name: str, framework: str) -> bool:
        return name in self.job_fields

    def argument_phrases(self, args: Mapping[str, Value]) -> list[str]:
        """Without those that are at their default."""
        usual = {one.name: one.default for one in self.parameters}
        shown = {name: f"{one:g}" if isinstance(one, float) else one for name, one in args.items()}
        return [f"{name} {one}" for name, one in shown.items() if str(one) != usual.get(name)]

    def measuring_s(self, args: Mapping[str, Value]) -> float:
        return float(args.get("seconds", 0))

    def stages(self, job: Job) -> Iterator[Stage]:
        stage = python_stage(job, self._files)
        stage = replace(stage, environment={**stage.environment, **self.environment})
        yield in_ranks(stage, job.gpus) if self.has_ranks else stage

    @cached_property
    def script_digest(self) -> str:
        return hashlib.sha256("".join(self._files.values()).encode()).hexdigest()

    @cached_property
    def _files(self) -> dict[str, str]:
        script = _SCRIPT.format(
            imports="\n".join(f"import {name}" for name in ("timing", *self.helpers)),
            source=inspect.getsource(self.function),
            name=self.function.__name__,
        )
        helpers = {f"{name}.py": script_text(f"{name}.py") for name in self.helpers}
        return {SCRIPT_FILE: script, **helpers}
