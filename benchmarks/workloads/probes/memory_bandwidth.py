"""How fast a card copies: within its memory, to and from the host, and to each other card."""

from typing import TYPE_CHECKING

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.parameters import Kind, Parameter, size_parameter
from benchmarks.workloads.scripts import timing

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import copies, pytorch_ranks


def measure(job: timing.Job, size_mib: str, seconds: float) -> None:
    with pytorch_ranks.joined(job):
        timing.emit("phase", name="warmup")
        each = list(copies.Buffers(job, size_mib).copies())
        for copy in each:
            copy.target.copy_(copy.source)
            if copy.peer is not None and not copies.has_peer_access(copy):
                print(f"GPU {copy.gpu} reaches GPU {copy.peer} only through the host")
        timing.emit("phase", name="measure")
        slowest: dict[str, float] = {}
        for number, copy in enumerate(each):
            bandwidth = copies.bandwidth(copy, seconds / len(each), seed=number)
            timing.part(copy.metric, bandwidth, copy.gpu, copy.peer)
            slowest[copy.metric] = min(bandwidth, slowest.get(copy.metric, bandwidth))
        timing.emit("phase", name="finishing")
        for name, bandwidth in slowest.items():
            timing.metric(name, bandwidth)


MEMORY_BANDWIDTH = BuiltInScript(
    name="memory_bandwidth",
    title="Memory bandwidth",
    description="Copies on each card, to and from the host, and between each pair of cards.",
    framework="pytorch",
    function=measure,
    helpers=("copies", "pytorch_ranks", "queued_calls"),
    job_fields=("gpus",),
    parameters=(
        size_parameter("size_mib", 1, 8192, "The size of each copy. “auto” suits the device."),
        Parameter("seconds", Kind.NUMBER, "10", 0.1, 3600, help="How long to measure, in all."),
    ),
    metrics=(
        Metric("device_bandwidth", "GB/s", Better.HIGHER),
        Metric("upload_bandwidth", "GB/s", Better.HIGHER),
        Metric("download_bandwidth", "GB/s", Better.HIGHER),
        Metric("peer_bandwidth", "GB/s", Better.HIGHER, optional=True),
    ),
)
