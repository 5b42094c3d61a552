"""Times or profiles a job's network in PyTorch. Several ranks train data-parallel."""

from __future__ import annotations

import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

import torch

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import compiling, pytorch_model, pytorch_ranks, timing
else:
    import compiling
    import pytorch_model
    import pytorch_ranks
    import timing

_HALF_TYPES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_BACKWARD = "autograd::engine::evaluate_function: "


class Steps:
    def __init__(self, job: timing.Job, model: Any, ranks: pytorch_ranks.Ranks) -> None:
        device = ranks.device
        self.model, self.device = model, device.type
        self.half_type = _HALF_TYPES.get(job["precision"])
        self.loss_scale = timing.loss_scale(job)
        # Tensor cores read 16-bit data in this order, and cuDNN would transpose any other.
        layout = torch.channels_last if self.half_type else torch.contiguous_format
        model.to(device, memory_format=layout)
        self.network, self.replica = model, pytorch_ranks.data_parallel(model, ranks)
        if job.get("compile"):
            self.network, self.replica = torch.compile(model), torch.compile(self.replica)
        if ranks.rank:
            torch.manual_seed(ranks.rank)  # each has a batch of its own
        images = torch.randn(job["batch_size"], *job["input_shape"], device=device)
        self.images = images.contiguous(memory_format=layout)
        classes = job["layers"][-1]["shape"][0]
        self.labels = torch.randint(classes, (job["batch_size"],), device=device)
        rate = timing.LEARNING_RATE / self.loss_scale
        self.optimiser = torch.optim.SGD(model.parameters(), rate) if job["weight_update"] else None
        self.parameters = list(model.parameters())
        self._synchronise()

    def forward(self) -> object:
        if self.model.training:
            self.model.eval()
        with torch.no_grad(), self._arithmetic():
            logits = self.network(self.images)
        self._synchronise()
        return logits

    def train(self) -> object:
        if not self.model.training:
            self.model.train()
        for parameter in self.parameters:
            parameter.grad = None
        with self._arithmetic():
            logits = self.replica(self.images)
        loss = torch.nn.functional.cross_entropy(logits.float(), self.labels)
        (loss * self.loss_scale).backward()
        if self.optimiser:
            self.optimiser.step()
        self._synchronise()
        return loss.detach()

    def train_alone(self) -> object:
        """Without the exchange of gradients, in which every rank waits for the slowest."""
        with self.replica.no_sync():
            return self.train()

    def type_name(self) -> str:
        """Autocast only warns, and goes on in fp32, where it lacks the type that was asked for."""
        square = torch.ones(2, 2, device=self.device)
        with self._arithmetic():
            return str((square @ square).dtype).rpartition(".")[2]

    def _arithmetic(self) -> Any:
        return torch.autocast(self.device, self.half_type) if self.half_type else nullcontext()

    def _synchronise(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()


def configure(job: timing.Job) -> dict[str, object]:
    """Sets what PyTorch would otherwise choose, and returns what is then in force."""
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = job["precision"] == "tf32"
    torch.backends.cudnn.allow_tf32 = job["precision"] == "tf32"
    torch.backends.cudnn.benchmark = True
    on_gpu = torch.cuda.is_available()
    return {
        "cudnn": timing.cudnn_version(torch.backends.cudnn.version()) if on_gpu else None,
        "tf32": torch.backends.cuda.matmul.allow_tf32 and torch.backends.cudnn.allow_tf32,
        "xla": False,
        "cudnn_autotune": torch.backends.cudnn.benchmark if on_gpu else None,
        "layout": "NHWC" if job["precision"] in _HALF_TYPES else "NCHW",
    }


def profile(job: timing.Job, steps: Steps) -> None:
    activities = [torch.profiler.ProfilerActivity.CPU]
    if steps.device == "cuda":
        activities.append(torch.profiler.ProfilerActivity.CUDA)
    steps.model.labelled = True
    profiler = torch.profiler.profile(activities=activities, record_shapes=True)
    timing.run_profiled(job, steps.train, profiler)
    with tempfile.TemporaryDirectory() as folder:
        profiler.export_chrome_trace(f"{folder}/trace.json")
        timing.emit_file("trace.json", Path(folder, "trace.json").read_bytes())
    timing.emit_layers(job, layer_times(profiler.events(), steps.device))


def layer_times(events: list[Any], device: str) -> dict[tuple[str, str], float]:
    """Seconds by (layer, direction): kernel times on a GPU, the operators' on a CPU."""
    on_host = [event for event in events if event.device_type == torch.autograd.DeviceType.CPU]
    microseconds: Counter[tuple[str, str]] = Counter()
    # A backward node has the sequence number of the last forward operator that carried it.
    owners: dict[int, str] = {}
    for event in sorted(on_host, key=lambda event: event.time_range.start):
        if event.name.startswith(pytorch_model.LABEL):
            name = event.name[len(pytorch_model.LABEL) :]
            owners.update((child.sequence_nr, name) for child in _descendants(event))
            microseconds[name, "forward"] += _microseconds(event, device)
        elif event.name.startswith(_BACKWARD):
            name = owners.get(event.sequence_nr) if event.sequence_nr >= 0 else None
            name = name or event.name[len(_BACKWARD) :]
            microseconds[name, "backward"] += _microseconds(event, device)
        elif event.name.startswith("Optimizer.step"):
            microseconds["weight_update", "update"] += _microseconds(event, device)
        elif event.cpu_parent is None:  # the loss, which is no layer's
            for child in [event, *_descendants(event)]:
                owners.pop(child.sequence_nr, None)
    return {key: total / 1e6 for key, total in microseconds.items()}


def _descendants(event: Any) -> Iterator[Any]:
    for child in event.cpu_children:
        yield child
        yield from _descendants(child)


def _microseconds(event: Any, device: str) -> Any:
    if device == "cpu":
        return event.cpu_time_total
    return event.device_time_total if hasattr(event, "device_time_total") else event.cuda_time_total


def measure(job: timing.Job, steps: Steps, ranks: pytorch_ranks.Ranks) -> None:
    if job.get("compile"):
        compiling.compile_steps(steps.forward, steps.train, pace=ranks)
    loss = timing.measure(job, steps.forward, steps.train, pace=ranks)
    pytorch_ranks.conclude_training(job, ranks, loss, steps.train_alone)


def main() -> None:
    job = timing.read_job()
    with pytorch_ranks.joined(job, configure(job)) as ranks:
        steps = Steps(job, pytorch_model.Model(job), ranks)
        parameters = sum(parameter.numel() for parameter in steps.parameters)
        timing.announce_network(job, parameters, steps.type_name())
        if job["profile"]:
            profile(job, steps)
        else:
            measure(job, steps, ranks)


if __name__ == "__main__":
    main()
