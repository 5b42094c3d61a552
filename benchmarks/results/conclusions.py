"""What happens once a run has its result. Call all of it under the scheduling lock."""

from dataclasses import replace
from functools import cache

from benchmarks.analysis import counted_trials, regressions
from benchmarks.analysis.intervals import AUTO_MOST, DEFAULT_REPEATS, FEWEST_FOR_AN_INTERVAL
from benchmarks.analysis.regressions import SUSPECT, Against, Standing
from benchmarks.analysis.verdicts import DoubtReason, Verdict
from benchmarks.metrics import COST
from benchmarks.models import Request, Run, State, clock
from benchmarks.models.baselines import baseline_for
from benchmarks.models.prepared import Given, Prepared
from benchmarks.results import peers
from benchmarks.results.aggregation import has_enough, partners

# It is so every time, as it is for most networks at a batch of 1, so such results still compare.
_USUAL_FOR_THE_WORK = {DoubtReason.HOST_BOUND}
_OLDEST_COMMIT_FIRST = ("definition__commit__position", "-definition__commit__on_main_line", "pk")
_NOT_FROM_A_BRANCH = "The main line has no baseline yet, and a branch's result never becomes it."
_UNLIKE = "The baseline was timed in another way, or has other metrics or units. Pin a newer run."


def succeed(run: Run, why: str = "", **changes: object) -> None:
    """`why` is what kept it from any trials that it still wanted."""
    for name, value in changes.items():
        setattr(run, name, value)
    if run.trials_left and not has_enough(run):
        changes["verdict"] = Verdict.SUSPECT
        if run.trials_left > run.replacing:  # a disturbed trial has its own doubt
            short = counted_trials.cut_short(run.trials_counted, run.trials_left, why)
            changes["doubts"] = [*run.doubts, short]
    elif run.repeats == DEFAULT_REPEATS and run.trials_counted < AUTO_MOST and not has_enough(run):
        changes["notes"] = [
            *run.notes,
            counted_trials.stopped_early(run.trials_counted, run.primary_metrics),
        ]
    # A later trial, which gave nothing, may have been on another card.
    card = {"device_id": run.fingerprint["device_id"]} if "device_id" in run.fingerprint else {}
    ending = {"finished_at": clock.now(), "waiting_for": "", **changes, **card}
    run.move(State.SUCCEEDED, **{**ending, "trials_left": 0, "replacing": False})


def settle(request: Request) -> None:
    """Holds its new results against their baselines and their peers, and ends it if its last run
    has ended."""
    new = _unjudged(bool(request.project_id)).instances(request=request.pk)
    for run in new:
        # It waits for its partners, so that the first stack of a sweep becomes the baseline.
        if run.interleave_group is None or not partners(run).exists():
            if run is not new[0]:  # the review of another may have set them
                run.refresh_from_db(fields=["verdict", "doubts"])
            run.request = request
            hold_against_baseline(run)
            review_peers(run)
    request.settle()


@cache
def _unjudged(of_a_project: bool) -> Prepared[Run]:
    new = Run.objects.filter(request=Given("request"), state=State.SUCCEEDED, judged_at=None)
    return Prepared(lambda: new.order_by(*_OLDEST_COMMIT_FIRST) if of_a_project else new)


def review_peers(run: Run) -> None:
    """Gives or takes away the doubt `unlike_its_peers` wherever this result bears on it."""
    if not (changes := peers.review(run)):
        return
    for other in Run.objects.select_related("request").in_bulk(changes).values():
        doubt = changes[other.pk]
        other.doubts = [one for one in other.doubts if one.reason != DoubtReason.UNLIKE_ITS_PEERS]
        other.doubts += [doubt] if doubt else []
        other.verdict = Verdict.SUSPECT if other.doubts else Verdict.CLEAN
        row = Run.objects.filter(pk=other.pk)
        row.update(doubts=other.doubts, verdict=other.verdict)
        if doubt and other.standing in (Standing.BASELINE, Standing.STEADY):
            row.update(standing=Standing.UNCLEAR, against=replace(other.against, why=SUSPECT))
        elif not doubt and other.standing == Standing.UNCLEAR:
            hold_against_baseline(other)


def hold_against_baseline(run: Run) -> None:
    """Judges the run against its present baseline. A run that is judged again keeps its
    `judged_at`, and so its place among the baselines."""
    standing, against = _judge(run)
    judged_at = run.judged_at or clock.now()
    Run.objects.filter(pk=run.pk).update(standing=standing, against=against, judged_at=judged_at)


def _judge(run: Run) -> tuple[Standing, Against]:
    baseline = baseline_for(run)
    noisy = {name for doubt in run.doubts for name in doubt.metrics}
    doubts = {doubt.reason for doubt in run.doubts if not doubt.metrics} - _USUAL_FOR_THE_WORK
    if baseline == run:
        return Standing.BASELINE, Against()
    if baseline is None and run.commit and not run.commit.on_main_line:
        return Standing.UNCLEAR, Against(why=_NOT_FROM_A_BRANCH)
    if baseline is None:
        why = "There is no baseline yet."
        if run.trials_counted < FEWEST_FOR_AN_INTERVAL:
            why += " A result of one trial becomes the baseline only if it is pinned."
        elif not (doubts or run.excluded) and run.primary_metrics.keys() - noisy:
            return Standing.BASELINE, Against()
        return Standing.UNCLEAR, Against(why=why)
    found = regressions.judge(
        baseline.metrics,
        {name: one for name, one in run.metrics.items() if name != COST},  # a price may change
        runs_in_request=run.request.runs.count(),
        interleaved=run.interleaved_with(baseline),
        noisy=noisy,
        secondary=run.metrics.keys() - run.primary_metrics.keys(),
    )
    if found is None or baseline.summary.method != run.summary.method:
        return Standing.UNCLEAR, Against(baseline.pk, _UNLIKE)
    standing, against = found
    if standing == Standing.REGRESSION:
        doubts -= {DoubtReason.UNLIKE_ITS_PEERS}  # such a card has really fallen behind
    if doubts:
        return Standing.UNCLEAR, replace(against, baseline=baseline.pk, why=SUSPECT)
    return standing, replace(against, baseline=baseline.pk)
