"""How fast a device multiplies large matrices, in one precision."""

from typing import TYPE_CHECKING

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.job import PRECISIONS, REPRODUCIBLE
from benchmarks.workloads.parameters import Kind, Parameter, size_parameter
from benchmarks.workloads.scripts import timing

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import products, pytorch_ranks, queued_calls


def measure(job: timing.Job, size: str, seconds: float) -> None:
    with pytorch_ranks.joined(job, products.configure(job["precision"])) as ranks:
        timing.emit("phase", name="warmup")
        load = products.Load(ranks.device, job["precision"], size)

        def wait() -> None:
            pytorch_ranks.wait_for(ranks.device)

        # Long enough for a card's clock to fall to what its power limit sustains.
        queued_calls.seconds_a_call(load.multiply_and_check, wait, min(seconds / 5, 5))
        if job["soak_s"]:
            timing.emit("phase", name="soak")
            queued_calls.seconds_a_call(load.multiply_and_check, wait, job["soak_s"])
        timing.emit("phase", name="measure")
        product_s = queued_calls.seconds_a_call(load.multiply, wait, seconds)
        timing.emit("phase", name="finishing")
        load.check_latest()
        if wrong := load.wrong_results():
            timing.wrong_result(f"{wrong:,} of its products in {job['precision']} were wrong.", 0)
        timing.metric("compute", load.teraflop / product_s)


GEMM = BuiltInScript(
    name="gemm",
    title="GEMM",
    description="Multiplies large random matrices, and checks the product on the host.",
    framework="pytorch",
    function=measure,
    environment=REPRODUCIBLE,
    helpers=("products", "pytorch_ranks", "queued_calls"),
    precisions=PRECISIONS,
    job_fields=("soak_s",),
    parameters=(
        size_parameter("size", 256, 32_768, "The side of the matrices. “auto” suits the device."),
        Parameter("seconds", Kind.NUMBER, "10", 0.1, 3600, help="How long to measure."),
    ),
    metrics=(Metric("compute", "TFLOP/s", Better.HIGHER),),
)
