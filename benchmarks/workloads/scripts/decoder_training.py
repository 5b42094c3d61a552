"""Times training steps of a decoder with AdamW. Several ranks train data-parallel."""

from __future__ import annotations

import resource
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import compiling, decoder, products, pytorch_ranks, timing
else:
    import compiling
    import decoder
    import products
    import pytorch_ranks
    import timing

_HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}


class Training:
    def __init__(self, job: Any, ranks: pytorch_ranks.Ranks) -> None:
        self.device, length = ranks.device, job["args"]["sequence_length"]
        self.half_type, self.loss_scale = _HALF_TYPES.get(job["precision"]), timing.loss_scale(job)
        torch.manual_seed(0)
        torch.set_default_dtype(_HALF_TYPES.get(job["args"]["weights"], torch.float32))
        with self.device:  # a large model would not fit the host's memory first
            self.model = decoder.Decoder(job["shape"], length)
            torch.set_default_dtype(torch.float32)
            torch.manual_seed(1 + ranks.rank)  # each has a batch of its own
            self.tokens = torch.randint(job["shape"]["vocabulary"], (job["batch_size"], length + 1))
        replica = pytorch_ranks.data_parallel(self.model, ranks)
        self.replica = torch.compile(replica) if job.get("compile") else replica
        fused = {"fused": True} if self.device.type == "cuda" else {}
        self.optimiser = torch.optim.AdamW(self.model.parameters(), timing.LEARNING_RATE, **fused)

    def step(self) -> object:
        self.optimiser.zero_grad(set_to_none=True)
        with self._arithmetic():
            loss = self.replica(self.tokens)
        (loss * self.loss_scale).backward()  # AdamW takes the same step at any scale
        self.optimiser.step()
        pytorch_ranks.wait_for(self.device)
        return loss.detach()

    def step_alone(self) -> object:
        """Without the exchange of gradients, in which every rank waits for the slowest."""
        with self.replica.no_sync():
            return self.step()

    def type_name(self) -> str:
        """Autocast only warns, and goes on in fp32, where it lacks the type that was asked for."""
        weight = self.model.head.weight[:2, :2]
        with torch.no_grad(), self._arithmetic():
            return str((weight @ weight).dtype).rpartition(".")[2]

    def peak_memory_bytes(self) -> int:
        if self.device.type == "cuda":
            return int(torch.cuda.max_memory_allocated(self.device))
        return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def _arithmetic(self) -> Any:
        return torch.autocast(self.device.type, self.half_type) if self.half_type else nullcontext()


def main() -> None:
    job: Any = timing.read_job()
    with pytorch_ranks.joined(job) as ranks:
        if job["precision"] == "auto":
            in_bf16 = job["args"]["weights"] == "bf16"
            job["precision"] = "bf16" if in_bf16 else products.fastest_precision(ranks.device)
        torch.backends.cuda.matmul.allow_tf32 = tf32 = job["precision"] == "tf32"
        timing.emit("environment", tf32=tf32, training_flops=job["training_flops"])
        training = Training(job, ranks)
        parameters = sum(one.numel() for one in training.model.parameters())
        timing.announce_network(job, parameters, training.type_name())
        if job.get("compile"):
            compiling.compile_steps(training.step, pace=ranks)
        tokens = job["batch_size"] * job["args"]["sequence_length"]
        loss = timing.measure(job, training=training.step, items_per_step=tokens, pace=ranks)
        peaks = ranks.gather([training.peak_memory_bytes()])
        timing.metric("peak_memory", max(one for [one] in peaks) / 2**30)
        pytorch_ranks.conclude_training(job, ranks, loss, training.step_alone)


if __name__ == "__main__":
    main()
