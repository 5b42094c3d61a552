"""Every field of a run, declared once, and the table of all request fields.

The parser, the sweep, the form, the command's options, OpenAPI, answers, exports, titles and the
keys of runs all follow from `RunSpec` and `Terms`. A stored run and its keys leave out what is at
its default, so a new field needs no migration, and a default must never change.
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import Annotated, Self

from pydantic import BaseModel, JsonValue

from benchmarks.analysis.intervals import DEFAULT_REPEATS
from benchmarks.engines.base import ENGINES
from benchmarks.hardware.settings import Setting
from benchmarks.spec import kinds
from benchmarks.spec.fields import Field, Role, Section
from benchmarks.spec.terms import NAME, Terms
from benchmarks.workloads.frameworks import STACK_FRAMEWORKS
from benchmarks.workloads.job import FASTEST, MAX_BATCH, PRECISIONS
from benchmarks.workloads.networks.topologies import CLASSIC_SET
from benchmarks.workloads.parameters import Value
from benchmarks.workloads.registry import BUILT_IN

MAX_STEPS = 10_000_000
MAX_GPUS = 1024
USUAL_BATCHES = 0  # as a batch size, until the sweep knows the workload
EACH_PRECISION = "all"  # likewise
WHOLE_RANGE = 0  # as a power limit or a clock, until admission knows the card


def _card_setting(label: str, unit: str) -> Field:
    return Field(
        f"{label} ({unit})",
        f"A number of {unit}, or “all” for the card’s range.",
        kinds.whole_number(1, 99_999, {"": None, "default": None, "all": WHOLE_RANGE}, unit),
        Role.CONDITION,
        sweeps=True,
        section=Section.POWER,
        placeholder="the card’s own",
        column=f"{label} set ({unit})",
        compared_as="setting",
    )


def _of_the_stack(label: str, help: str, kind: kinds.Kind, self_evident: bool = False) -> Field:
    return Field(
        label,
        help,
        kind,
        Role.VARIANT,
        sweeps=True,
        section=Section.STACK,
        compared_as="stack",
        self_evident=self_evident,
    )


def _limit(label: str, examples: str, kind: kinds.Kind) -> Field:
    return Field(
        label,
        f"The {label.lower()} that each trial may use: {examples}.",
        kind,
        section=Section.ADVANCED,
        placeholder="from history, or the queue’s",
    )


class RunSpec(BaseModel, frozen=True, defer_build=True, ser_json_timedelta="float"):
    """One run as it was asked for. Blank and None leave the choice to Benchyard.

    In a sweep a later field changes faster, then `args`, and the batch size fastest of all.
    """

    name: Annotated[str, NAME] = ""
    framework: Annotated[
        str,
        Field(
            "Framework",
            "The framework, or the model server, that runs the workload.",
            kinds.choice(
                "framework",
                [*STACK_FRAMEWORKS, "bvlc caffe", "nvidia caffe"],
                all=("caffe", "tensorflow"),
            ),
            Role.IMPLEMENTATION,
            sweeps=True,
            self_evident=True,
        ),
    ] = ""
    source: Annotated[
        str,
        _of_the_stack("Source", "The framework’s fork, such as bvlc or nvidia.", kinds.LOWER_CASE),
    ] = ""
    cuda: Annotated[
        str, _of_the_stack("CUDA", "A CUDA version, such as 12.6.", kinds.version("cuda"))
    ] = ""
    cudnn: Annotated[
        str, _of_the_stack("cuDNN", "A cuDNN version, such as 9.", kinds.version("cudnn"))
    ] = ""
    stack: Annotated[
        str,
        _of_the_stack(
            "Stack",
            "A framework build, by its name in the catalogue.",
            kinds.text(),
            self_evident=True,
        ),
    ] = ""
    precision: Annotated[
        str,
        Field(
            "Precision",
            "fp32, tf32, fp16 or bf16; for GEMM and burn-in also fp8 or fp64. “all” tries each.",
            kinds.choice("precision", [*PRECISIONS, FASTEST, EACH_PRECISION]),
            Role.WORK,
            sweeps=True,
            self_evident=True,
        ),
    ] = "fp32"
    topology: Annotated[
        str,
        Field(
            "Topology",
            "The workload to run: a built-in or a registered one.",
            kinds.choice("topology", BUILT_IN, all=CLASSIC_SET),
            Role.WORK,
            sweeps=True,
            self_evident=True,
        ),
    ] = ""
    project: Annotated[
        str,
        Field(
            "Project",
            "A registered repository. Its benchyard.yaml has the workloads.",
            kinds.text(),
            Role.WORK,
            section=Section.PROJECT,
        ),
    ] = ""
    commit: Annotated[
        str,  # the full hash, once it is submitted
        Field(
            "Commit",
            "A branch, tag or hash of the project. Left out, it is the main branch.",
            kinds.text(),
            Role.VARIANT,
            sweeps=True,
            section=Section.PROJECT,
            abridged_to=7,
        ),
    ] = ""
    gpu_model: Annotated[
        str,
        Field(
            "GPU model",
            "A model or part of its name, a card’s UUID, UUID+UUID, cpu, all, each or any.",
            kinds.GPU_MODEL,
            Role.CONDITION,
            sweeps=True,
            self_evident=True,
        ),
    ] = "any"
    host: Annotated[
        str,
        Field(
            "Host",
            "A host’s name, or any to let a sweep use every host.",
            kinds.text("any"),
            sweeps=True,
            section=Section.ADVANCED,
            self_evident=True,
        ),
    ] = ""
    gpus: Annotated[
        int,
        Field(
            "GPUs",
            "Cards of one model on one host; on the CPU, ranks. Several: 1, 2, 4, 8.",
            kinds.whole_number(1, MAX_GPUS, {}),
            Role.WORK,
            sweeps=True,
            placeholder="default",
        ),
    ] = 1
    batch_size: Annotated[
        int | None,  # None is the largest that fits
        Field(
            "Batch size",
            "One size, or several: 32, 64. “default” runs the usual size, then 1. “max” finds the "
            "largest.",
            kinds.whole_number(
                0, MAX_BATCH, {"default": USUAL_BATCHES, "auto": USUAL_BATCHES, "max": None}
            ),
            Role.WORK,
            sweeps=True,
            placeholder="default",
        ),
    ] = USUAL_BATCHES
    args: tuple[tuple[str, Value], ...] = ()  # its workload declares them; their role is WORK
    iterations: Annotated[
        int | None,
        Field(
            "Iterations",
            "Timed steps. “auto” times about 20 seconds.",
            kinds.whole_number(1, MAX_STEPS, {"auto": None}),
            Role.LENGTH,
            placeholder="auto",
        ),
    ] = None
    warmup: Annotated[
        int | None,
        Field(
            "Warm-up steps",
            "Untimed steps. “auto” lets the step time settle. Caffe has no such option.",
            kinds.whole_number(0, MAX_STEPS, {"auto": None}),
            Role.LENGTH,
            section=Section.ADVANCED,
            placeholder="auto",
        ),
    ] = None
    repeats: Annotated[
        int | None,
        Field(
            "Repeats",
            "The number of trials. “auto” makes 3 to 12, until the interval is within ±2%. The "
            "default is auto for about three minutes, or 1 with a number of iterations.",
            kinds.whole_number(1, 100, {"auto": None, "": DEFAULT_REPEATS}),
            placeholder="for about 3 minutes",
        ),
    ] = DEFAULT_REPEATS
    soak: Annotated[
        timedelta | None,
        Field(
            "Soak",
            "How long to heat the card before each trial is timed, such as 90s or 5m.",
            kinds.DURATION,
            Role.CONDITION,
            placeholder="none",
            column="Soak (s)",
        ),
    ] = None
    threads: Annotated[
        int | None,
        Field(
            "Threads",
            "CPU threads that compute, where the framework can be told. Several: 1, 2, 4.",
            kinds.whole_number(1, 1024, {"auto": None}),
            Role.IMPLEMENTATION,
            sweeps=True,
            placeholder="auto",
        ),
    ] = None
    compile: Annotated[
        bool,
        Field(
            "Compile",
            "Uses torch.compile, or XLA in TensorFlow. Compiling is timed separately.",
            kinds.FLAG,
            Role.IMPLEMENTATION,
            sweeps=True,
        ),
    ] = False
    weight_update: Annotated[
        bool,
        Field("Weight update", "Adds an SGD step to each training step.", kinds.FLAG, Role.WORK),
    ] = False
    profiling: Annotated[
        bool,
        Field("Profiling", "Times each layer in a second pass, after the measurement.", kinds.FLAG),
    ] = False
    input_shape: Annotated[
        tuple[int, ...],
        Field(
            "Input shape",
            "The shape of one input image of an uploaded model, such as 1x28x28.",
            kinds.SHAPE,
            Role.WORK,
            placeholder="from the model",
            compared_as="topology",
        ),
    ] = ()
    power_limit: Annotated[int | None, _card_setting("Power limit", "W")] = None
    gpu_clock: Annotated[int | None, _card_setting("Core clock", "MHz")] = None
    memory_clock: Annotated[int | None, _card_setting("Memory clock", "MHz")] = None
    gpu_boost: Annotated[
        bool,
        Field(
            "Boost",
            "on leaves the card as it is; off holds it at its base clock.",
            kinds.SWITCH,
            Role.CONDITION,
            sweeps=True,
            section=Section.POWER,
            compared_as="setting",
        ),
    ] = True
    eco: Annotated[
        bool,
        Field(
            "Eco",
            "Uses the measured setting with the least energy that meets the deadline.",
            kinds.FLAG,
            Role.CONDITION,
            section=Section.POWER,
            compared_as="setting",
        ),
    ] = False
    engine: Annotated[
        str,
        Field(
            "Engine",
            "Whether the workload runs in a Docker container or as a local process.",
            kinds.choice("engine", ENGINES),
            Role.VARIANT,
            section=Section.ADVANCED,
        ),
    ] = ""
    wall_time: Annotated[
        timedelta | None, _limit("Wall time", "90s, 30m, 2h or HH:MM:SS", kinds.DURATION)
    ] = None
    memory: Annotated[int | None, _limit("Host memory", "512M or 8G", kinds.MEMORY)] = None
    exclusive: Annotated[
        bool,
        Field(
            "Exclusive",
            "The run takes, and pays for, the whole host.",
            kinds.FLAG,
            section=Section.ADVANCED,
        ),
    ] = False

    @property
    def setting(self) -> Setting:
        return Setting(self.power_limit, self.gpu_clock, self.memory_clock, self.gpu_boost)

    def but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def chosen(self, names: Iterable[str]) -> dict[str, object]:
        """The values of those of these fields that are not at their default."""
        own = vars(self)
        return {name: own[name] for name in names if own[name] != DEFAULTS[name]}

    def as_fields(self) -> dict[str, JsonValue]:
        """Request fields that give this run again, but for an upload's text."""
        given = self.model_fields_set.intersection(RUN_FIELDS)
        written = {name: RUN_FIELDS[name].kind.write(getattr(self, name)) for name in given}
        return {**WRITTEN_DEFAULTS, **written, "args": dict(self.args) or None}

    def as_answered(self) -> dict[str, JsonValue]:
        """Its fields as the API and `benchyard check` give them, with the default repeats named."""
        fields = self.as_fields()
        return {**fields, "workload": self.topology, "repeats": fields["repeats"] or "auto"}


def _declared(model: type[BaseModel]) -> dict[str, Field]:
    return {name: info.metadata[0] for name, info in model.model_fields.items() if name != "args"}


RUN_FIELDS = _declared(RunSpec)
FIELDS = RUN_FIELDS | _declared(Terms)
DEFAULTS: dict[str, object] = {
    name: info.default for name, info in (RunSpec.model_fields | Terms.model_fields).items()
}
WRITTEN_DEFAULTS = {name: field.kind.write(DEFAULTS[name]) for name, field in RUN_FIELDS.items()}
