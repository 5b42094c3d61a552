"""What a figure counts. The dashboard adds these rows up, and History lists their runs."""

from dataclasses import dataclass, replace
from enum import StrEnum

from django.db.models import Exists, OuterRef, Q, QuerySet

from benchmarks.models import Device, Lease, Request, Run, RunQuerySet, State, Usage, UsageSum
from benchmarks.models.run_indexes import Mostly
from benchmarks.models.usage import TRIAL_FAILED
from benchmarks.reports.usage.coverage import Coverage
from benchmarks.reports.usage.periods import Period

NOBODY = 0  # in place of an id: work that no team paid for, or whose user has been deleted
_OWN_GPU = Q(kind="gpu", host__pool=None)


class Counted(StrEnum):
    # Trials, by the ledger.
    USE = "use"  # those that ended in the period
    ENERGY = "energy"  # of those, the ones with a reading of energy
    FAILED_TRIALS = "failed-trials"
    HELD = "held"  # those that held one of the portal's own GPUs at any time in the period
    # Runs.
    STARTED = "started"
    FAILED = "failed"
    WAITING = "waiting"  # now, whatever the period
    RUNNING = "running"

    @property
    def is_of_trials(self) -> bool:
        return self in (Counted.USE, Counted.ENERGY, Counted.FAILED_TRIALS, Counted.HELD)


def own_gpus() -> QuerySet[Device]:
    """A pool's cards also do work that Benchyard never sees, so they have no utilisation."""
    return Device.objects.filter(_OWN_GPU)


@dataclass(frozen=True)
class Scope:
    """Each part that is None narrows nothing."""

    counted: Counted
    period: Period
    paid_by: int | None = None  # a team
    user: int | None = None
    card: str | None = None
    kind: str | None = None  # "gpu" or "cpu"
    queue: str | None = None
    cause: str | None = None  # a `Reason`

    def ledger(self) -> QuerySet[Usage]:
        """For a scope of trials: a row for each device of each trial that has ended."""
        rows = Usage.objects.filter(self._narrowed())
        if self.counted is Counted.HELD:
            overlapping = Q(finished_at__gte=self.period.since, started_at__lt=self.period.until)
            return rows.filter(overlapping, _on_a_device(_OWN_GPU))
        only = {Counted.ENERGY: Q(energy_j__isnull=False), Counted.FAILED_TRIALS: TRIAL_FAILED}
        ended = self.period.holds("finished_at")
        return rows.filter(ended, only.get(self.counted, Q()), ran_here=True)

    def coverage(self) -> Coverage:
        """For a scope of trials that ended. The sums know no reasons, and failed trials are few."""
        if self.cause or self.counted is Counted.FAILED_TRIALS:
            return Coverage(self.period, {}, [self.period])
        return Coverage.of(self.period)

    def sums(self, coverage: Coverage) -> QuerySet[UsageSum]:
        """What stands for the rows of `ledger` that ended in the coverage's spans."""
        if not coverage.spans:
            return UsageSum.objects.none()
        sums = UsageSum.objects.filter(self._narrowed(), span__in=coverage.spans)
        if self.counted is Counted.HELD:
            return sums.filter(_on_a_device(_OWN_GPU))
        only = Q(has_energy=True) if self.counted is Counted.ENERGY else Q()
        return sums.filter(only, ran_here=True)

    def _narrowed(self) -> Q:
        where = _given(device=self.card, reason=self.cause)
        if self.kind:
            where &= _on_a_device(Q(kind=self.kind))
        return where & _given(team=self.paid_by, user=self.user)

    def open_leases(self) -> QuerySet[Lease]:
        """A trial that still runs holds its cards, and is not in the ledger yet."""
        running = Q(trial__state=State.RUNNING, trial__started_at__lt=self.period.until)
        leases = Lease.objects.filter(running, released_at=None, device__in=own_gpus())
        return leases.filter(_given(device=self.card))

    def during(self, period: Period) -> "Scope":
        return replace(self, period=period)

    def runs(self) -> RunQuerySet:
        runs = Run.objects.exclude(request__in=Request.objects.filter(deleted=True)).order_by()
        return runs.filter(self.of_runs())

    def of_runs(self) -> Q:
        """As a condition on runs, which leaves it to the caller to hide deleted requests."""
        if self.counted.is_of_trials:
            leases = self.open_leases() if self.counted is Counted.HELD else Lease.objects.none()
            if running := list(leases.values_list("trial__run", flat=True)):
                return Q(pk__in=running) | Q(Exists(self.ledger().filter(run=OuterRef("pk"))))
            return Q(pk__in=self.ledger().values("run"))
        # `Mostly` keeps SQLite from reading the failed runs of all years by its index of states.
        ran_here, failed = Q(imported=False), Q(Mostly(Q(state=State.FAILED)))
        conditions = {
            Counted.STARTED: self.period.holds("started_at") & ran_here,
            Counted.FAILED: self.period.holds("finished_at") & ran_here & failed,
            Counted.WAITING: Q(state__in=Run.WAITING),
            Counted.RUNNING: Q(state=State.RUNNING),
        }
        return conditions[self.counted] & _given(request__queue__name=self.queue, reason=self.cause)


def _on_a_device(which: Q) -> Q:
    """With a plain `device__in`, SQLite would read all years through its index of devices."""
    return ~Q(device__in=Device.objects.exclude(which))


def _given(**wanted: int | str | None) -> Q:
    given = {column: value for column, value in wanted.items() if value is not None}
    return Q(**{column: None if value == NOBODY else value for column, value in given.items()})
