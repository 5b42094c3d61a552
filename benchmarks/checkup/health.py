"""What a card's identity and error counters say of it."""

from collections.abc import Iterator

from benchmarks.checkup.findings import FAULT, NOTE, OK, Finding
from benchmarks.hardware.health import Counter, Health, TrialHealth

_SUBJECT = "Health"
_REMEDY = "Reset the card, or reboot. If that does not mend it, take it to its vendor."


def at_rest(health: Health, card: str) -> Finding:
    """`card` is its label."""
    if faults := health.faults:
        text = f"{_told(health)} At fault: {'; '.join(faults)}. {_REMEDY}"
        return Finding(FAULT, _SUBJECT, text, card)
    return Finding(OK, _SUBJECT, _told(health), card)


def under_load(seen: TrialHealth) -> Iterator[Finding]:
    if incidents := seen.incidents:
        yield Finding(NOTE, _SUBJECT, f"Under load it reported {', '.join(incidents)}.")
    if seen.pcie_shortfall:
        advice = "Unless its slot is wired so, reseat the card or its riser."
        yield Finding(NOTE, _SUBJECT, f"Under load it ran at {seen.pcie_shortfall}. {advice}")


def _told(health: Health) -> str:
    parts = [f"Serial number {health.serial}" if health.serial else "No serial number"]
    if health.pcie_most:
        parts.append(f"PCIe up to {health.pcie_most}")
    if health.nvlinks_up is not None:
        parts.append(f"{health.nvlinks_up} NVLinks up")
    counts = {counter: health.count(counter) for counter in Counter}
    parts += [counter.counted(count) for counter, count in counts.items() if count]
    if set(counts.values()) - {None} == {0}:
        parts.append("no errors counted")
    return f"{', '.join(parts)}."
