"""What happens once a run has its result. Call all of it under the scheduling lock."""

from typing import Any

from benchmarks.analysis import regressions, results
from benchmarks.analysis.intervals import AUTO_MOST, DEFAULT_REPEATS, FEWEST_FOR_AN_INTERVAL
from benchmarks.models import Request, Run, clock
from benchmarks.models.baselines import baseline_for
from benchmarks.results import peers
from benchmarks.results.aggregation import has_enough, partners

_SUSPECT = "The result is suspect."
# It is so every time, as it is for most networks at a batch of 1, so such results still compare.
_USUAL_FOR_THE_WORK = {"host_bound"}


def succeed(run: Run, why: str = "", **changes: Any) -> None:
    """`why` is what kept it from any trials that it still wanted."""
    for name, value in changes.items():
        setattr(run, name, value)
    if run.trials_left and not has_enough(run):
        changes["verdict"] = "suspect"
        if run.trials_left > run.replacing:  # a disturbed trial has its own doubt
            short = results.cut_short(run.trials_counted, run.trials_left, why)
            changes["doubts"] = [*run.doubts, short]
    elif run.repeats == DEFAULT_REPEATS and run.trials_counted < AUTO_MOST and not has_enough(run):
        changes["notes"] = [*run.notes, results.stopped_early(run.trials_counted, run.estimates)]
    # A later trial, which gave nothing, may have been on another card.
    card = {"device_id": run.fingerprint["device_id"]} if "device_id" in run.fingerprint else {}
    ending = {"finished_at": clock.now(), "waiting_for": "", **changes, **card}
    run.move("succeeded", **{**ending, "trials_left": 0, "replacing": False})


def settle(request: Request) -> None:
    """Holds its new results against their baselines and their peers, and ends it if its last run
    has ended."""
    for run in Run.objects.filter(request=request, state="succeeded", judged_at=None):
        if not partners(run).exists():  # so that the first stack of a sweep becomes the baseline
            run.refresh_from_db(fields=["verdict", "doubts"])  # the review of another may set them
            run.request = request
            Run.objects.filter(pk=run.pk).update(judged_at=clock.now(), **_judgement(run))
            review_peers(run)
    request.settle()


def review_peers(run: Run) -> None:
    """Gives or takes away the doubt `unlike_its_peers` wherever this result bears on it."""
    changes = peers.review(run)
    for other in Run.objects.select_related("request").in_bulk(changes).values():
        doubt = changes[other.pk]
        other.doubts = [one for one in other.doubts if one["reason"] != peers.DOUBT]
        other.doubts += [doubt] if doubt else []
        other.verdict = "suspect" if other.doubts else "clean"
        row = Run.objects.filter(pk=other.pk)
        row.update(doubts=other.doubts, verdict=other.verdict)
        if doubt and other.standing in ("baseline", "steady"):
            row.update(standing="unclear", against={**other.against, "why": _SUSPECT})
        elif not doubt and other.standing == "unclear":
            row.update(**_judgement(other))


def judge_again(run: Run) -> None:
    """Against its present baseline, for a run that may no longer show the one that it had."""
    Run.objects.filter(pk=run.pk).update(**_judgement(run))


def _judgement(run: Run) -> dict[str, Any]:
    baseline = baseline_for(run)
    doubts = {doubt["reason"] for doubt in run.doubts} - _USUAL_FOR_THE_WORK
    if baseline == run:
        return {"standing": "baseline", "against": {}}
    if baseline is None:
        why = "There is no baseline yet."
        if run.trials_counted < FEWEST_FOR_AN_INTERVAL:
            why += " One trial has no interval, so this becomes it only if it is pinned."
        elif not doubts and not run.excluded:
            return {"standing": "baseline", "against": {}}
        return {"standing": "unclear", "against": {"why": why}}
    interleaved = run.interleaved_with(baseline)
    found = regressions.standing(baseline.estimates, run.estimates, interleaved=interleaved)
    if found is None or baseline.summary["method"] != run.summary["method"]:
        why = "The baseline was timed in another way."
        return {"standing": "unclear", "against": {"baseline": baseline.pk, "why": why}}
    # A card that has fallen behind its peers has really become slower, so that hides no regression.
    suspect = doubts - {peers.DOUBT} if found.name == "regression" else doubts
    return {
        "standing": "unclear" if suspect else found.name,
        "against": {
            "baseline": baseline.pk,
            "phase": found.phase,
            **{"change": found.change.share, "low": found.change.low, "high": found.change.high},
            "why": _SUSPECT if suspect else found.why,
        },
    }
