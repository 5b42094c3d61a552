import pytest

from benchmarks.hardware.data_sheets import data_sheet, peak_of
from tests.standin.profiles import PROFILES


@pytest.mark.parametrize(
    ("name", "bus_bits"),
    [("H100", 5120), ("B200", 7680), ("A100", 5120), ("L40S", 384), ("T4", 256), ("GeForce", 384)],
)
def test_memory_bandwidth_agrees_with_the_clock_that_the_real_card_reports(name, bus_bits):
    card = PROFILES[name]
    from_the_clock = 2 * card.model.memory_mhz * bus_bits / 8 / 1000
    assert peak_of(card.name, "device_bandwidth", "") == pytest.approx(from_the_clock, rel=0.005)


@pytest.mark.parametrize(
    "model",
    ["NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA L40", "NVIDIA A10G", "NVIDIA GH200 480GB", ""],
)
def test_a_like_name_gets_no_other_models_figures(model):
    assert data_sheet(model) is None


def test_a_precision_that_the_card_lacks_has_no_peak():
    assert peak_of("NVIDIA H100 80GB HBM3", "compute", "fp8") == 1978.9
    assert peak_of("NVIDIA A100-SXM4-80GB", "compute", "fp8") is None
    assert peak_of("Tesla T4", "bus_bandwidth", "") is None
