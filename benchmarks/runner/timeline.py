"""A trial's phases, and how far along it is."""

from dataclasses import dataclass

from benchmarks.metrics import TIMED_PHASES
from benchmarks.workloads.events import PlannedPhase

MEASURE = "measure"  # the phase that a workload which times no steps may mark as its measurement
SEARCH = "rate search"  # a measurement that goes back to this phase was a part of it
_TIMED = (*TIMED_PHASES, MEASURE)
_MAX_PHASES = 100


@dataclass
class Phase:
    name: str
    start_s: float
    end_s: float | None = None
    steps: int = 0
    step_total_s: float = 0.0


class Timeline:
    def __init__(self) -> None:
        self.phases = [Phase("starting", 0.0)]
        self.plan: dict[str, PlannedPhase] = {}
        self.trying_batch: int | None = None

    @property
    def timed(self) -> list[Phase]:
        return [phase for phase in self.phases if phase.name in _TIMED]

    @property
    def is_timing(self) -> bool:
        return self.phases[-1].name in _TIMED

    def begin(self, name: str, now_s: float) -> None:
        if name != self.phases[-1].name and len(self.phases) < _MAX_PHASES:
            now_s = max(now_s, self.phases[-1].start_s)
            self.end(now_s)
            if (self.phases[-1].name, name) == (MEASURE, SEARCH):
                self.phases[-1].name = SEARCH
            self.phases.append(Phase(name[:40], round(now_s, 3)))

    def end(self, now_s: float) -> None:
        self.phases[-1].end_s = round(now_s, 3)

    def add_steps(self, count: int, total_s: float) -> None:
        self.phases[-1].steps += count
        self.phases[-1].step_total_s += total_s

    def progress(self, now_s: float) -> dict[str, object]:
        """`fraction` and `left_s` are estimates, and None until the steps' length is known."""
        current = self.phases[-1]
        spent_s = sum((phase.end_s or now_s) - phase.start_s for phase in self.timed)
        left_s = self._left_s(now_s) if self.plan else None
        known = left_s is not None and spent_s + left_s > 0
        return {
            "phases": [
                {"name": phase.name, "start_s": phase.start_s, "end_s": phase.end_s}
                for phase in self.phases
            ],
            "elapsed_s": round(now_s, 3),
            "trying_batch": self.trying_batch,
            "step": current.steps,
            "steps": self.plan[current.name]["steps"] if current.name in self.plan else None,
            "fraction": spent_s / (spent_s + (left_s or 0)) if known else None,
            "left_s": left_s if known else None,
        }

    def _left_s(self, now_s: float) -> float | None:
        begun = {phase.name: phase for phase in self.timed}
        total_s = 0.0
        for name, planned in self.plan.items():
            phase = begun.get(name)
            if phase and phase.end_s is not None:
                continue
            if phase and phase.steps and planned["steps"]:
                length_s = planned["steps"] * phase.step_total_s / phase.steps
                # Time between steps counts too, but never more than one step's worth is assumed.
                done_s = min(now_s - phase.start_s, phase.step_total_s * (1 + 1 / phase.steps))
                total_s += max(length_s - done_s, 0)
            elif planned["seconds"]:
                total_s += max(planned["seconds"] - (now_s - phase.start_s if phase else 0), 0)
            else:
                return None
        return total_s
