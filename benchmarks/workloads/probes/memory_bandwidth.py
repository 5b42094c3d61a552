"""How fast a card copies: within its memory, to and from the host, and to each other card."""

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.parameters import Kind, Parameter
from benchmarks.workloads.scripts import timing


def measure(job: timing.Job, seconds: float) -> None:
    raise NotImplementedError


MEMORY_BANDWIDTH = BuiltInScript(
    name="memory_bandwidth",
    title="Memory bandwidth",
    description="Copies on each card, to and from the host, and between each pair of cards.",
    framework="pytorch",
    function=measure,
    job_fields=("gpus",),
    parameters=(
        Parameter("seconds", Kind.NUMBER, "10", 0.1, 3600, help="For all the copies together."),
    ),
    metrics=(
        Metric("device_bandwidth", "GB/s", Better.HIGHER),
        Metric("upload_bandwidth", "GB/s", Better.HIGHER),
        Metric("download_bandwidth", "GB/s", Better.HIGHER),
        Metric("peer_bandwidth", "GB/s", Better.HIGHER, optional=True),
    ),
)
