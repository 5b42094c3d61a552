"""What a sound card should give, going by nothing but its data sheet."""

import itertools
from typing import NamedTuple

from benchmarks.acceptance.case import Case, Series
from benchmarks.acceptance.checks import OVER_PCIE
from benchmarks.acceptance.evidence import Card
from benchmarks.hardware.data_sheets import data_sheet, pcie_gb_s, peak_of

# Shares of a peak. They are estimates, from public measurements with the vendor's tools.
_OF_FAST_MEMORY, _OF_OTHER_MEMORY, _OF_A_LINK = 0.85, 0.75, 0.7
_FAST_MEMORY_GB_S = 900
# Against a short GEMM in 16 bits, for which each sheet has a share.
_WHEN_HOT = _IN_OTHER_PRECISIONS = 0.85


class Usual(NamedTuple):
    peak: float
    share: float
    is_close: bool = True  # not where the host has a large part in the figure

    @property
    def value(self) -> float:
        return self.peak * self.share


def usual_figure(case: Case, series: Series) -> Usual | None:
    cards, check = [case.cards[one] for one in series.cards], series.check
    sheet, peak = data_sheet(cards[0].model), peak_of(cards[0].model, check.metric, check.precision)
    healths = [health.before for _, health in case.health(cards[0])]
    if check.metric == "device_bandwidth":
        # A model without a sheet still reports its memory's clock and width.
        if peak := peak or next((one.memory_gb_s for one in healths if one.memory_gb_s), None):
            return Usual(peak, _OF_FAST_MEMORY if peak >= _FAST_MEMORY_GB_S else _OF_OTHER_MEMORY)
    elif check.metric in OVER_PCIE:
        link = next((one.pcie_most for one in healths if one.pcie_most), None)
        if link and (peak := pcie_gb_s(link.generation, link.width)):
            return Usual(peak, _OF_A_LINK, is_close=False)
    elif check.metric in ("peer_bandwidth", "bus_bandwidth"):
        if peak and len(cards) > 1 and _share_an_nvswitch(cards):
            return Usual(peak, _OF_A_LINK, is_close=False)
    elif sheet and peak:
        share = sheet.usual_compute_share * (_WHEN_HOT if check.load_s else 1)
        in_16_bits = check.precision in ("fp16", "bf16")
        return Usual(peak, share if in_16_bits else share * _IN_OTHER_PRECISIONS)
    return None


def _share_an_nvswitch(cards: list[Card]) -> bool:
    """Only then can two cards use all of their links for each other."""
    return all(
        second.id in first.links.nvlink_peers and not first.links.direct_nvlinks
        for first, second in itertools.combinations(cards, 2)
    )
