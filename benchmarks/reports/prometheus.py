"""The lab as Prometheus reads it. All is from the database, so any web process can answer."""

from collections.abc import Iterable, Iterator

from django.conf import settings
from django.db.models import Count
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from accounts.models import User
from benchmarks.models import State, Usage, clock
from benchmarks.models.fleet_status import device_statuses
from benchmarks.models.transitions import one_moment
from benchmarks.models.usage import TRIAL_DID_NOT_SUCCEED
from benchmarks.reports.dashboard import queue_depths, unsent_mail
from benchmarks.reports.usage.ledger import Ledger
from benchmarks.reports.usage.periods import ALL_TIME
from benchmarks.reports.usage.scopes import Counted, Scope

Samples = Iterable[tuple[Iterable[object], float | None]]

_DEVICE = ("host", "device", "model")
# Each reading's metric, and its value in that metric's unit.
_READINGS = {
    "temperature_c": ("temperature_celsius", 1),
    "power_w": ("power_watts", 1),
    "clock_mhz": ("clock_hertz", 1e6),
    "utilization_pct": ("utilization_ratio", 0.01),
    "memory_bytes": ("memory_used_bytes", 1),
}


def exposition(*, broker_up: bool) -> bytes:
    return generate_latest(_Lab(broker_up))


class _Lab(Collector):
    def __init__(self, broker_up: bool) -> None:
        self._broker_up = broker_up

    def collect(self) -> Iterator[Metric]:
        yield _metric(
            "broker_up", "Without it no trial starts on a worker.", (), [((), self._broker_up)]
        )
        yield from _fleet()
        yield from _work()
        awaiting = User.objects.filter(awaiting_approval=True).count()
        yield _metric("accounts_awaiting_approval", "Accounts.", (), [((), awaiting)])
        yield _metric(
            "mail_unsent", "Messages that the mail server has not taken.", (), [((), unsent_mail())]
        )


def _fleet() -> Iterator[Metric]:
    statuses = [((s.device.host.name, s.device.pk, s.device.model), s) for s in device_statuses()]
    hosts = {status.device.host.name: status.device.host.online for _, status in statuses}
    yield _metric(
        "host_online", "1 unless it is silent.", ["host"], (([n], up) for n, up in hosts.items())
    )
    states = (((*labels, status.state), 1) for labels, status in statuses)
    yield _metric("device_state", "1 for its present state.", [*_DEVICE, "state"], states)
    used = ((labels, status.device.used_s) for labels, status in statuses)
    yield _metric("device_busy_seconds_total", "Of the trials that have ended.", _DEVICE, used)
    for field, (name, scale) in _READINGS.items():
        values = ((labels, status.reading.get(field)) for labels, status in statuses)
        scaled = ((labels, value and value * scale) for labels, value in values)
        yield _metric(f"device_{name}", "Absent where the device lacks it.", _DEVICE, scaled)


def _work() -> Iterator[Metric]:
    queues = queue_depths(clock.now()).values()
    depths = (
        ((q.queue, state), getattr(q, state)) for q in queues for state in ("waiting", "running")
    )
    yield _metric("runs", "Runs that have not ended.", ["queue", "state"], depths)
    oldest = (([q.queue], q.oldest_s or 0) for q in queues)
    yield _metric("oldest_wait_seconds", "Since its request was submitted.", ["queue"], oldest)
    with one_moment():
        total = Ledger(Scope(Counted.USE, ALL_TIME)).total()
        counts = _trials_by_ending(total.trials)
    yield _metric("trials_total", "Trials that have ended.", ["state", "reason"], counts.items())
    yield _metric("cost_total", f"In {settings.BENCHYARD_CURRENCY}.", (), [((), total.cost)])


def _trials_by_ending(all_trials: int) -> dict[tuple[str, str], int]:
    """By state and reason. Most trials succeed, so only the others are counted one by one."""
    others = Usage.objects.filter(TRIAL_DID_NOT_SUCCEED)
    rows = others.values_list("state", "reason").annotate(Count("pk"))
    counts = {(state, reason): count for state, reason, count in rows}
    if succeeded := all_trials - sum(counts.values()):
        counts[State.SUCCEEDED, ""] = succeeded
    return counts


def _metric(name: str, about: str, labels: Iterable[str], samples: Samples) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"benchyard_{name}", about, labels=list(labels))
    for values, value in samples:
        if value is not None:
            family.add_metric([str(one) for one in values], value)
    return family
