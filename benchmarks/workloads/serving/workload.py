"""`llm_serving`: a model server, started beside a load generator that drives it."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from benchmarks.metrics import COST
from benchmarks.workloads.assets import Asset, Format
from benchmarks.workloads.frameworks import SERVERS
from benchmarks.workloads.job import FASTEST, Job, Stage
from benchmarks.workloads.parameters import Value
from benchmarks.workloads.protocol import RECORDED_DIGITS, Objection, Workload
from benchmarks.workloads.serving.declaration import (
    HIGHEST_RATE,
    METRICS,
    PARAMETERS,
    PRIMARY_METRICS,
    TARGETS,
)
from benchmarks.workloads.serving.stage import scripts, serving_stage

USUAL_LOAD = {
    "cpu": {"concurrency": 2, "prompt_tokens": 64, "output_tokens": 32},
    "gpu": {"concurrency": 32, "prompt_tokens": 512, "output_tokens": 128},
}
_ALTERNATIVES = {"concurrency": "rate", "prompt_tokens": "dataset"}
_CONVERTIBLE = ("llama", "mistral", "qwen2", "qwen3")  # by `scripts.gguf_conversion`
_MOST_LLAMA_SLOTS = 256


@dataclass(frozen=True, kw_only=True)
class LlmServing(Workload):
    @property
    def frameworks(self) -> tuple[str, ...]:
        return tuple(SERVERS)

    @property
    def needs_framework(self) -> bool:
        return False

    def takes(self, job_field: str) -> bool:
        return job_field == "gpus"

    def takes_option(self, name: str, framework: str) -> bool:
        return name == "threads" and framework in ("llama.cpp", "transformers")

    def objection(self, framework: str, weight_update: bool, gpus: int = 1) -> Objection | None:
        if framework == "transformers" and gpus > 1:
            return Objection("gpus", f"{SERVERS[framework]} serves from one device only")
        return super().objection(framework, weight_update, gpus)

    def argument_objections(self, args: Mapping[str, Value], framework: str) -> Iterator[Objection]:
        for name, other in _ALTERNATIVES.items():
            if name in args and other in args:
                yield Objection(f"args.{other}", f"Give either {name} or {other}, not both.")
        searches = args.get("rate") == HIGHEST_RATE
        if searches and args.keys().isdisjoint(TARGETS):
            yield Objection("args.rate", f'"max" needs a target to hold: {", ".join(TARGETS)}.')
        if "percentile" in args and not searches:
            yield Objection("args.percentile", 'It is only for a rate of "max".')
        yield from _objections_to_load(args)
        yield from _objections_of_server(args, framework)

    def asset_objections(
        self, args: Mapping[str, Value], assets: Mapping[str, Asset], framework: str
    ) -> Iterator[Objection]:
        if not (model := assets.get("model")):
            return
        tokens = int(args.get("prompt_tokens", 0)) + int(args.get("output_tokens", 0))
        if 0 < model.context_length <= tokens:
            cause = f"The prompt and the answer make {tokens:,} tokens"
            limit = f"{model.name} takes fewer than {model.context_length:,}"
            yield Objection("args.prompt_tokens", f"{cause}, and {limit}.")
        if model.format == Format.GGUF and framework != "llama.cpp":
            yield Objection("framework", "Only llama.cpp serves a GGUF file. Choose that.")
        is_convertible = model.model_type in _CONVERTIBLE and not model.quantized
        if framework == "llama.cpp" and model.format != Format.GGUF and not is_convertible:
            cause = f"Only unquantised models of {', '.join(_CONVERTIBLE)} are converted for it"
            yield Objection("args.model", f"llama.cpp needs a GGUF file of {model.name}. {cause}.")

    def args_on(self, args: Mapping[str, Value], device_kind: str) -> Mapping[str, Value]:
        usual = {
            name: value
            for name, value in USUAL_LOAD[device_kind].items()
            if _ALTERNATIVES.get(name) not in args
        }
        if "prompt_tokens" in usual:
            usual["prompt_tokens"] += int(args.get("shared_prefix_tokens", 0))
        if "concurrency" in usual and "requests" in args:
            usual["concurrency"] = min(usual["concurrency"], int(args["requests"]))
        filled = {**usual, **args}
        return {one.name: filled[one.name] for one in self.parameters if one.name in filled}

    def argument_phrases(self, args: Mapping[str, Value]) -> list[str]:
        rest = dict(args)
        phrases = [_short_name(rest.pop("model", ""))]
        if "dataset" in rest:
            phrases.append(f"prompts of {_short_name(rest.pop('dataset'))}")
        if rate := rest.pop("rate", None):
            phrases.append("highest rate" if rate == HIGHEST_RATE else f"{rate:g} requests/s")
        if "concurrency" in rest:
            phrases.append(f"concurrency {rest.pop('concurrency')}")
        if rest.keys() >= {"prompt_tokens", "output_tokens"}:
            phrases.append(f"{rest.pop('prompt_tokens')} + {rest.pop('output_tokens')} tokens")
        if targets := targets_phrase(args):
            phrases.append(targets)
            rest = {name: rest[name] for name in rest if name not in (*TARGETS, "percentile")}
        return [*phrases, *super().argument_phrases(rest)]

    def stages(self, job: Job) -> Iterator[Stage]:
        yield serving_stage(job)

    @cached_property
    def script_digest(self) -> str:
        return hashlib.sha256("".join(scripts().values()).encode()).hexdigest()

    def digest_on(self, stack_script: str) -> str:
        both = (self.script_digest + stack_script).encode()
        return hashlib.sha256(both).hexdigest()[:RECORDED_DIGITS]

    def is_primary(self, metric: str) -> bool:
        return metric in PRIMARY_METRICS

    def derived_metrics(
        self, reported: Mapping[str, float], power_w: float | None, price_per_hour: float
    ) -> dict[str, float]:
        tokens_per_s, derived = reported.get("output_throughput"), {}
        if tokens_per_s and power_w:
            derived["tokens_per_joule"] = tokens_per_s / power_w
        if tokens_per_s and price_per_hour:
            if rate := reported.get("sustained_rate"):  # a load's own ends with a wait for answers
                tokens_per_s *= rate / reported["request_throughput"]
            derived[COST] = 1e6 * price_per_hour / (3600 * tokens_per_s)
        return derived


def targets_phrase(args: Mapping[str, Value]) -> str:
    """Such as "p99 TTFT under 500 ms", or nothing."""
    targets = (f"{what} under {args[name]:g} ms" for name, what in TARGETS.items() if name in args)
    percentile = f"p{args.get('percentile', 99)} " if args.get("rate") == HIGHEST_RATE else ""
    return percentile + " and ".join(targets)


def _short_name(asset: Value) -> str:
    return str(asset).partition("@")[0].rpartition("/")[2]


def _objections_to_load(args: Mapping[str, Value]) -> Iterator[Objection]:
    prefix = int(args.get("shared_prefix_tokens", 0))
    if "prompt_tokens" in args and prefix >= int(args["prompt_tokens"]):
        yield Objection(
            "args.shared_prefix_tokens", "It is part of prompt_tokens, so make it less."
        )
    if "requests" in args and int(args["requests"]) < int(args.get("concurrency", 1)):
        yield Objection("args.requests", "With so few, the concurrency would never be reached.")


def _objections_of_server(args: Mapping[str, Value], framework: str) -> Iterator[Objection]:
    if framework == "transformers" and "slots" in args:
        yield Objection("args.slots", "transformers serve has no such limit. Leave it out.")
    slots = int(args.get("slots", args.get("concurrency", 1)))
    if framework == "llama.cpp" and slots > _MOST_LLAMA_SLOTS:
        cause = f"llama.cpp serves {_MOST_LLAMA_SLOTS} requests at once at most"
        yield Objection("args.slots", f"{cause}. Set slots to that, and the others wait.")


LLM_SERVING = LlmServing(
    name="llm_serving",
    title="LLM serving",
    description="Starts a model server, and times its answers under load.",
    parameters=PARAMETERS,
    metrics=METRICS,
    precisions=(FASTEST, "bf16", "fp16", "fp32"),
    weight_update="never",
    profiles=False,
)
