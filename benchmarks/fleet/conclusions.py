"""What happens once a run has its result. Call all of it under the scheduling lock."""

from typing import Any

from benchmarks.analysis import regressions, results
from benchmarks.fleet.tallies import has_enough, partners
from benchmarks.models import Request, Run, clock
from benchmarks.models.baselines import baseline_for


def succeed(run: Run, why: str = "", **changes: Any) -> None:
    """`why` is what kept it from any trials that it still wanted."""
    for name, value in changes.items():
        setattr(run, name, value)
    if run.trials_left and not has_enough(run):
        changes["verdict"] = "suspect"
        if run.trials_left > run.replacing:  # a disturbed trial has its own doubt
            short = results.cut_short(run.trials_counted, run.trials_left, why)
            changes["doubts"] = [*run.doubts, short]
    # A later trial, which gave nothing, may have been on another card.
    card = {"device_id": run.fingerprint["device_id"]} if "device_id" in run.fingerprint else {}
    ending = {"finished_at": clock.now(), "waiting_for": "", **changes, **card}
    run.move("succeeded", **{**ending, "trials_left": 0, "replacing": False})


def settle(request: Request) -> None:
    """Holds its new results against their baselines, and ends it if its last run has ended."""
    for run in Run.objects.filter(request=request, state="succeeded", judged_at=None):
        if not partners(run).exists():  # so that the first stack of a sweep becomes the baseline
            run.request = request
            Run.objects.filter(pk=run.pk).update(judged_at=clock.now(), **_judgement(run))
    request.settle()


def _judgement(run: Run) -> dict[str, Any]:
    baseline = baseline_for(run)
    if baseline in (None, run):
        if baseline or (run.verdict == "clean" and not run.excluded):
            return {"standing": "baseline"}
        return {"standing": "unclear", "against": {"why": "There is no baseline yet."}}
    assert baseline is not None
    interleaved = run.interleaved_with(baseline)
    found = regressions.standing(baseline.estimates, run.estimates, interleaved=interleaved)
    if found is None or baseline.summary["method"] != run.summary["method"]:
        why = "The baseline was timed in another way."
        return {"standing": "unclear", "against": {"baseline": baseline.pk, "why": why}}
    suspect = run.verdict != "clean"
    return {
        "standing": "unclear" if suspect else found.name,
        "against": {
            "baseline": baseline.pk,
            "phase": found.phase,
            **{"change": found.change.share, "low": found.change.low, "high": found.change.high},
            "why": "The result is suspect." if suspect else found.why,
        },
    }
