"""Stand-in cards with the figures and the refusals of real ones.

The first five are from `nvidia-smi -q -x` captures of idle cards in NVIDIA/k8s-test-infra.
The GeForce's limits, top clocks and idle readings are from a public `nvidia-smi -q`. Invented are
each card's power and heat under load, and the GeForce's memory sizes and its tables of clocks.
The captures list neither NVLinks nor the memory's bus, so those are the data sheets'.
"""

from dataclasses import replace

from tests.standin.boards import NVSWITCH, Board, Faults
from tests.standin.lab import Card, Model, Other
from tests.standin.work import Work


def _card(number, name, capability, idle, loaded, top_mhz, model, board, desktop=()):
    """`idle` and `loaded` are watts and degrees."""
    uuid = f"GPU-5555555{number}-eeee-4eee-8eee-00000000000{number}"
    heat = (idle[0], loaded[0], idle[1], loaded[1])
    gib = model.mib // 1024
    return Card(uuid, name, *capability, gib, *heat, top_mhz, "", model, desktop, board)


# fmt: off
H100 = _card(
    1, "NVIDIA H100 80GB HBM3", (9, 0), (69, 29), (620, 62), 1980,
    Model(
        driver="580.105.08", mib=81559, reserved_mib=480, least_w=200, default_w=700, most_w=700,
        lowest_mhz=345, idle_mhz=345, application_mhz=1980,
        memory_mhz=2619, slow_memory_mhz=1593, slow_top_mhz=1980,
    ),
    Board(
        vbios="96.00.99.00.01", pcie_generation=5, pcie_replays=150, nvlinks=18, nvlink_to=NVSWITCH,
        memory_bus_bits=5120,
    ),
)
B200 = _card(
    2, "NVIDIA B200", (10, 0), (196, 39), (900, 66), 1965,
    Model(
        driver="580.105.08", mib=183359, reserved_mib=728, least_w=200, default_w=1000, most_w=1000,
        lowest_mhz=120, step_mhz=7.5, idle_mhz=120, application_mhz=1965,
        memory_mhz=3996, slow_memory_mhz=3402, slow_top_mhz=1965,
    ),
    Board(pcie_generation=5, nvlinks=18, nvlink_to=NVSWITCH),
)
A100_40GB = _card(
    3, "NVIDIA A100-SXM4-40GB", (8, 0), (50, 33), (370, 64), 1410,
    Model(
        driver="570.148.08", mib=40960, reserved_mib=518, least_w=100, default_w=400, most_w=400,
        lowest_mhz=210, idle_mhz=210, application_mhz=1095, memory_mhz=1215,
    ),
    Board(nvlinks=12, nvlink_to=NVSWITCH, memory_bus_bits=5120),
)
# This and the T4 were captured at high clocks, although they were idle and not locked.
L40S = _card(
    4, "NVIDIA L40S", (8, 9), (66, 29), (330, 68), 2520,
    Model(
        driver="595.91.07", mib=46068, reserved_mib=609, least_w=100, default_w=350, most_w=350,
        lowest_mhz=210, idle_mhz=2040, memory_mhz=9001, slow_memory_mhz=405, slow_top_mhz=405,
    ),
    Board(vbios="95.02.66.00.15", memory_bus_bits=384),
)
T4 = _card(
    5, "Tesla T4", (7, 5), (34, 33), (68, 72), 1590,
    Model(
        driver="595.91.07", mib=15360, reserved_mib=448, least_w=60, default_w=70, most_w=70,
        lowest_mhz=300, idle_mhz=1590, memory_mhz=5001, slow_memory_mhz=405, slow_top_mhz=645,
    ),
    Board(vbios="90.04.96.00.02", pcie_generation=3, memory_bus_bits=256),
)
XORG, SHELL, REMOTE_DESKTOP = (
    Other(4190001, 597, kind="G"), Other(4190002, 98, kind="G"), Other(4190003, 258, kind="C+G"),
)
GEFORCE = _card(
    6, "NVIDIA GeForce RTX 4090", (8, 9), (28, 40), (420, 70), 3105,
    Model(
        mib=24564, reserved_mib=350, least_w=150, default_w=450, most_w=600,
        lowest_mhz=210, idle_mhz=210, memory_mhz=10501, slow_memory_mhz=405, slow_top_mhz=405,
    ),
    Board(serial="none", ecc=False),
    desktop=(XORG, SHELL, REMOTE_DESKTOP),
)
# fmt: on

PROFILES = {
    "H100": H100,
    "B200": B200,
    "A100": A100_40GB,
    "L40S": L40S,
    "T4": T4,
    "GeForce": GEFORCE,
}


def server(model=H100, cards=8, number=0):
    """The cards of one server: two under each PCIe switch, and four on each NUMA node.

    They share an NVSwitch if the model has one. Servers of other numbers have other UUIDs.
    """
    return [
        replace(
            model,
            uuid=f"GPU-6666{number:02}{at:02}-ffff-4fff-8fff-{100 * number + at:012}",
            board=replace(
                model.board, bus=0x53 + 0x11 * at, pcie_switch=1 + at // 2, numa_node=at // 4
            ),
        )
        for at in range(cards)
    ]


def faulty_server(number=0):
    """Eight H100s, of which the first and the last are sound. Each other has one fault."""
    planted = {
        1: {"work": Work(speed=0.88), "idle_c": 38, "load_c": 71},
        2: {"faults": Faults(pcie_width=8)},
        3: {"idle_c": 84, "load_c": 91},
        4: {"faults": Faults(dead_nvlinks=(7,))},
        5: {"faults": Faults(ecc_per_s=12)},
        6: {"work": Work(wrong_results=3)},
    }
    return [replace(card, **planted.get(at, {})) for at, card in enumerate(server(number=number))]
