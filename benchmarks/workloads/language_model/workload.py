"""`transformer_lm`: training steps of a decoder on random weights, with AdamW."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

from benchmarks.metrics import COMPILE_TIME, THROUGHPUT_OF, Better, Metric
from benchmarks.workloads.job import FASTEST, Job, Stage
from benchmarks.workloads.language_model.sizes import SIZES
from benchmarks.workloads.parameters import Kind, Parameter, Value
from benchmarks.workloads.protocol import Workload
from benchmarks.workloads.script_stage import (
    SCRIPT_FILE,
    in_ranks,
    python_stage,
    script_text,
    with_thread_limits,
)

_HELPERS = ("compiling.py", "decoder.py", "products.py", "pytorch_ranks.py")
_USUAL: dict[str, dict[str, Value]] = {
    "cpu": {"size": "tiny", "sequence_length": 128},
    "gpu": {"size": "135m", "sequence_length": 1024},
}
_TOO_LARGE_IN_FP32 = "7b"  # its weights, gradients and AdamW's state would take 100 GiB a card


@dataclass(frozen=True, kw_only=True)
class TransformerLm(Workload):
    times_for_a_while = True

    @property
    def frameworks(self) -> tuple[str, ...]:
        return ("pytorch",)

    @property
    def default_batches(self) -> tuple[int, ...]:
        return (self.usual_batch,)

    def takes(self, job_field: str) -> bool:
        return job_field == "gpus" or super().takes(job_field)

    def takes_option(self, name: str, framework: str) -> bool:
        return name in ("threads", "compile")

    def args_on(self, args: Mapping[str, Value], device_kind: str) -> Mapping[str, Value]:
        filled = {**_USUAL[device_kind], **args}
        return {**filled, "weights": _weights(filled)}

    def precisions_for(self, args: Mapping[str, Value]) -> tuple[str, ...]:
        return (FASTEST, "bf16") if _weights(args) == "bf16" else self.precisions

    def argument_phrases(self, args: Mapping[str, Value]) -> list[str]:
        wordings = {"size": "{}", "sequence_length": "{} tokens", "weights": "{} weights"}
        unusual = {name: value for name, value in args.items() if value != "fp32"}
        return [words.format(unusual[name]) for name, words in wordings.items() if name in unusual]

    def is_primary(self, metric: str) -> bool:
        return metric == THROUGHPUT_OF["training"]

    def stages(self, job: Job) -> Iterator[Stage]:
        args = self.args_on(job.args, job.device_kind)
        size = SIZES[str(args["size"])]
        flops = size.training_flops(int(args["sequence_length"]))
        stage = python_stage(job, self._files, args=args, shape=asdict(size), training_flops=flops)
        yield in_ranks(with_thread_limits(stage, job), job.gpus)

    @cached_property
    def script_digest(self) -> str:
        return hashlib.sha256("".join(self._files.values()).encode()).hexdigest()

    @cached_property
    def _files(self) -> dict[str, str]:
        helpers = {name: script_text(name) for name in _HELPERS}
        return {SCRIPT_FILE: script_text("decoder_training.py"), **helpers}


def _weights(args: Mapping[str, Value]) -> Value:
    return args.get("weights", "bf16" if args.get("size") == _TOO_LARGE_IN_FP32 else "fp32")


TRANSFORMER_LM = TransformerLm(
    name="transformer_lm",
    title="Transformer LM",
    description="Trains a decoder of Llama's kind on random tokens, with AdamW.",
    parameters=(
        Parameter(
            "size",
            Kind.CHOICE,
            choices=tuple(SIZES),
            help="The model's size. By default tiny on the CPU, and 135m on a GPU.",
            optional=True,
        ),
        Parameter(
            "sequence_length",
            Kind.INTEGER,
            minimum=2,
            maximum=131_072,
            help="Tokens in each sequence. By default 128 on the CPU, and 1,024 on a GPU.",
            optional=True,
        ),
        Parameter(
            "weights",
            Kind.CHOICE,
            choices=("fp32", "bf16"),
            help="The type of weights, gradients and AdamW's state. By default fp32; bf16 for 7b.",
            optional=True,
        ),
    ),
    metrics=(
        Metric(THROUGHPUT_OF["training"], "tokens/s", Better.HIGHER),
        Metric("peak_memory", "GiB", Better.LOWER, 0.1),
        COMPILE_TIME,
    ),
    usual_batch=4,
    oldest_version="2.0",
    precisions=(FASTEST, "bf16", "fp16", "tf32", "fp32"),
    weight_update="always",
    profiles=False,
)
