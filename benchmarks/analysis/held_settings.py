"""Whether a card ran as it was set. A driver may accept a setting, and then not apply it."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.analysis.fingerprints import Fingerprint
from benchmarks.analysis.measurements import Measurement

_CORE_WITHIN = 0.03
_MEMORY_WITHIN = 0.01
_POWER_WITHIN = 0.05  # what NVIDIA states for the reading


@dataclass(frozen=True)
class Departure:
    text: str
    explained: bool = False  # by a power limit or by heat, which may pull any card below its clock


def departures(measured: Measurement, environment: Fingerprint) -> Iterator[Departure]:
    seen = measured.conditions
    for name, key, within in (
        ("clock", "clock_mhz", _CORE_WITHIN),
        ("memory clock", "memory_clock_mhz", _MEMORY_WITHIN),
    ):
        held, mean = environment.get(f"held_{key}"), getattr(seen, key)
        if (
            not isinstance(held, int | float)
            or not held
            or (mean and abs(mean / held - 1) <= within)
        ):
            continue
        ran = f"it ran at {mean:,.0f} MHz on average" if mean else "no sample shows that it held"
        pulled_down = bool(seen.capped_share or seen.slowdowns)
        yield Departure(
            f"Its {name} was set to {held:,} MHz, and {ran}.",
            explained=key == "clock_mhz" and bool(mean) and mean < held and pulled_down,
        )
    limit_w, mean_w = environment.get("held_power_limit_w"), _highest_mean_power_w(measured)
    if isinstance(limit_w, int | float) and not (
        mean_w and mean_w <= limit_w * (1 + _POWER_WITHIN)
    ):
        drew = f"it drew {mean_w:,.0f} W on average" if mean_w else "no sample shows that it held"
        yield Departure(f"Its power limit was set to {limit_w:,} W, and {drew}.")


def _highest_mean_power_w(measured: Measurement) -> float | None:
    """A light forward phase must not hide a training phase that was over the limit."""
    means = [measured.mean_power_w, *(phase.mean_power_w for phase in measured.phases.values())]
    return max(filter(None, means), default=None)
