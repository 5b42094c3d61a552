"""How fast a stand-in card pretends to be in the hardware workloads. The figures are invented."""

import json
from dataclasses import asdict, dataclass

from benchmarks.hardware.data_sheets import data_sheet, pcie_gb_s


@dataclass(frozen=True)
class Work:
    speed: float = 1  # of its arithmetic
    wrong_results: int = 0  # in each trial
    slow_to: tuple[str, ...] = ()  # the cards to which its link is slow


def figures_of(card):
    """What probes.py reads. A narrow PCIe link and a dead NVLink slow what goes over them."""
    sheet, board, faults = data_sheet(card.name), card.board, card.faults
    share = sheet.usual_compute_share + 0.05 if sheet else 1
    peaks = sheet.compute_tflops if sheet else {"fp32": 1.8}
    generation = faults.pcie_generation or board.slot_generation or board.pcie_generation
    over_pcie = 0.85 * pcie_gb_s(generation, faults.pcie_width or board.pcie_width)
    links_up = board.nvlinks - len(faults.dead_nvlinks) if board.nvlink_to else 0
    figures = {
        "uuid": card.uuid,
        "tflops": {precision: share * peak for precision, peak in peaks.items()},
        "memory_gb_s": 0.89 * sheet.memory_gb_s if sheet else 70,
        "pcie_gb_s": over_pcie,
        "link_gb_s": 21 * links_up or 0.7 * over_pcie,
    }
    return json.dumps(figures | asdict(card.work))
