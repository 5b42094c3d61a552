"""Reading a card's health through NVML. Use it inside a session."""

import re
from collections.abc import Sequence

import pynvml

from benchmarks.hardware.health import Health, PcieLink
from benchmarks.hardware.nvml_queries import attempt, field_values, optional

# Fields by number, because an older pynvml lacks their names.
_RETIRED_PAGES = (29, 30)  # for single-bit errors, and for double-bit ones
_RETIREMENT_PENDING = 31
_NVLINK_STATE, _ASLEEP = 165, 2
# Each generation of NVLink counts its errors in other fields, and refuses the others'.
_NVLINK_ERRORS_OF_A_CARD = (38, 45, 52, 59)  # up to Ampere: two kinds of CRC, replay, recovery
_NVLINK_ERRORS_OF_A_LINK = (
    # Blackwell: malformed, overrun, received, link integrity, recovery. Its counts of bit errors
    # are left out, because a sound link corrects some all the time.
    (206, 207, 208, 211, 215),
    (161, 162, 163),  # Hopper: replay, recovery, CRC
)
# These modules' boards wire every link. Other cards have links that no bridge is fitted to, or
# that the model leaves unused, and NVML shows such a link just as it shows a dead one.
_FULLY_WIRED = re.compile(r"[PVA]100-SXM|H100 80GB HBM3|\bH200$|\bG?B[23]00\b")


def read_health(handle: object) -> Health:
    """Raises DeviceLost."""
    pci = optional("nvmlDeviceGetPciInfo", handle)
    rows = optional("nvmlDeviceGetRemappedRows", handle)
    *pages, page_pending = field_values(handle, [*_RETIRED_PAGES, _RETIREMENT_PENDING])
    pending = rows[2] if rows else page_pending
    nvlinks = nvlink_states(handle)
    corrected = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED
    uncorrected = pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
    return Health(
        serial=_serial(handle),
        vbios=optional("nvmlDeviceGetVbiosVersion", handle) or None,
        pci_address=pci.busId if pci else None,
        memory_bus_bits=optional("nvmlDeviceGetMemoryBusWidth", handle) or None,
        top_memory_clock_mhz=optional("nvmlDeviceGetMaxClockInfo", handle, pynvml.NVML_CLOCK_MEM),
        power_limit_w=_watts(handle, "nvmlDeviceGetEnforcedPowerLimit"),
        default_power_limit_w=_watts(handle, "nvmlDeviceGetPowerManagementDefaultLimit"),
        ecc_corrected=_ecc(handle, corrected, pynvml.NVML_VOLATILE_ECC),
        ecc_uncorrected=_ecc(handle, uncorrected, pynvml.NVML_VOLATILE_ECC),
        lifetime_ecc_corrected=_ecc(handle, corrected, pynvml.NVML_AGGREGATE_ECC),
        lifetime_ecc_uncorrected=_ecc(handle, uncorrected, pynvml.NVML_AGGREGATE_ECC),
        remapped_rows=rows[0] + rows[1] if rows else None,
        retired_pages=_sum(pages),
        repair_pending=None if pending is None else bool(pending),
        remap_failed=bool(rows[3]) if rows else None,
        pcie_replays=optional("nvmlDeviceGetPcieReplayCounter", handle),
        pcie_most=_pcie_link(handle, "Max"),
        pcie_card_generation=optional("nvmlDeviceGetGpuMaxPcieLinkGeneration", handle) or None,
        nvlinks_up=sum(nvlinks.values()) if nvlinks else None,
        dead_nvlinks=_dead(handle, nvlinks),
        nvlink_errors=_nvlink_errors(handle, list(nvlinks)) if nvlinks else None,
    )


def pcie_link_now(handle: object) -> PcieLink | None:
    """An idle card slows its link down, so this says something only of a busy one."""
    return _pcie_link(handle, "Curr")


def _pcie_link(handle: object, which: str) -> PcieLink | None:
    generation = optional(f"nvmlDeviceGet{which}PcieLinkGeneration", handle)
    width = optional(f"nvmlDeviceGet{which}PcieLinkWidth", handle)
    return PcieLink(generation, width) if generation and width else None


def _serial(handle: object) -> str | None:
    """A card that has none may answer with zeros."""
    serial: str = optional("nvmlDeviceGetSerial", handle) or ""
    return serial if serial.strip("0") else None


def _watts(handle: object, query: str) -> int | None:
    milliwatts: int | None = optional(query, handle)
    return round(milliwatts / 1000) if milliwatts else None


def _ecc(handle: object, kind: int, span: int) -> int | None:
    count: int | None = optional("nvmlDeviceGetTotalEccErrors", handle, kind, span)
    return count


def nvlink_states(handle: object) -> dict[int, bool]:
    """Whether each link is up, by its number. One that sleeps to save power is up."""
    states = {}
    for link in range(pynvml.NVML_NVLINK_MAX_LINKS):
        active, code = attempt("nvmlDeviceGetNvLinkState", handle, link)
        if code == pynvml.NVML_ERROR_INVALID_ARGUMENT:  # past the card's last link
            break
        if active is not None:
            states[link] = bool(active)
    down = [link for link, active in states.items() if not active]
    finer = field_values(handle, [(_NVLINK_STATE, link) for link in down])
    return states | {link: state == _ASLEEP for link, state in zip(down, finer, strict=True)}


def _dead(handle: object, states: dict[int, bool]) -> tuple[int, ...]:
    """With no link up, the card may be alone in a virtual machine or on an adapter."""
    down = tuple(link for link, active in states.items() if not active)
    if not down or len(down) == len(states):
        return ()
    return down if _FULLY_WIRED.search(optional("nvmlDeviceGetName", handle) or "") else ()


def _nvlink_errors(handle: object, links: list[int]) -> int | None:
    for fields in _NVLINK_ERRORS_OF_A_LINK:
        counts = field_values(handle, [(field, link) for link in links for field in fields])
        if (errors := _sum(counts)) is not None:
            return errors
    return _sum(field_values(handle, _NVLINK_ERRORS_OF_A_CARD))


def _sum(counts: Sequence[int | None]) -> int | None:
    known = [count for count in counts if count is not None]
    return sum(known) if known else None
