"""A trial's cards, and a run's parts, as rows."""

from collections.abc import Iterator

from benchmarks.analysis.measurements import RANK_STEP
from benchmarks.models import Run, Trial
from benchmarks.reports.run_cards import TrialCard, parts_of
from benchmarks.reports.spreadsheets.tables import Row


def card_row(trial: Trial, card: TrialCard) -> Row:
    seen, health = card.seen, card.health
    return {
        "Run": trial.run_id,
        "Trial": trial.number,
        "Rank": card.rank,
        "Card": card.name,
        "Host": card.host,
        "Device id": card.device.pk,
        "Serial number": health and health.before.serial,
        "Energy while timed (J)": seen and seen.energy_j,
        "Mean power (W)": seen and seen.mean_power_w,
        "Mean core clock (MHz)": seen and seen.conditions.clock_mhz,
        "Highest temperature (°C)": seen and seen.conditions.highest_temperature_c,
        "PCIe under load": str(health.pcie_under_load)
        if health and health.pcie_under_load
        else None,
        "Incidents": ", ".join(health.incidents if health else ()) or None,
        "Faults": "; ".join(health.faults if health else ()) or None,
    }


def part_rows(run: Run) -> Iterator[Row]:
    units = {RANK_STEP: "s"} | {name: one.metric.unit for name, one in run.metrics.items()}
    for part in parts_of(run):
        yield {
            "Run": run.pk,
            "Metric": part.metric,
            "Rank": part.gpu,
            "Peer's rank": part.peer,
            "Message (bytes)": part.size_bytes,
            "Mean over trials": part.value,
            "Unit": units.get(part.metric) or None,
        }
