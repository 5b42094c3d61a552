"""What the driver's Xid events mean. NVIDIA lists them at https://docs.nvidia.com/deploy/xid-errors."""

# A workload can cause these on a sound card, by a bad address or by being killed.
_OF_WORKLOADS = {
    13: "graphics engine exception",
    31: "memory page fault",
    43: "a program's fault stopped its work",
    45: "work was cleared away after a program ended",
    68: "video decoder exception",
    109: "context switch timeout",
}
_OF_CARDS = {
    32: "corrupted command stream",
    48: "double-bit ECC error",
    61: "internal microcontroller warning",
    62: "internal microcontroller halt",
    63: "a row or page of memory is to be replaced",
    64: "a row or page of memory could not be replaced",
    74: "NVLink error",
    79: "the card fell off the bus",
    92: "high rate of single-bit ECC errors",
    94: "contained memory error",
    95: "uncontained memory error",
    119: "GSP timeout",
    120: "GSP error",
    140: "unrecovered ECC error",
}


def blames_the_card(code: int) -> bool:
    """An event that is not known here counts against the card."""
    return code not in _OF_WORKLOADS


def describe(code: int) -> str:
    meaning = _OF_CARDS.get(code) or _OF_WORKLOADS.get(code)
    return f"Xid {code} ({meaning})" if meaning else f"Xid {code}"
