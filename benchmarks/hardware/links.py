"""How a card is joined to the other cards of its host."""

from dataclasses import dataclass

NVSWITCH = "switch"


@dataclass(frozen=True)
class Links:
    nvlink_peers: frozenset[str] = frozenset()  # their UUIDs, directly or through an NVSwitch
    pcie_switch: str = ""  # a label that the cards under one switch share; blank for a card alone
    numa_node: int | None = None
    # By the link's number: a card's UUID or NVSWITCH, or blank if it is down or leads elsewhere.
    nvlink_ends: tuple[str, ...] = ()

    @property
    def direct_nvlinks(self) -> tuple[str, ...]:
        """The far card's UUID, once for each link that leads straight to a card."""
        return tuple(end for end in self.nvlink_ends if end not in ("", NVSWITCH))
