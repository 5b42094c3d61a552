"""Reading the results of the same work as a run's, as far as they bear on it or it on them.

A result's peer on another card is that card's nearest in time. So a run can be the peer only of
results between its own cards' previous and next ones, and the peers of those are either in that
period, or each card's last before it or first after it. The rest of the history is not read.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache, reduce
from operator import or_
from typing import Any, NamedTuple

from django.db.models import Case, Q, QuerySet, TextField, Value, When, Window
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce, Rank

from benchmarks.access_policy import Audience, audience_columns, audience_of
from benchmarks.analysis.fingerprints import cards_in
from benchmarks.analysis.intervals import Results
from benchmarks.analysis.verdicts import DoubtReason
from benchmarks.models import Run, RunMetric
from benchmarks.models.baselines import seen_by
from benchmarks.models.prepared import Given, Prepared
from benchmarks.workloads.events import Fact

# A result with one of these doubts may be too good, so it is nobody's peer.
_FLATTERING = (DoubtReason.NOT_FINITE, DoubtReason.CLOCK_NOT_HELD)
_IS_FLATTERED = reduce(or_, (Q(doubts__icontains=f'"{reason}"') for reason in _FLATTERING))
_ALIKE = ("driver", "stack_version", "framework_version", "script_digest", "joined_by")
_FURTHER_CARDS = Coalesce(KT("fingerprint__further_devices"), Value(""), output_field=TextField())
_COLUMNS = (
    *("pk", "device", "finished_at", *audience_columns("request"), "doubts"),
    "fingerprint__further_devices",
)
_FIRST_TIME, _LAST_TIME = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)


@dataclass(frozen=True)
class LikeResult:
    run_id: int
    cards: frozenset[str]
    finished_at: datetime
    private_to: Audience | None
    doubts: frozenset[str]
    metrics: Results  # the primary ones

    def may_be_held_against(self, other: "LikeResult") -> bool:
        """A doubt is shown with its run, so it may tell only of what that run's readers see."""
        return other.private_to in (None, self.private_to) and other.doubts.isdisjoint(_FLATTERING)


class _Work(NamedTuple):
    """What results of one configuration must have in common to be peers."""

    stack_id: int | None
    method: str
    software: tuple[tuple[str, Fact], ...]
    commit_id: int | None

    def results(self) -> QuerySet[Run]:
        like = Run.objects.comparable().filter(
            configuration_key=Given("key"),
            stack=self.stack_id,
            summary__method=self.method,
            device__isnull=False,
            request__deleted=False,
            **{f"fingerprint__{name}": fact for name, fact in self.software},
        )
        return like.filter(definition__commit=self.commit_id) if self.commit_id else like


def results_around(run: Run) -> tuple[list[LikeResult], list[LikeResult]]:
    """The results whose peer the run can be, among them its own, and their further peers."""
    software = tuple((name, run.fingerprint[name]) for name in _ALIKE if name in run.fingerprint)
    commit_id = run.commit.pk if run.commit else None
    work = _Work(run.stack_id, run.summary.method, software, commit_id)
    period = {"key": run.configuration_key, **_period_of(run, work)}
    within, before, after = (list(_read(query, run, period)) for query in _queries(work))
    return within, before + after


def _period_of(run: Run, work: _Work) -> dict[str, Any]:
    """From the previous result on its cards to the next, of those that can stand in its place."""
    given: dict[str, Any] = {"key": run.configuration_key, "at": run.finished_at}
    given |= {"device": run.device_id, "further": run.fingerprint.get("further_devices", "")}
    earlier, later = (
        [query.values(row)[0] for row in query.raw_rows(**given)]
        for query in _neighbours(work, run.request.private_to)
    )
    return {"since": max(earlier, default=_FIRST_TIME), "until": min(later, default=_LAST_TIME)}


@lru_cache(maxsize=32)
def _neighbours(work: _Work, audience: Audience | None) -> tuple[Prepared[Run], Prepared[Run]]:
    like = work.results().filter(seen_by(audience), ~_IS_FLATTERED).alias(further=_FURTHER_CARDS)
    times = like.filter(device=Given("device"), further=Given("further")).values_list("finished_at")
    return (
        Prepared(lambda: times.filter(finished_at__lt=Given("at")).order_by("-finished_at")[:1]),
        Prepared(lambda: times.filter(finished_at__gt=Given("at")).order_by("finished_at")[:1]),
    )


@lru_cache(maxsize=32)
def _queries(work: _Work) -> tuple[Prepared[Run], Prepared[Run], Prepared[Run]]:
    """For the results within a period, the nearest before it, and the nearest after it."""
    like, since, until = work.results(), Given("since"), Given("until")
    within = like.filter(finished_at__gte=since, finished_at__lte=until)
    return (
        Prepared(lambda: within.values_list(*_COLUMNS)),
        Prepared(lambda: _first_of_each(like.filter(finished_at__lt=since), "-finished_at")),
        Prepared(lambda: _first_of_each(like.filter(finished_at__gt=until), "finished_at")),
    )


def _first_of_each(results: QuerySet[Run], order: str) -> QuerySet[Run, tuple[Any, ...]]:
    """For each set of cards and each audience, the first result that can be a peer."""
    private, *whose = audience_columns("request")
    audience = (Case(When(Q((private, True)), then=column)) for column in whose)
    place = Window(Rank(), partition_by=("device", _FURTHER_CARDS, *audience), order_by=order)
    firsts = results.exclude(_IS_FLATTERED).annotate(place=place).filter(place=1)
    return Run.objects.filter(pk__in=firsts.values("pk")).values_list(*_COLUMNS)


def _read(query: Prepared[Run], run: Run, given: dict[str, Any]) -> Iterator[LikeResult]:
    rows = list(map(query.values, query.raw_rows(**given)))
    metrics = RunMetric.read(pk for pk, *_ in rows) if rows else {}
    for pk, card, finished_at, private, owner_id, team_id, doubts, further in rows:
        cards = frozenset(cards_in({"device_id": card, "further_devices": further}))
        reasons = frozenset(doubt.reason for doubt in doubts)
        primary = {name: one for name, one in metrics[pk].items() if run.workload.is_primary(name)}
        audience = audience_of(private, owner_id, team_id)
        yield LikeResult(pk, cards, finished_at, audience, reasons, primary)
