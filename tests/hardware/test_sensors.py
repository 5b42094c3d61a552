import time

import pytest

from benchmarks.hardware import nvml
from benchmarks.hardware.cpu import CpuSensor
from benchmarks.hardware.rapl import Rapl
from benchmarks.hardware.readings import DeviceFacts, DeviceLost
from tests.standin.lab import A100, BLIND, V100


@pytest.fixture
def cards(lab):
    with nvml.session():
        yield lab


def test_cards_are_found_by_uuid(cards):
    found, problems = nvml.discover()
    facts = (A100.uuid, "gpu", 1, A100.name, 80 * 2**30, "8.0", "550.90.07")
    details = {name: getattr(found[1], name) for name in ("ranges", "links", "health")}
    assert found[1] == DeviceFacts(*facts, **details)
    assert (len(found), problems) == (3, [])


def test_readings_come_in_their_named_units(cards):
    cards.load(V100, since_s=100)
    reading = nvml.GpuSensor(V100.uuid).read()
    assert (reading.temperature_c, reading.clock_mhz, reading.memory_clock_mhz) == (88, 1173, 877)
    assert reading.power_w == pytest.approx(230, rel=0.021)
    assert (reading.memory_bytes, reading.throttle_reasons) == (8 * 2**30, 0x20)
    idle = nvml.GpuSensor(A100.uuid).read()
    assert (idle.power_w, idle.utilization_pct, idle.memory_bytes) == (60, 0, 0)


def test_what_a_card_lacks_is_none_and_not_zero(cards):
    sensor = nvml.GpuSensor(BLIND.uuid)
    assert (sensor.read().power_w, sensor.read().energy_j) == (None, None)
    assert sensor.describe()["power_source"] is None


def test_old_driver_is_read_through_the_deprecated_calls(cards):
    assert nvml.GpuSensor(V100.uuid).describe()["power_source"] == "NVML instant power"
    cards.change(V100, flags="old-driver")
    sensor = nvml.GpuSensor(V100.uuid)
    reading = sensor.read()
    assert (reading.temperature_c, reading.power_w, reading.throttle_reasons) == (33, 25, 1)
    assert reading.memory_bytes == 300 * 2**20
    assert sensor.describe()["power_source"] == "NVML power usage"


def test_lost_card_does_not_hide_the_others(cards):
    sensor = nvml.GpuSensor(V100.uuid)
    cards.change(V100, flags="lost")
    with pytest.raises(DeviceLost):
        sensor.read()
    found, problems = nvml.discover()
    assert [card.id for card in found] == [A100.uuid, BLIND.uuid]
    assert problems[0].startswith("GPU 0 does not answer")


def test_card_in_mig_mode_takes_no_work(cards):
    cards.change(A100, flags="mig")
    assert [bool(card.problem) for card in nvml.discover()[0]] == [False, True, False]


def zone(root, folder, name, energy_uj):
    (root / folder).mkdir(exist_ok=True)
    for file, value in {"name": name, "energy_uj": energy_uj, "max_energy_range_uj": 10**7}.items():
        (root / folder / file).write_text(f"{value}\n")


def test_rapl_adds_up_packages_across_a_wrap_and_ignores_their_parts(tmp_path):
    zones = {"intel-rapl:0": "package-0", "intel-rapl:1": "package-1", "intel-rapl:0:0": "core"}
    for folder, name in zones.items():
        zone(tmp_path, folder, name, 9_000_000)
    rapl = Rapl(tmp_path)
    for (folder, name), energy_uj in zip(zones.items(), (9_500_000, 1_000_000, 0), strict=True):
        zone(tmp_path, folder, name, energy_uj)
    assert rapl.energy_j() == 2.5


def test_cpu_without_rapl_has_no_power(tmp_path):
    sensor = CpuSensor(Rapl(tmp_path))
    assert sensor.read().memory_bytes > 0
    time.sleep(0.2)
    reading = sensor.read()
    assert (reading.power_w, reading.energy_j) == (None, None)
    assert 0 <= reading.utilization_pct <= 100


def test_cpu_power_is_the_counters_rate(tmp_path):
    zone(tmp_path, "intel-rapl:0", "package-0", 0)
    began = time.monotonic()
    sensor = CpuSensor(Rapl(tmp_path))
    zone(tmp_path, "intel-rapl:0", "package-0", 6_000_000)
    time.sleep(0.2)
    assert 6 / 0.2 >= sensor.read().power_w >= 6 / (time.monotonic() - began)
