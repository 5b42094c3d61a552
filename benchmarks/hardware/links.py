"""How a card is joined to the other cards of its host."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Links:
    nvlink_peers: frozenset[str] = frozenset()  # their UUIDs, directly or through an NVSwitch
    pcie_switch: str = ""  # a label that the cards under one switch share; blank for a card alone
    numa_node: int | None = None
