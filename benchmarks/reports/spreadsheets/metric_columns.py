"""Which metrics an export has columns for. A column never holds two units."""

from collections.abc import Iterable, Sequence
from itertools import chain

from benchmarks.analysis.intervals import MetricResult
from benchmarks.metrics import TIMED_PHASES, Metric, step_throughputs
from benchmarks.models import Run, RunMetric
from benchmarks.models.bulk import in_parts
from benchmarks.workloads.job import IMAGES


class MetricColumns:
    def __init__(self, measured: Sequence[Metric], units: Iterable[str]) -> None:
        """`units` are those of the runs. A step's throughputs have columns even while blank."""
        self.has_phases = not measured or any(metric.phase for metric in measured)
        pairs = [step_throughputs(unit) for unit in list(units) or [IMAGES] if self.has_phases]
        columns = {one.heading: one for one in chain(*pairs, measured)}
        self.others = [metric for metric in columns.values() if not metric.phase]
        self.of_phase = {
            phase: [metric for metric in columns.values() if metric.phase == phase]
            for phase in TIMED_PHASES
            if self.has_phases
        }
        self.headlines_first = list(chain(*reversed(self.of_phase.values()), self.others))

    @classmethod
    def of(cls, run_ids: Iterable[int]) -> "MetricColumns":
        measured, units = list[Metric](), set[str]()
        for part in in_parts(sorted(run_ids)):
            runs = Run.objects.filter(pk__in=part).order_by()
            measured += RunMetric.declared_among(runs)
            units.update(runs.values_list("unit", flat=True).distinct())
        return cls(measured, sorted(units))


def result_in(column: Metric, run: Run) -> MetricResult | None:
    found = run.metrics.get(column.name)
    return found if found and found.metric.unit == column.unit else None


def margin_header(metric: Metric) -> str:
    return f"{metric.phase.capitalize() if metric.phase else metric.heading} ±"
