"""Full load on every card at once, with each product held against a known one."""

from typing import TYPE_CHECKING

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.job import FASTEST, PRECISIONS, REPRODUCIBLE
from benchmarks.workloads.parameters import Kind, Parameter, size_parameter
from benchmarks.workloads.scripts import timing

if TYPE_CHECKING:
    from benchmarks.workloads.scripts import products, pytorch_ranks, queued_calls


def measure(job: timing.Job, size: str, seconds: float) -> None:
    with pytorch_ranks.joined(job) as ranks:
        precision = job["precision"]
        if precision == "auto":
            precision = products.fastest_precision(ranks.device)
        timing.emit("environment", **products.configure(precision))
        timing.emit("phase", name="warmup")
        load = products.Load(ranks.device, precision, size, fills_memory=True)

        def wait() -> None:
            pytorch_ranks.wait_for(ranks.device)

        queued_calls.seconds_a_call(load.multiply_and_check, wait, min(seconds / 10, 5))
        ranks.gather([0])  # so that all cards start together
        timing.emit("phase", name="measure")
        product_s = queued_calls.seconds_a_call(load.multiply_and_check, wait, seconds)
        by_card = ranks.gather([load.teraflop / product_s, load.wrong_results()])
        timing.emit("phase", name="finishing")
        print(f"{load.wrong_results():,} wrong results in {load.count:,} products")
        for gpu, (compute, wrong) in enumerate(by_card):
            timing.part("sustained_compute", compute, gpu)
            timing.part("wrong_results", wrong, gpu)
        timing.metric("sustained_compute", sum(compute for compute, _ in by_card))
        timing.metric("wrong_results", sum(wrong for _, wrong in by_card))


BURN_IN = BuiltInScript(
    name="burn_in",
    title="Burn-in",
    description="Holds every card at full load, and checks each product against a known one.",
    framework="pytorch",
    function=measure,
    environment=REPRODUCIBLE,
    helpers=("products", "pytorch_ranks", "queued_calls"),
    job_fields=("gpus",),
    has_ranks=True,
    precisions=(FASTEST, *PRECISIONS),
    parameters=(
        size_parameter("size", 256, 32_768, "The side of the matrices. “auto” suits the device."),
        Parameter("seconds", Kind.NUMBER, "60", 0.1, 86_400, help="How long to hold the load."),
    ),
    metrics=(
        Metric("sustained_compute", "TFLOP/s", Better.HIGHER),
        Metric("wrong_results", "", Better.LOWER),
    ),
)
