"""Running and expected work as bars, one row for each device."""

from collections import defaultdict
from dataclasses import dataclass, replace

from benchmarks.dispatch.queue_forecast import QueueForecast
from benchmarks.wording import duration

# Each divides into four round parts.
_SPANS_S = (120, 240, 480, 1200, 3600, 7200, 14_400, 28_800, 86_400, 345_600, 1_382_400)
_BARS_A_ROW = 60
_TICKS = 4


@dataclass(frozen=True)
class Bar:
    request_id: int
    start_s: float
    end_s: float
    kind: str  # "running", "expected", or "unknown" where it rests on a run without history
    runs: int = 1


@dataclass(frozen=True)
class Timeline:
    rows: dict[str, list[Bar]]
    span_s: float

    @property
    def ticks(self) -> list[tuple[int, str]]:
        labels = [f"+{duration(self.span_s * part / _TICKS)}" for part in range(1, _TICKS + 1)]
        return list(zip(range(0, 101, 100 // _TICKS), ["now", *labels], strict=True))

    def placed(self, device_id: str) -> list[tuple[Bar, str, str]]:
        """Each bar with its left edge and its width, in percent."""
        scale = 100 / self.span_s
        return [
            (
                bar,
                f"{bar.start_s * scale:.2f}",
                f"{max((min(bar.end_s, self.span_s) - bar.start_s) * scale, 0.4):.2f}",
            )
            for bar in self.rows.get(device_id, [])[:_BARS_A_ROW]
            if bar.start_s < self.span_s
        ]


def timeline_of(view: QueueForecast) -> Timeline:
    """The span covers what history can tell; wall times of hours would squeeze that to nothing."""
    rows: dict[str, list[Bar]] = defaultdict(list)
    now, known_s = view.snapshot.now, 0.0
    for trial in view.snapshot.running:
        known_s = max(known_s, trial.left_s if trial.expected_s else 0)
        for device in trial.lease:
            rows[device].append(Bar(trial.request.id, 0, trial.left_s, "running"))
    requests = {run.id: run.request.id for run in view.snapshot.waiting}
    for run_id, slot in view.ahead.slots.items():
        kind = "unknown" if slot.end.latest else "expected"
        known_s = max(
            known_s, *(one.at - now for one in (slot.start, slot.end) if not one.latest), 0
        )
        for device in slot.lease:
            _extend(
                rows[device], Bar(requests[run_id], slot.start.at - now, slot.end.at - now, kind)
            )
    return Timeline(rows, next((span for span in _SPANS_S if span > known_s), _SPANS_S[-1]))


def _extend(row: list[Bar], bar: Bar) -> None:
    """A request's runs that follow each other make one bar."""
    last = row[-1] if row else None
    if last and (last.request_id, last.kind, last.end_s) == (bar.request_id, bar.kind, bar.start_s):
        row[-1] = replace(last, end_s=bar.end_s, runs=last.runs + 1)
    else:
        row.append(bar)
