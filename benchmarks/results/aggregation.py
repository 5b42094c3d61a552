"""Adding up a run's trials, each time that it has one more."""

from typing import TypedDict

from django.db.models import Q, QuerySet, Sum

from benchmarks.analysis import counted_trials, intervals, verdicts
from benchmarks.analysis.fingerprints import fingerprint
from benchmarks.analysis.summaries import Summary, summarise
from benchmarks.analysis.verdicts import Doubt, Verdict
from benchmarks.models import Run, RunMetric, Trial, TrialMetric
from benchmarks.models.prepared import Given, Prepared
from benchmarks.workloads.events import Fact


class Aggregated(TypedDict):
    """The columns of a run that follow from its trials."""

    trials_counted: int
    trials_left: int
    replacing: bool
    energy_j: float | None
    summary: Summary
    fingerprint: dict[str, Fact]
    verdict: Verdict
    doubts: list[Doubt]
    notes: list[str]
    parameters: Fact
    forward_flops: Fact
    training_flops: Fact


@Prepared
def _measured() -> QuerySet[Trial]:
    trials = Trial.objects.filter(run=Given("run"), measurement__isnull=False)
    return trials.defer("layers", "progress")


def aggregate(run: Run) -> Aggregated:
    """Stores its metrics, marks the trials that no longer count, and returns its other changes."""
    trials = {trial.number: trial for trial in _measured.instances(run=run.pk)}
    values = TrialMetric.read(trial.pk for trial in trials.values())
    chosen = counted_trials.select(
        counted_trials.MeasuredTrial(one.number, values[one.pk], seen, one.environment, one.doubts)
        for one in trials.values()
        if (seen := one.measurement)
    )
    for number, why in chosen.set_aside.items():
        if not trials[number].set_aside:
            run.trials.filter(number=number).update(set_aside=why)
    counted = chosen.counted
    run.metrics = counted_trials.results_of(counted, run.workload.metrics)
    RunMetric.replace(run.pk, run.metrics)
    summary = summarise(counted, run.metrics)
    doubts = counted_trials.doubts_of_run(counted, run.primary_metrics, run.repeats)
    undoubted = Verdict.UNCHECKED if run.imported else Verdict.CLEAN
    notes = _notes([trials[one.number] for one in counted])
    environment = counted[0].environment
    flops = None if run.imported else run.workload.flops
    return {
        "trials_counted": len(counted),
        "trials_left": counted_trials.trials_wanted(chosen, run.primary_metrics, run.repeats),
        "replacing": chosen.replacement_owed,
        "energy_j": summary.energy_j,
        "summary": summary,
        "fingerprint": fingerprint(environment),
        "verdict": Verdict.SUSPECT if doubts else undoubted,
        "doubts": doubts,
        "notes": [run.eco_note, *notes] if run.eco else notes,
        "parameters": environment.get("parameters"),
        "forward_flops": flops.forward if flops else environment.get("forward_flops"),
        "training_flops": flops.training if flops else environment.get("training_flops"),
    }


def partners(run: Run) -> QuerySet[Run]:
    """The other runs with which it takes turns, while they are open."""
    if run.interleave_group is None:
        return Run.objects.none()
    same = Run.objects.filter(
        request=run.request_id, interleave_group=run.interleave_group, state__in=Run.OPEN
    )
    return same.exclude(pk=run.pk)


def keep_in_step(run: Run, aggregated: Aggregated) -> Aggregated:
    """With automatic repeats, runs that take turns all go on for as long as one of them must, and
    all stop when one has used up the default's time."""
    count = aggregated["trials_counted"]
    if run.repeats or aggregated["replacing"] or count >= intervals.AUTO_MOST:
        return aggregated
    others = list(partners(run).filter(trials_left__gt=0))
    if run.repeats == intervals.DEFAULT_REPEATS and _is_out_of_time(run, count):
        level = [one for one in others if one.trials_counted >= count and not one.replacing]
        Run.objects.filter(pk__in=[one.pk for one in level]).update(trials_left=0)
        return {**aggregated, "trials_left": 0}
    if aggregated["trials_left"]:
        return aggregated
    if any(one.trials_counted != count or not has_enough(one) for one in others):
        return {**aggregated, "trials_left": 1}
    Run.objects.filter(pk__in=[one.pk for one in others]).update(trials_left=0)
    return aggregated


def _is_out_of_time(run: Run, count: int) -> bool:
    if count < intervals.FEWEST_FOR_AN_INTERVAL:
        return False
    group = Q(run=run)
    if run.interleave_group is not None:
        group |= Q(run__request=run.request_id, run__interleave_group=run.interleave_group)
    measured = Trial.objects.filter(group, measurement__isnull=False).order_by()
    taken = measured.values("run").annotate(seconds=Sum("used_s"))
    return taken.filter(seconds__gte=intervals.DEFAULT_SECONDS).exists()


def has_enough(run: Run) -> bool:
    """Whether the run would have stopped, had it no partners to take turns with."""
    return (
        not (run.repeats or run.replacing)
        and run.measured
        and intervals.are_precise(run.primary_metrics)
    )


def _notes(trials: list[Trial]) -> list[str]:
    notes = list(dict.fromkeys(note for trial in trials for note in trial.notes))
    beside = [one.name for trial in trials for one in trial.neighbours if one.kind == "trial"]
    return [*notes, f"It shared the host with {verdicts.named(beside)}."] if beside else notes
