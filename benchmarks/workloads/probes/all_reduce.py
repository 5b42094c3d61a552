"""How fast several cards sum a message among them, as data-parallel training does."""

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.parameters import Kind, Parameter
from benchmarks.workloads.scripts import timing


def measure(job: timing.Job, seconds: float) -> None:
    raise NotImplementedError


ALL_REDUCE = BuiltInScript(
    name="all_reduce",
    title="All-reduce",
    description="Sums messages of many sizes over the cards, and checks each size's sum.",
    framework="pytorch",
    function=measure,
    job_fields=("gpus",),
    fewest_gpus=2,
    parameters=(
        Parameter("seconds", Kind.NUMBER, "10", 0.1, 3600, help="For all the sizes together."),
    ),
    metrics=(
        Metric("bus_bandwidth", "GB/s", Better.HIGHER),
        Metric("algorithm_bandwidth", "GB/s", Better.HIGHER),
    ),
)
