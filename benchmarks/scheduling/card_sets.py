"""Choosing the cards of a run on several: of one model, on one host, and well joined."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations

from benchmarks.scheduling.fleet import DeviceView

# Any NVLink outweighs all shared PCIe switches of a set, and any of those all shared NUMA nodes.
_NUMA_NODE, _PCIE_SWITCH, _NVLINK = 1, 10**6, 10**12


def twins(devices: Iterable[DeviceView], count: int) -> list[list[DeviceView]]:
    """The devices in groups of one model on one host, without the groups smaller than `count`."""
    groups = defaultdict(list)
    for device in devices:
        groups[device.host_id, device.model].append(device)
    return [group for group in groups.values() if len(group) >= count]


def most_in_one_run(devices: Iterable[DeviceView]) -> dict[tuple[str, str], int]:
    """By host and model, how many of these GPUs one run can have. In a pool, those of a node."""
    most: Counter[tuple[str, str]] = Counter()
    for device in devices:
        where = device.host, device.model
        most[where] = device.node_gpus if device.pool else most[where] + 1
    return most


def with_enough(devices: Sequence[DeviceView], count: int) -> list[DeviceView]:
    """The GPUs that are one of at least `count` of their model on their host."""
    most = most_in_one_run(devices)
    return [device for device in devices if most[device.host, device.model] >= count]


def closeness(cards: Sequence[DeviceView]) -> int:
    """How well the cards are joined. It compares only between sets of one size."""
    return sum(_closeness(first, second) for first, second in combinations(cards, 2))


def joined_by(cards: Sequence[DeviceView]) -> str:
    """In words, the best way that all of the cards have between them."""
    pairs = [_closeness(first, second) for first, second in combinations(cards, 2)]
    if max(pairs) >= _NVLINK:
        return "NVLink" if min(pairs) >= _NVLINK else "NVLink and PCIe"
    if min(pairs) >= _PCIE_SWITCH:
        return "one PCIe switch"
    return "PCIe, on one NUMA node" if min(pairs) >= _NUMA_NODE else "PCIe"


def best_joined(cards: Sequence[DeviceView], count: int) -> list[DeviceView]:
    """`count` of these twins, in the host's order: the best joined, and of those the least used.

    A set is grown from each pair, because 16 cards have too many sets to try them all.
    """
    if len(cards) > count:
        table = {one.id: {other.id: _closeness(one, other) for other in cards} for one in cards}
        grown = (_grown(pair, cards, count, table) for pair in combinations(cards, 2))
        _, cards = max(grown, key=lambda one: (one[0], -sum(card.used_s for card in one[1])))
    return sorted(cards, key=lambda card: card.index)


def _grown(
    pair: tuple[DeviceView, DeviceView],
    cards: Sequence[DeviceView],
    count: int,
    table: dict[str, dict[str, int]],
) -> tuple[int, list[DeviceView]]:
    """Adds the closest card to the pair until there are `count`. Also gives their closeness."""
    chosen, (first, second) = list(pair), (table[card.id] for card in pair)
    others = {card.id: card for card in cards if card.id not in (pair[0].id, pair[1].id)}
    to_chosen = {other: first[other] + second[other] for other in others}
    total = first[pair[1].id]
    while len(chosen) < count:
        nearest = max(to_chosen, key=lambda other: (to_chosen[other], -others[other].used_s))
        total += to_chosen.pop(nearest)
        chosen.append(others[nearest])
        for other in to_chosen:
            to_chosen[other] += table[nearest][other]
    return total, chosen


def _closeness(first: DeviceView, second: DeviceView) -> int:
    own, theirs = first.links, second.links
    shared = {
        _NVLINK: second.id in own.nvlink_peers and first.id in theirs.nvlink_peers,
        _PCIE_SWITCH: own.pcie_switch and own.pcie_switch == theirs.pcie_switch,
        _NUMA_NODE: own.numa_node is not None and own.numa_node == theirs.numa_node,
    }
    return sum(weight for weight, holds in shared.items() if holds)
