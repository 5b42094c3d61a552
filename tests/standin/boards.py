"""What a stand-in card tells of its identity and its links, and the faults that it can have."""

from dataclasses import astuple, dataclass, replace

NVSWITCH = -1


@dataclass(frozen=True)
class Board:
    """Without a serial number or a bus, a card gets them from its UUID and its place."""

    serial: str = ""  # or "none"
    vbios: str = "00.00.00.00.01"
    bus: int = 0
    pcie_generation: int = 4
    pcie_width: int = 16
    slot_generation: int = 0  # if the slot is older than the card
    ecc: bool = True
    pcie_replays: int = 0
    nvlinks: int = 0
    nvlink_to: int = 0  # NVSWITCH, the bus of the card across its bridge, or 0 for nothing
    pcie_switch: int = 0  # cards with one number, above 0, share a switch
    numa_node: int = 0
    memory_bus_bits: int = 0


@dataclass(frozen=True)
class Faults:
    """A rate is for each second of the card's work so far."""

    pcie_width: int = 0
    pcie_generation: int = 0
    dead_nvlinks: tuple[int, ...] = ()
    sleeping_nvlinks: tuple[int, ...] = ()  # no fault, though it looks like one
    ecc_per_s: float = 0
    uncorrected_ecc_per_s: float = 0
    replays_per_s: float = 0
    nvlink_errors_per_s: float = 0
    ecc_errors: int = 0  # old ones
    remapped_rows: int = 0  # or retired pages
    repair_pending: bool = False
    remap_failed: bool = False


def board_line(card, index):
    """What nvml_health.c reads."""
    digits = "".join(filter(str.isdigit, card.uuid))
    serial = card.board.serial or f"165{digits[:4]}{digits[-6:]}"
    board = replace(card.board, serial=serial, bus=card.board.bus or index + 1)
    return " ".join(_word(value) for value in (*astuple(board), *astuple(card.faults)))


def _word(value):
    if isinstance(value, tuple):
        return str(sum(1 << link for link in value))
    return str(int(value) if isinstance(value, bool) else value)
