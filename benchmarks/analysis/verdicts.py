"""Why a trial's figures may not be trusted, and what a reader should know even if they can."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from benchmarks.analysis.conditions import Window
from benchmarks.analysis.held_settings import departures
from benchmarks.wording import first_few

Measured = Mapping[str, Any]  # a trial's measurement

TITLES = {
    "thermal": "Thermal slowdown",
    "hardware": "Hardware slowdown",
    "foreign_process": "Foreign process",
    "busy_host": "Busy host",
    "drift": "Step times drifting",
    "short_window": "Too short a window",
    "variation": "Too much variation",
    "not_finite": "Loss not finite",
    "clock_not_held": "Setting not held",
    "host_bound": "Limited by the host",
    "cut_short": "Fewer trials than asked",
    "unlike_its_peers": "Unlike its peers",
}
FROM_OUTSIDE = ("foreign_process", "busy_host")  # such a trial is replaced
OF_STEPS = ("drift", "variation")  # chance gives these to one trial of many
MOST_VARIATION = 0.05
_MOST_DRIFT = 0.03
_LEAST_BUSY_PCT = 50
_MOST_BATCH_FACTOR = 16
_SHORTEST_SECONDS = 2.0
ENERGY_AGREES_WITHIN = 0.1
_NEIGHBOURS_NAMED = 8


@dataclass(frozen=True)
class Doubt:
    reason: str  # a key of TITLES
    text: str
    spans: list[Any] = field(default_factory=list)  # the evidence, as windows of its trial


@dataclass(frozen=True)
class Neighbour:
    """Benchyard's own work on the same host, while a trial was being timed."""

    kind: str  # "trial" or "install"
    name: str
    span: Window


def doubts(
    measured: Measured,
    environment: Mapping[str, Any],
    neighbours: Sequence[Neighbour] = (),
    busy_above: float = 1.0,
) -> list[Doubt]:
    found = [
        *_slowdowns(measured),
        *_foreign(measured),
        *_busy(measured, neighbours, busy_above),
        *_of_steps(measured),
        *_not_held(measured, environment),
        *_host_bound(measured, environment),
    ]
    if environment.get("finite") is False:
        text = "The loss was not finite. A device computes faster on NaNs than on real data."
        found.append(Doubt("not_finite", text))
    return found


def remarks(measured: Measured, environment: Mapping[str, Any]) -> Iterator[str]:
    yield from (one.text for one in departures(measured, environment) if one.explained)
    if residents := measured.get("residents"):
        yield f"A desktop's processes were on the card ({_processes(residents)}). " + (
            "They were idle while it was timed."
            if all(one["watched"] for one in residents)
            else "This driver does not tell whether they worked while it was timed."
        )
    if measured["conditions"].get("capped_share"):
        yield "The card ran at its power limit, which is normal under load."
    if measured["unsettled"]:
        yield "The step time had not settled when the warm-up reached its limit."
    if 0 in measured["warmup_steps"].values():
        yield "There was no warm-up, so the first timed step includes one-off set-up work."
    joules, integrated_j = measured["energy_j"], measured["integrated_energy_j"]
    if integrated_j and abs(integrated_j / joules - 1) > ENERGY_AGREES_WITHIN:
        yield (
            f"The energy counter and the integrated power differ by over "
            f"{ENERGY_AGREES_WITHIN:.0%}. The counter's figure is given."
        )


def timed_windows(measured: Measured) -> list[Window]:
    return [window for phase in measured["phases"].values() for window in phase["windows"]]


def _not_held(measured: Measured, environment: Mapping[str, Any]) -> Iterator[Doubt]:
    """A window that is too short has its own doubt, and too few samples for this one."""
    texts = [one.text for one in departures(measured, environment) if not one.explained]
    if texts and (measured["timed_s"] or 0) >= _SHORTEST_SECONDS:
        yield Doubt("clock_not_held", " ".join(texts), timed_windows(measured))


def _host_bound(measured: Measured, environment: Mapping[str, Any]) -> Iterator[Doubt]:
    """A card that mostly waits for its next kernel gives the speed of the host's CPU."""
    busy = {name: phase.get("utilization_pct", 100) for name, phase in measured["phases"].items()}
    if environment.get("device") != "gpu" or min(busy.values(), default=100) >= _LEAST_BUSY_PCT:
        return
    name = min(busy, key=busy.__getitem__)
    factor = min(2 ** math.ceil(math.log2(100 / max(busy[name], 1))), _MOST_BATCH_FACTOR)
    text = (
        f"The card was only {busy[name]:.0f}% busy in the {name} steps, so the host limited them "
        f"and the figure says little about the card. Try a batch of "
        f"{factor * measured['batch_size']:,}."
    )
    yield Doubt("host_bound", text, measured["phases"][name]["windows"])


def _slowdowns(measured: Measured) -> Iterator[Doubt]:
    seen = measured["conditions"]
    for name, slowdown in seen.get("slowdowns", {}).items():
        text = f"The card reported a {name} slowdown for {slowdown['share']:.1%} of the timing."
        if seen["lowest_clock_mhz"] and seen["highest_temperature_c"]:
            text += (
                f" Its clock fell to {seen['lowest_clock_mhz']:,.0f} MHz, and it reached "
                f"{seen['highest_temperature_c']:.0f} °C."
            )
        yield Doubt(name, text, slowdown["spans"])


def _foreign(measured: Measured) -> Iterator[Doubt]:
    if strangers := measured["foreign"]:
        spans = [span for one in strangers for span in one["spans"]]
        text = f"Another process ({_processes(strangers)}) was on the card while it was timed."
        yield Doubt("foreign_process", text, spans)


def _processes(found: Iterable[Mapping[str, Any]]) -> str:
    return named(f"PID {one['pid']} {one.get('name', '')}".strip() for one in found)


def _busy(measured: Measured, neighbours: Sequence[Neighbour], above: float) -> Iterator[Doubt]:
    """Trials on a host's other cards are usual, and count only if they leave too little CPU."""
    remedy = '"exclusive" keeps the host to one run.'
    if (share := measured["others_cpu_share"] or 0) > above:
        text = f"Other work took {share:.0%} of the host's CPU while it was timed"
        ours = f", beside {named(one.name for one in neighbours)}. {remedy}"
        text += ours if neighbours else ". No other trial or install was running."
        yield Doubt("busy_host", text, timed_windows(measured))
    elif installs := [one for one in neighbours if one.kind == "install"]:
        text = f"It was timed during {named(one.name for one in installs)}. {remedy}"
        yield Doubt("busy_host", text, [one.span for one in installs])


def _of_steps(measured: Measured) -> Iterator[Doubt]:
    """A window that is too short says nothing of drift or variation."""
    if (timed_s := measured["timed_s"]) is not None and timed_s < _SHORTEST_SECONDS:
        text = f'Under {_SHORTEST_SECONDS:g} s was timed. Use more iterations, or "auto".'
        yield Doubt("short_window", text, timed_windows(measured))
        return
    for name, phase in measured["phases"].items():
        if abs(drift := phase.get("drift") or 0) > _MOST_DRIFT:
            way = "longer" if drift > 0 else "shorter"
            text = f"The {name} steps grew {abs(drift):.0%} {way} while they were timed."
            yield Doubt(
                "drift", f'{text} More "warmup" or "soak" may settle them.', phase["windows"]
            )
        elif (variation := phase.get("variation") or 0) > MOST_VARIATION:
            text = f"The {name} step time varied by {variation:.0%} between parts of the trial."
            yield Doubt("variation", text, phase["windows"])


def named(neighbours: Iterable[str]) -> str:
    return first_few(list(dict.fromkeys(neighbours)), _NEIGHBOURS_NAMED)


def titled(stored: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{**doubt, "title": TITLES[doubt["reason"]]} for doubt in stored]
