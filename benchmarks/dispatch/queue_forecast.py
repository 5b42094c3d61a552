"""The present queue, and when each run in it is expected to start."""

import math
import time
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

from benchmarks.dispatch.snapshots import take_snapshot
from benchmarks.models import Run
from benchmarks.scheduling.forecast import Forecast, Slot, forecast
from benchmarks.scheduling.snapshot import Snapshot

_SHARED_FOR_SECONDS = 3
_LONG_QUEUE = 200  # waiting runs; a forecast takes about 0.1 ms for each


@dataclass(frozen=True)
class Expectation:
    place: int  # in its queue, from 1
    slot: Slot | None
    late: bool


@dataclass(frozen=True)
class QueueForecast:
    snapshot: Snapshot
    ahead: Forecast
    expectations: dict[int, Expectation]  # by run, in the order of their turns


def queue_forecast(snapshot: Snapshot | None = None, first: float = math.inf) -> QueueForecast:
    """A page of the queue needs only the `first` so many runs."""
    snapshot = snapshot or take_snapshot()
    ahead = forecast(snapshot, first)
    queues = {run.id: run.request.queue for run in snapshot.waiting}
    places: Counter[str] = Counter()
    expectations = {}
    for run_id in ahead.order:
        places[queues[run_id]] += 1
        slot, late = ahead.slots.get(run_id), run_id in ahead.late
        expectations[run_id] = Expectation(places[queues[run_id]], slot, late)
    return QueueForecast(snapshot, ahead, expectations)


def queue_is_long() -> bool:
    """Whether a page should leave the forecast to a second request."""
    return Run.objects.filter(state__in=Run.WAITING).order_by()[_LONG_QUEUE:].exists()


def expectation_of(run: Run) -> Expectation | None:
    """Every open run page asks more than once a second, so they share a recent forecast."""
    if run.state not in Run.WAITING:
        return None
    recent = _forecast_in(int(time.monotonic() / _SHARED_FOR_SECONDS))
    return recent.expectations.get(run.pk) or queue_forecast().expectations.get(run.pk)


@lru_cache(maxsize=1)
def _forecast_in(period: int) -> QueueForecast:
    return queue_forecast()
