"""One configuration's results over time, with what changed between them."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Prefetch, prefetch_related_objects

from benchmarks.analysis.regressions import Standing
from benchmarks.answers.projects import Commit
from benchmarks.answers.results import Series, Step, Trend, TrendPoint
from benchmarks.answers.runs import Result
from benchmarks.metrics import Metric, full_name
from benchmarks.models import Device, ProjectCommit, Run, RunQuerySet
from benchmarks.models.baselines import baseline_ids
from benchmarks.models.run_queries import with_metrics
from benchmarks.reports.commit_trends import along_branch_of, commit_answer, steps_in
from benchmarks.reports.runs import OF_A_RESULT, result_answer

MOST_POINTS = 500

_OF_A_POINT = (
    *("device", "definition", "fingerprint", "finished_at"),
    *("state", "verdict", "standing", "against"),
)
_FOR_STEPS = (*OF_A_RESULT, "doubts", "interleave_group")


@dataclass(frozen=True)
class Point:
    run: Run
    changed: list[str]
    regressed: list[str]
    commit: Commit | None
    steps: list[Step]


@dataclass(frozen=True)
class CardResults:
    card: str | None
    name: str
    baseline: Run | None
    points: list[Point]


@dataclass(frozen=True)
class ResultsOverTime:
    metrics: list[Metric]
    older: int  # how many results are left off
    series: list[CardResults]


def trend(run: Run, visible: RunQuerySet) -> Trend:
    """The API's answer, in which each point is a whole result."""
    found = results_over_time(run, visible.select_related("request"), *OF_A_RESULT, "request__name")
    return Trend.read(
        found,
        title=run.configuration_title,
        device_model=run.device_model,
        unit=run.unit,
        series=list(map(_series_answer, found.series)),
    )


def _series_answer(series: CardResults) -> Series:
    return Series.read(
        series,
        baseline=result_answer(series.baseline, Result) if series.baseline else None,
        runs=[
            result_answer(
                point.run,
                TrendPoint,
                changed=point.changed,
                regressed=point.regressed,
                commit=point.commit,
                steps=point.steps,
            )
            for point in series.points
        ],
    )


def results_over_time(run: Run, visible: RunQuerySet, *columns: str) -> ResultsOverTime:
    """A series for each card or set of cards, oldest first. The newest results are kept.

    A project's results are in the order of their commits. The runs are read with only the columns
    that a chart needs, and the further `columns`.
    """
    like = visible.comparable().filter(configuration_key=run.configuration_key)
    like = like.exclude(configuration_key="").order_by("-finished_at", "-pk")
    if run.commit:
        like = along_branch_of(run.commit, like)
    shown = like.only(*_OF_A_POINT, *columns, *(_FOR_STEPS if run.commit else ()))
    if run.definition_id:
        commits = Prefetch("definition__commit", ProjectCommit.objects.defer("listing"))
        shown = shown.prefetch_related(commits)
    by_card: dict[tuple[str, ...], list[Run]] = {run.cards: []}
    for one in reversed(newest := with_metrics(shown[:MOST_POINTS])):
        by_card.setdefault(one.cards, []).append(one)
    # On each card, the baseline that this very request would get: a private one has its audience's.
    alike = (Run(request=run.request, device_id=cards[0]) for cards in by_card if cards)
    ids = baseline_ids(run.configuration_key, alike)
    baselines = {one.cards: one for one in with_metrics(shown.filter(pk__in=ids))}
    prefetch_related_objects([runs[-1] for runs in by_card.values() if runs], "device__host")
    metrics: dict[str, Metric] = {}
    for result in (result for one in newest for result in one.metrics.values()):
        metrics.setdefault(result.metric.heading, result.metric)
    return ResultsOverTime(
        metrics=list(metrics.values()),
        older=like.count() - MOST_POINTS if len(newest) == MOST_POINTS else 0,
        series=[_series(runs, baselines.get(card)) for card, runs in by_card.items() if runs],
    )


def _series(runs: list[Run], baseline: Run | None) -> CardResults:
    latest = runs[-1]
    name = latest.device.place if latest.device else "Imported"
    if further := latest.cards[1:]:
        indexes = dict(Device.objects.filter(pk__in=further).values_list("pk", "index"))
        name += "".join(f" + {indexes[card]}" for card in further)
    steps = steps_in(runs)
    points = [
        Point(
            run,
            changed=list(_changes(before, run)),
            regressed=_regressed(run),
            commit=commit_answer(run),
            steps=steps.get(run.pk, []),
        )
        for before, run in zip([runs[0], *runs], runs, strict=False)
    ]
    return CardResults(latest.device_id, name, baseline, points)


def _regressed(run: Run) -> list[str]:
    if run.standing != Standing.REGRESSION:
        return []
    return run.against.regressed or [full_name(run.against.phase or "")]


def _changes(before: Run, run: Run) -> Iterator[str]:
    old, new = before.fingerprint, run.fingerprint
    if new.get("driver") not in (None, old.get("driver")):
        yield f"driver {new['driver']}"
    if new.get("stack") != old.get("stack"):
        yield f"stack {new.get('stack')}"
    elif new.get("stack_digest") != old.get("stack_digest"):
        yield f"stack {new.get('stack')} rebuilt"
    if new.get("script_digest") != old.get("script_digest"):
        yield "script edited"
