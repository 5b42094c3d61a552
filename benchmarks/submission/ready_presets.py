"""Requests that come with Benchyard, because their figures compare with published ones."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from django.db.models import Max

from accounts.models import User
from benchmarks.models import Device
from benchmarks.models.fleet_views import current_fleet
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.intake import draft
from benchmarks.submission.suggestions import runnable_stacks, stacks_for
from benchmarks.workloads.registry import BUILT_IN

Fields = dict[str, object]
_GIB = 2**30


@dataclass(frozen=True)
class ReadyPreset:
    name: str
    description: str
    on_a_card: Callable[[int], Fields]  # given its memory in bytes
    on_the_cpu: Fields  # the same work, at a size that a CPU gets through

    def fields(self, owner: User) -> Fields:
        """For the lab's largest card that can run it; for the CPU if the lab has no card."""
        cards = Device.objects.filter(kind="gpu", enabled=True, host__enabled=True, host__pool=None)
        largest = cards.values_list("model").annotate(most=Max("memory_bytes")).exclude(most=None)
        choices = [
            {"name": self.name, "gpu_model": model, **self.on_a_card(memory_bytes)}
            for model, memory_bytes in largest.order_by("-most", "model")
        ] or [{"name": self.name, "gpu_model": "cpu", **self.on_the_cpu}]
        for fields in choices:
            with suppress(InvalidRequest):
                draft(owner, fields, ask_hub=False)
                return fields
        return choices[0]  # whose refusal says why


_RESNET: Fields = {"framework": "pytorch", "workload": "resnet_50", "weight_update": True}


def _resnet(memory_bytes: int) -> Fields:
    """NVIDIA publishes a batch of 256, which takes about 12 GiB."""
    batch = next((n for n in (256, 128, 64) if memory_bytes >= n * 14 * _GIB // 256), 32)
    return {**_RESNET, "precision": "fp16", "batch_size": batch}


def _training(memory_bytes: int) -> Fields:
    size = "1b" if memory_bytes >= 60 * _GIB else "360m" if memory_bytes >= 30 * _GIB else "135m"
    args = {"size": size, "sequence_length": 2048 if memory_bytes >= 20 * _GIB else 1024}
    return {"workload": "transformer_lm", "compile": True, "args": args}


def _serving(memory_bytes: int) -> Fields:
    load = {"prompt_tokens": 1024, "output_tokens": 256, "concurrency": [1, 8, 32]}
    return {"workload": "llm_serving", "args": load}


READY_PRESETS = {
    "resnet-50": ReadyPreset(
        "ResNet-50, as NVIDIA publishes it",
        "Training in mixed precision, channels last, with the weight update.",
        _resnet,
        {**_RESNET, "precision": "bf16", "batch_size": 2},
    ),
    "language-model-training": ReadyPreset(
        "Language model training",
        "Tokens a second and the share of peak FLOPS, with AdamW. Compiled on a GPU.",
        _training,
        {"workload": "transformer_lm"},
    ),
    "chat-serving": ReadyPreset(
        "Chat serving",
        "A model server's latency against its throughput, as more people use it at once.",
        _serving,
        {"workload": "llm_serving", "args": {"concurrency": [1, 2, 4]}},
    ),
}


def presets_on_offer() -> dict[str, ReadyPreset]:
    """Those whose workload and framework the lab has a stack for."""
    stacks, offered = runnable_stacks(current_fleet()), {}
    for slug, preset in READY_PRESETS.items():
        able = stacks_for(BUILT_IN[str(preset.on_the_cpu["workload"])], stacks)
        if any(preset.on_the_cpu.get("framework") in (None, one.framework) for one in able):
            offered[slug] = preset
    return offered
