"""How fast a device multiplies large matrices, in one precision."""

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.job import PRECISIONS
from benchmarks.workloads.parameters import Kind, Parameter
from benchmarks.workloads.scripts import timing


def measure(job: timing.Job, seconds: float) -> None:
    raise NotImplementedError


GEMM = BuiltInScript(
    name="gemm",
    title="GEMM",
    description="Multiplies large random matrices, and checks the product on the host.",
    framework="pytorch",
    function=measure,
    precisions=PRECISIONS,
    parameters=(Parameter("seconds", Kind.NUMBER, "10", 0.1, 3600, help="How long to measure."),),
    metrics=(Metric("compute", "TFLOP/s", Better.HIGHER),),
)
