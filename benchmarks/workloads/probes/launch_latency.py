"""How long PyTorch takes to launch a kernel: the floor under every small operation."""

from benchmarks.metrics import Better, Metric
from benchmarks.workloads.built_in_script import BuiltInScript
from benchmarks.workloads.parameters import Kind, Parameter
from benchmarks.workloads.scripts import timing


def measure(job: timing.Job, launches: int, seconds: float) -> None:
    import platform
    import statistics
    import time

    import torch

    on_gpu = torch.cuda.is_available()
    facts = {
        "framework_version": torch.__version__,
        "cuda": torch.version.cuda,
        "python": platform.python_version(),
    }
    timing.announce(job, "PyTorch", "gpu" if on_gpu else "cpu", facts)
    counter = torch.zeros(1, dtype=torch.int64, device="cuda" if on_gpu else "cpu")
    one = torch.ones_like(counter)
    wait = torch.cuda.synchronize if on_gpu else lambda: None

    def sample_us(waits_for_each: bool) -> float:
        counter.zero_()
        wait()
        start = time.perf_counter()
        for _ in range(launches):
            counter.add_(one)
            if waits_for_each:
                wait()
        wait()
        elapsed_s = time.perf_counter() - start
        if counter.item() != launches:
            raise RuntimeError(f"{launches} kernels were launched, and {counter.item()} ran.")
        return elapsed_s / launches * 1e6

    for phase, length_s in (("warmup", seconds / 10), ("measure", seconds)):
        timing.emit("phase", name=phase)
        queued: list[float] = []
        awaited: list[float] = []
        end = time.perf_counter() + length_s
        while not queued or time.perf_counter() < end:
            queued.append(sample_us(waits_for_each=False))
            awaited.append(sample_us(waits_for_each=True))
    timing.emit("phase", name="finishing")
    timing.metric("launch_latency", statistics.median(queued))
    timing.metric("round_trip_latency", statistics.median(awaited))


LAUNCH_LATENCY = BuiltInScript(
    name="launch_latency",
    title="Kernel launch latency",
    description="Launches a kernel that adds one number: back to back, and waiting for each.",
    framework="pytorch",
    function=measure,
    parameters=(
        Parameter("launches", Kind.INTEGER, "1000", 1, 1_000_000, help="Launches in each sample."),
        Parameter("seconds", Kind.NUMBER, "5", 0.1, 3600, help="How long to take samples for."),
    ),
    metrics=(
        Metric("launch_latency", "µs", Better.LOWER),
        Metric("round_trip_latency", "µs", Better.LOWER),
    ),
)
