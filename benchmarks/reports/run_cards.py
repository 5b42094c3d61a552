"""What a run shows of each of its cards: their names, their health, and their parts of a metric."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, replace

from benchmarks.analysis.measurements import Measurement, Part
from benchmarks.answers import cards as answers
from benchmarks.models import Device, Run, Trial
from benchmarks.reports.card_history import record_answer


@dataclass(frozen=True)
class TrialCard:
    rank: int
    device: Device
    health: answers.HealthRecord | None  # once the trial has ended
    seen: Measurement | None  # while it was timed

    @property
    def name(self) -> str:
        """By the number that it had then."""
        if self.device.kind == "cpu":
            return "CPU"
        return f"GPU {self.health.index if self.health else self.device.index}"

    @property
    def host(self) -> str:
        return self.health.host if self.health else self.device.host.name


def cards_of(trial: Trial) -> list[TrialCard]:
    """None for an imported trial, or for one in a pool that has not been given its cards yet."""
    ids = [card for card in trial.cards_read if card] if trial.device_id else []
    devices = Device.objects.select_related("host").defer("ranges").in_bulk(ids)
    records = {} if trial.is_open else {one.device: one for one in health_in(trial)}
    measured = trial.measurement
    return [
        TrialCard(
            rank,
            devices[card],
            records.get(card),
            measured and measured.by_device.get(card, measured),
        )
        for rank, card in enumerate(ids)
        if card in devices and not devices[card].is_slot
    ]


def health_in(trial: Trial) -> list[answers.HealthRecord]:
    return [record_answer(one, trial) for one in trial.health_records.order_by("position")]


def parts_of(run: Run) -> list[Part]:
    """Each is the mean over the trials that count. Within a trial, the last value counts."""
    values: dict[Part, list[float]] = defaultdict(list)
    for trial in run.all_trials:
        if trial.measurement and trial.counts:
            own = {replace(part, value=0): part.value for part in trial.measurement.parts}
            for place, value in own.items():
                values[place].append(value)
    return [replace(place, value=statistics.fmean(each)) for place, each in values.items()]


def slowest_rank_of(run: Run, parts: list[Part]) -> answers.SlowestRank | None:
    """`parts` are the run's."""
    counted = next((trial for trial in run.all_trials if trial.counts), None) if parts else None
    if not (counted and counted.measurement):
        return None
    if not (slowest := replace(counted.measurement, parts=parts).slowest_rank):
        return None
    cards = counted.cards_read if run.device_kind == "gpu" else []
    return answers.SlowestRank.read(slowest, device=dict(enumerate(cards)).get(slowest.rank))
