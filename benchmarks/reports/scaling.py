"""A sweep of `gpus`: each result against the one with the fewest."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from benchmarks.analysis.scaling import efficiency
from benchmarks.analysis.verdicts import Verdict
from benchmarks.answers.scaling import Scaling, ScalingPoint
from benchmarks.models import Run
from benchmarks.spec.configuration import CONFIGURATION, values_of, without
from benchmarks.spec.titles import joined, network_title
from benchmarks.workloads.probes.all_reduce import ALL_REDUCE
from benchmarks.workloads.probes.memory_bandwidth import MEMORY_BANDWIDTH

_ALIKE_IN = without(CONFIGURATION, "gpus")
# Their rates are of one card or one link, so more cards are not meant to raise them.
_NOT_SUMS = (ALL_REDUCE.name, MEMORY_BANDWIDTH.name)


def scalings(runs: Iterable[Run], name: str) -> list[Scaling]:
    """One for each set of results with this rate that differ only in `gpus`."""
    groups: dict[Hashable, list[Run]] = defaultdict(list)
    for run in runs:
        result = run.metrics.get(name)
        if result and result.metric.is_speed and result.value > 0 and run.topology not in _NOT_SUMS:
            work = (run.workload.digest, run.workload.script_digest, result.metric.unit)
            how = (run.stack_id, run.engine, run.summary.method)
            groups[values_of(run.measured_spec, _ALIKE_IN), work, how].append(run)
    swept = [group for group in groups.values() if len({run.spec.gpus for run in group}) > 1]
    return [_scaling(group, name) for group in swept]


def _scaling(runs: list[Run], name: str) -> Scaling:
    ordered = sorted(runs, key=lambda run: (run.spec.gpus, run.verdict == Verdict.SUSPECT, run.pk))
    reference = ordered[0]
    points = [_point(reference, run, name) for run in ordered]
    spec = reference.measured_spec.but(gpus=1)
    network = network_title(reference.topology_title, spec, reference.workload)
    setting = str(reference.card_setting) if reference.card_setting else ""
    place = [reference.stack.name if reference.stack else "", reference.engine]
    return Scaling(
        title=joined(network, setting, *place, reference.device_model),
        metric=name,
        unit=reference.metrics[name].metric.unit,
        counted="ranks" if reference.device_kind == "cpu" else "GPUs",
        reference=reference.pk,
        points=points,
        cautions=list(_cautions(ordered, points)),
    )


def _point(reference: Run, run: Run, name: str) -> ScalingPoint:
    first, result = reference.metrics[name], run.metrics[name]
    found = efficiency(first, reference.spec.gpus, result, run.spec.gpus)
    return ScalingPoint.read(
        result,
        run=run.pk,
        gpus=run.spec.gpus,
        global_batch_size=run.global_batch_size,
        ideal=found.ideal,
        speedup=result.value / first.value,
        efficiency=found.share,
        efficiency_interval=None if run is reference else found.interval,
        verdict=run.verdict,
    )


def _cautions(runs: list[Run], points: list[ScalingPoint]) -> Iterator[str]:
    if any(point.efficiency_interval is None for point in points[1:]):
        yield (
            "An efficiency between two single trials has no interval, so a few percent may be "
            'chance. Use "repeats".'
        )
    if suspect := [str(run.pk) for run in runs if run.verdict == Verdict.SUSPECT]:
        which = "Run {} is" if len(suspect) == 1 else "Runs {} are"
        yield f"{which.format(', '.join(suspect))} suspect, and the efficiency rests on that."
    if any((point.efficiency_interval or (0, 0))[0] > 1 for point in points):
        yield (
            f"An efficiency is clearly above 100%. The card of run {runs[0].pk}, the reference, "
            "may be slower than the others."
        )
    for fact, plural in (("host", "hosts"), ("driver", "drivers"), ("stack_digest", "builds")):
        if len({run.fingerprint.get(fact) for run in runs}) > 1:
            yield f"The runs had different {plural}, which may explain some of the difference."
    if runs[0].device_kind == "cpu":
        yield "The ranks share one host's CPU, so more of them bring no more hardware."
