"""Choosing among the settings at which a network has been measured."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.hardware.settings import Setting
from benchmarks.wording import duration

MARGIN = 1.1  # on a time that is worked out from other runs
NOTHING_MEASURED = (
    "Eco keeps the card's own settings where no other has a clean result, with its energy, for "
    'the same network and GPU model. Run it once with the power limit "all" or, if the card has '
    'none to set, the GPU clock "all".'
)


@dataclass(frozen=True)
class Point:
    """A network's latest sound result on one GPU model, at one setting."""

    setting: Setting
    stack_id: int
    joules_per_item: float
    power_w: float
    lead_s: float  # before the timing, less any soak
    step_s: float  # 0 for a workload that times no steps
    timed_s: float

    def trial_s(self, iterations: int | None, soak_s: float) -> float:
        return self.lead_s + soak_s + ((iterations or 0) * self.step_s or self.timed_s)

    @property
    def work_s(self) -> float:
        """What the same work takes at each setting."""
        return self.step_s or self.timed_s


@dataclass(frozen=True)
class Choice:
    setting: Setting
    why: str
    trial_s: float | None = None
    trial_j: float | None = None


def of_one_stack(points: Sequence[Point], preferred: int) -> list[Point]:
    """Keeps one stack's points, or another stack's speed would pass for a setting's."""
    stacks = [point.stack_id for point in points]
    best = max(
        stacks,
        key=lambda one: (one == preferred and stacks.count(one) > 1, stacks.count(one)),
        default=0,
    )
    return [point for point in points if point.stack_id == best]


def choose(points: Sequence[Point], iterations: int | None, soak_s: float, room_s: float) -> Choice:
    """`room_s` is the most that a trial may take."""
    if not any(point.setting for point in points):
        return Choice(Setting(), NOTHING_MEASURED)
    lengths = {point: point.trial_s(iterations, soak_s) for point in points}
    in_time = [point for point in points if MARGIN * lengths[point] <= room_s]
    least = min(points, key=lambda point: point.joules_per_item)
    if in_time:
        best = min(in_time, key=lambda point: point.joules_per_item)
        why = f"the least energy of {len(points)} measured settings"
        if best != least:
            why += f" that fits the {duration(room_s)} it has for a trial"
    elif all(point.setting for point in points):
        why = f"no measured setting fits the {duration(room_s)} it has for a trial"
        return Choice(Setting(), f"Eco chose {Setting()}: {why}.")
    else:
        best, why = min(points, key=lambda point: point.work_s), "the fastest, since time is short"
    said = f"Eco chose {best.setting}: {why}.{_saving(best, points)}"
    return Choice(best.setting, said, lengths[best], lengths[best] * best.power_w)


def _saving(best: Point, points: Sequence[Point]) -> str:
    own = next((point for point in points if not point.setting), best)
    if own is best:
        return ""
    energy, time = best.joules_per_item / own.joules_per_item - 1, best.work_s / own.work_s - 1
    return (
        f" Against the card's own settings it measured {energy:+.0%} energy and {time:+.0%} time."
    )
