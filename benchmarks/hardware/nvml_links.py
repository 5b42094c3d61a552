"""Reading how a host's cards are joined to each other. Use it inside a session."""

from collections.abc import Mapping

import pynvml

from benchmarks.hardware.links import NVSWITCH, Links
from benchmarks.hardware.nvml_health import nvlink_states
from benchmarks.hardware.nvml_queries import optional
from benchmarks.hardware.readings import DeviceLost

_WORD_BITS, _NODE_WORDS = 64, 4  # NVML gives a card's NUMA nodes as a bit mask


def links_among(handles: Mapping[str, object]) -> dict[str, Links]:
    """Both are by UUID."""
    return {uuid: _links_of(uuid, handles) for uuid in handles}


def _links_of(uuid: str, handles: Mapping[str, object]) -> Links:
    own = handles[uuid]
    others = {other: handle for other, handle in handles.items() if other != uuid}
    beside = [other for other, handle in others.items() if _share_a_switch(own, handle)]
    return Links(
        nvlink_peers=frozenset(
            other for other, handle in others.items() if _joined_by_nvlink(own, handle)
        ),
        pcie_switch=min(uuid, *beside) if beside else "",
        numa_node=_numa_node(own),
        nvlink_ends=_nvlink_ends(own, others),
    )


def _nvlink_ends(handle: object, others: Mapping[str, object]) -> tuple[str, ...]:
    try:
        states = nvlink_states(handle)
    except DeviceLost:
        return ()
    cards = {_address(_ask("nvmlDeviceGetPciInfo", one)): uuid for uuid, one in others.items()}
    cards.pop(None, None)

    def end_of(link: int) -> str:
        kind = _ask("nvmlDeviceGetNvLinkRemoteDeviceType", handle, link)
        if kind == pynvml.NVML_NVLINK_DEVICE_TYPE_SWITCH:
            return NVSWITCH
        return cards.get(_address(_ask("nvmlDeviceGetNvLinkRemotePciInfo", handle, link)), "")

    links = range(max(states, default=-1) + 1)
    return tuple(end_of(link) if states.get(link) else "" for link in links)


def _address(pci: object) -> tuple[int, int, int] | None:
    return (pci.domain, pci.bus, pci.device) if isinstance(pci, pynvml.nvmlPciInfo_t) else None


def _joined_by_nvlink(one: object, other: object) -> bool:
    """This is what `nvidia-smi topo -p2p n` prints."""
    status = _ask("nvmlDeviceGetP2PStatus", one, other, pynvml.NVML_P2P_CAPS_INDEX_NVLINK)
    return bool(status == pynvml.NVML_P2P_STATUS_OK)


def _share_a_switch(one: object, other: object) -> bool:
    """Whether their traffic stays below the CPU's host bridge."""
    level = _ask("nvmlDeviceGetTopologyCommonAncestor", one, other)
    return isinstance(level, int) and level <= pynvml.NVML_TOPOLOGY_MULTIPLE


def _numa_node(handle: object) -> int | None:
    """None too for a card that is equally near to several, as in many virtual machines."""
    try:
        words = optional(
            "nvmlDeviceGetMemoryAffinity", handle, _NODE_WORDS, pynvml.NVML_AFFINITY_SCOPE_NODE
        )
    except DeviceLost:
        return None
    mask: int = sum(word << (_WORD_BITS * at) for at, word in enumerate(words or ()))
    return mask.bit_length() - 1 if mask.bit_count() == 1 else None


def _ask(query: str, *arguments: object) -> object:
    """A broken card has no links, and must not cost its neighbours theirs."""
    try:
        return optional(query, *arguments)
    except DeviceLost:
        return None
