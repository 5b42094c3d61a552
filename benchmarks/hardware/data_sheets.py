"""What NVIDIA's data sheets promise of each model of card, and how much of that is ever reached."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

_PRECISIONS = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8")
# One lane in one direction, after its encoding, by generation.
_PCIE_LANE_GB_S = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.969, 5: 3.938, 6: 7.563}


@dataclass(frozen=True)
class DataSheet:
    title: str
    compute_tflops: Mapping[str, float]  # by precision: dense, and accumulating in fp32
    memory_gb_s: float
    pcie_generation: int  # of sixteen lanes
    # The share of the peak that a sound card reaches in a large GEMM. The peak assumes the top
    # clock, which a card at its power limit does not hold. These are estimates.
    usual_compute_share: float
    nvlinks: int = 0  # only for a card on a board that connects them all; a bridge is optional
    nvlink_gb_s: float | None = None  # all of them together, in one direction


def _sheet(
    title: str,
    tflops: tuple[float, ...],
    memory_gb_s: float,
    pcie_generation: int,
    usual_compute_share: float,
    nvlinks: int = 0,
    link_gb_s: float = 25,
) -> DataSheet:
    peaks = {name: peak for name, peak in zip(_PRECISIONS, tflops, strict=False) if peak}
    together = nvlinks * link_gb_s or None
    return DataSheet(
        title, peaks, memory_gb_s, pcie_generation, usual_compute_share, nvlinks, together
    )


_HOPPER_SXM = (67, 67, 494.7, 989.4, 989.4, 1978.9)
_HOPPER_NVL = (60, 60, 417.5, 835.5, 835.5, 1670.5)
_A100 = (19.5, 19.5, 156, 312, 312)

# By the whole name that NVML gives, less the maker's or the brand's. TFLOP/s are in the order of
# `_PRECISIONS`, with 0 where the sheet has no figure.
_SHEETS = {
    r"B200": _sheet("HGX B200", (37, 75, 1100, 2250, 2250, 4500), 7700, 5, 0.65, 18, 50),
    r"H200": _sheet("H200 SXM", _HOPPER_SXM, 4800, 5, 0.75, 18),
    r"H200 NVL": _sheet("H200 NVL", _HOPPER_NVL, 4800, 5, 0.65),
    r"H100 80GB HBM3": _sheet("H100 SXM", _HOPPER_SXM, 3350, 5, 0.75, 18),
    r"H100 NVL": _sheet("H100 NVL", _HOPPER_NVL, 3900, 5, 0.55),
    r"H100 PCIe": _sheet("H100 PCIe", (51, 51, 378, 756, 756, 1513), 2000, 5, 0.55),
    r"A100-SXM4-80GB": _sheet("A100 80GB SXM", _A100, 2039, 4, 0.82, 12),
    r"A100-SXM4-40GB": _sheet("A100 40GB SXM", _A100, 1555, 4, 0.82, 12),
    r"A100 80GB PCIe": _sheet("A100 80GB PCIe", _A100, 1935, 4, 0.72),
    r"A100-PCIE-40GB": _sheet("A100 40GB PCIe", _A100, 1555, 4, 0.68),
    r"V100-SXM2-\d+GB": _sheet("V100 SXM2", (7.8, 15.7, 0, 125), 900, 3, 0.72),
    r"V100-PCIE-\d+GB": _sheet("V100 PCIe", (7, 14, 0, 112), 900, 3, 0.72),
    r"L40S": _sheet("L40S", (0, 91.6, 183, 362, 362, 733), 864, 4, 0.55),
    r"L4": _sheet("L4", (0, 30.3, 60, 121, 121, 242), 300, 4, 0.45),
    r"A40": _sheet("A40", (0, 37.4, 74.8, 149.7, 149.7), 696, 4, 0.7),
    r"A10": _sheet("A10", (0, 31.2, 62.5, 125, 125), 600, 4, 0.55),
    r"T4": _sheet("T4", (0, 8.1, 0, 65), 320, 3, 0.35),
    r"RTX A6000": _sheet("RTX A6000", (0, 38.7, 77.4, 154.8, 154.8), 768, 4, 0.7),
    r"RTX 4090": _sheet("GeForce RTX 4090", (0, 82.6, 82.6, 165.2, 165.2, 330.3), 1008, 4, 0.9),
    r"RTX 3090": _sheet("GeForce RTX 3090", (0, 35.6, 35.6, 71, 71), 936, 4, 0.9),
}


@lru_cache(maxsize=256)
def data_sheet(model: str) -> DataSheet | None:
    """Only for exactly that model: a laptop's RTX 4090 or a slice of an A100 has other figures."""
    name = re.sub(r"^(NVIDIA |Tesla |GeForce )+", "", model)
    return next((one for known, one in _SHEETS.items() if re.fullmatch(known, name)), None)


def pcie_gb_s(generation: int, lanes: int = 16) -> float | None:
    """In one direction."""
    return _PCIE_LANE_GB_S[generation] * lanes if generation in _PCIE_LANE_GB_S else None


def peak_of(model: str, metric: str, precision: str) -> float | None:
    """The most that one card can give in a metric of the hardware workloads, in its unit."""
    if not (sheet := data_sheet(model)):
        return None
    match metric:
        case "compute" | "sustained_compute":
            return sheet.compute_tflops.get(precision)
        case "device_bandwidth":
            return sheet.memory_gb_s
        case "upload_bandwidth" | "download_bandwidth":
            return pcie_gb_s(sheet.pcie_generation)
        case "peer_bandwidth" | "bus_bandwidth":
            return sheet.nvlink_gb_s
    return None
