"""How fast several cards sum a message among them, as data-parallel training does."""

from typing import TYPE_CHECKING

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.parameters import Kind, Parameter, size_parameter
from benchmarks.workloads.scripts import timing

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import pytorch_ranks, reductions


def measure(job: timing.Job, size_mib: str, seconds: float) -> None:
    with pytorch_ranks.joined(job) as ranks:
        timing.emit("phase", name="warmup")
        messages = reductions.Messages(ranks, size_mib)
        *smaller, largest = messages.sizes_bytes
        for size in messages.sizes_bytes:  # NCCL connects each of its algorithms at the first use
            messages.check(size)
        messages.algorithm_bandwidth(largest, seconds / 20)
        timing.emit("phase", name="measure")
        for size in messages.sizes_bytes:
            share = 1 / 2 if size == largest else 1 / 2 / len(smaller)
            algorithm = messages.algorithm_bandwidth(size, share * seconds)
            bus = reductions.bus_bandwidth(algorithm, ranks.count)
            messages.check(size)
            timing.part("bus_bandwidth", bus, size_bytes=size)
            timing.part("algorithm_bandwidth", algorithm, size_bytes=size)
        timing.emit("phase", name="finishing")
        timing.metric("bus_bandwidth", bus)
        timing.metric("algorithm_bandwidth", algorithm)


ALL_REDUCE = BuiltInScript(
    name="all_reduce",
    title="All-reduce",
    description="Sums messages of many sizes over the cards, and checks each size's sum.",
    framework="pytorch",
    function=measure,
    helpers=("pytorch_ranks", "queued_calls", "reductions"),
    job_fields=("gpus",),
    has_ranks=True,
    fewest_gpus=2,
    parameters=(
        size_parameter("size_mib", 1, 16_384, "The largest message. “auto” suits the device."),
        Parameter("seconds", Kind.NUMBER, "10", 0.1, 3600, help="How long to measure, in all."),
    ),
    metrics=(
        Metric("bus_bandwidth", "GB/s", Better.HIGHER),
        Metric("algorithm_bandwidth", "GB/s", Better.HIGHER),
    ),
)
