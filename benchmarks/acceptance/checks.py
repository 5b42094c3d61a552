"""The metrics that acceptance judges, and how far each may fall short."""

from dataclasses import dataclass

from benchmarks.acceptance.evidence import Check
from benchmarks.metrics import Better


@dataclass(frozen=True)
class Rule:
    title: str
    unit: str
    tolerance: float  # the shortfall that fails a card; docs/topics/acceptance.md gives the reasons
    of_the_card: bool = False  # the host has little part in it, so it compares between hosts
    better: Better = Better.HIGHER


RULES = {
    "compute": Rule("GEMM", "TFLOP/s", 0.07, of_the_card=True),
    "sustained_compute": Rule("burn-in", "TFLOP/s", 0.07, of_the_card=True),
    "device_bandwidth": Rule("memory bandwidth", "GB/s", 0.07, of_the_card=True),
    "upload_bandwidth": Rule("uploads", "GB/s", 0.25),
    "download_bandwidth": Rule("downloads", "GB/s", 0.25),
    "launch_latency": Rule("kernel launches", "µs", 0.4, better=Better.LOWER),
    "peer_bandwidth": Rule("copies between cards", "GB/s", 0.25),
    "bus_bandwidth": Rule("all-reduce", "GB/s", 0.25),
}
OVER_PCIE = ("upload_bandwidth", "download_bandwidth")


def title_of(check: Check) -> str:
    return f"{check.precision} {RULES[check.metric].title}".strip()


def shortfall(check: Check, value: float, reference: float) -> float:
    """As a share of the reference's speed. Negative for a value that is better."""
    if RULES[check.metric].better is Better.LOWER:
        return 1 - reference / value
    return 1 - value / reference
