"""A sweep of power limits or clocks: its frontier, and the best setting for a given loss."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from benchmarks.analysis.sweet_spot import Operating, advise, frontier
from benchmarks.analysis.verdicts import Verdict
from benchmarks.answers.results import Advice, OperatingPoint, SweetSpot
from benchmarks.models import Run
from benchmarks.spec.configuration import CARD_SETTING, CONFIGURATION, values_of, without
from benchmarks.spec.titles import network_title

USUAL_SLOWDOWN_PCT = 10.0
_OF_A_CURVE = without(CONFIGURATION, *CARD_SETTING)


def curves_in(runs: Iterable[Run], name: str) -> list[list[Run]]:
    """The results with this metric that differ only in their card's setting, if several do."""
    groups: dict[Hashable, list[Run]] = defaultdict(list)
    for run in runs:
        if not run.eco and name in run.metrics and run.summary.joules_for(run.metrics[name]):
            work = (run.network_key, values_of(run.measured_spec, _OF_A_CURVE))
            groups[work, run.metrics[name].metric.unit, run.cards, run.stack_id].append(run)
    return [group for group in groups.values() if len({run.card_setting for run in group}) > 1]


def curve_title(runs: list[Run]) -> str:
    run = runs[0]
    network = network_title(run.topology_title, run.measured_spec, run.workload)
    return f"{network}, {run.stack}, on {run.device}"


def sweet_spot(runs: list[Run], name: str, slowdown: float) -> SweetSpot:
    """The reference is the card as it is, or without such a run the setting with the best value."""
    from benchmarks.reports.clock_fits import fit_answer, fit_of

    metric, points = runs[0].metrics[name].metric, [_point(run, name) for run in runs]
    own = {run.pk for run in runs if not run.card_setting}
    reference = max(
        points,
        key=lambda one: (
            one.run in own,
            one.verdict != Verdict.SUSPECT,
            metric.better.sign * one.value,
        ),
    )
    # A suspect result is advised only where there is no other beside the reference.
    trusted = [one for one in points if one is reference or one.verdict != Verdict.SUSPECT]
    candidates = trusted if len(trusted) > 1 else points
    figures = [Operating(one.value, one.joules) for one in candidates]
    for index in frontier(metric, figures):
        candidates[index].on_frontier = True
    advice = advise(metric, figures, Operating(reference.value, reference.joules), slowdown)
    assert advice is not None  # the reference itself is allowed
    fitted = fit_of(runs, name)
    return SweetSpot(
        title=curve_title(runs),
        unit=metric.unit,
        metric=metric,
        phase=metric.phase,
        points=points,
        reference=reference,
        reference_is_own=reference.run in own,
        advice=Advice.read(advice, best=candidates[advice.best]),
        fit=fit_answer(fitted, metric, reference.run, slowdown) if fitted else None,
    )


def _point(run: Run, name: str) -> OperatingPoint:
    result, summary = run.metrics[name], run.summary
    joules, is_rate = summary.joules_for(result), result.metric.is_speed
    return OperatingPoint.read(
        result,
        run=run.pk,
        setting=run.card_setting._asdict(),
        name=str(run.card_setting),
        margin=result.estimate.margin,
        joules=joules,
        throughput=result.value if is_rate else None,
        joules_per_item=joules if is_rate else None,
        mean_power_w=(summary.phase(result.metric.phase) or summary).mean_power_w,
        clock_mhz=summary.clock_mhz,
        verdict=run.verdict,
        on_frontier=False,
    )
