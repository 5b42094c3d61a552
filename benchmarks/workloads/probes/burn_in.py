"""Full load on every card at once, with each product held against a known one."""

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.job import PRECISIONS
from benchmarks.workloads.parameters import Kind, Parameter
from benchmarks.workloads.scripts import timing


def measure(job: timing.Job, seconds: float) -> None:
    raise NotImplementedError


BURN_IN = BuiltInScript(
    name="burn_in",
    title="Burn-in",
    description="Holds every card at full load, and checks each product against a known one.",
    framework="pytorch",
    function=measure,
    job_fields=("gpus",),
    precisions=PRECISIONS,
    parameters=(
        Parameter("seconds", Kind.NUMBER, "60", 0.1, 86_400, help="How long to hold the load."),
    ),
    metrics=(
        Metric("sustained_compute", "TFLOP/s", Better.HIGHER),
        Metric("wrong_results", "", Better.LOWER),
    ),
)
