"""A request's serving results: latency against throughput, and the best set-up in each metric."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

from benchmarks.analysis.changes import Change, Conclusion, change_in
from benchmarks.analysis.intervals import MetricResult
from benchmarks.metrics import Metric
from benchmarks.models import Run
from benchmarks.spec import configuration, titles
from benchmarks.workloads.frameworks import NAMED_FRAMEWORKS
from benchmarks.workloads.serving.declaration import LOAD_LEVEL, SERVER_SETTINGS

_FIELDS = configuration.without(
    configuration.CONFIGURATION, "args", "framework", "gpu_model", *configuration.CARD_SETTING
)
_PLACEMENT = ("stack", "host", "engine")  # named only where nothing else tells two runs apart


@dataclass(frozen=True)
class Named:
    """Runs of one set-up, named by what tells it from the others."""

    name: str
    runs: list[Run]


@dataclass(frozen=True)
class Contest:
    """One metric of the set-ups that served the same traffic."""

    metric: Metric
    results: list[MetricResult | None]  # of each set-up
    leaders: list[int]  # the best, then those that cannot be told from it
    lead: Change  # of the best over the next

    @property
    def winner(self) -> int | None:
        return None if self.leaders[1:] else self.leaders[0]

    @property
    def lacks_repeats(self) -> bool:
        return self.lead.conclusion == Conclusion.UNKNOWN


def curves(runs: Sequence[Run]) -> list[Named]:
    """The runs that differ only in how heavy their load is, from the lightest up."""
    lines: dict[Hashable, list[Run]] = defaultdict(list)
    for run in runs:
        level = dict(run.spec.args).keys() & {"concurrency", "rate"}
        lines[*_set_up(run, LOAD_LEVEL).items(), *level].append(run)
    firsts = [line[0] for line in lines.values()]
    return [
        Named(name, sorted(line, key=_weight))
        for name, line in zip(names_of(firsts, LOAD_LEVEL), lines.values(), strict=True)
    ]


def same_traffic(runs: Sequence[Run]) -> list[Named]:
    """The sets of two or more runs that were given the same model and load."""
    groups: dict[tuple[str, ...], list[Run]] = defaultdict(list)
    for run in runs:
        traffic = {name: value for name, value in run.spec.args if name not in SERVER_SETTINGS}
        model, *load = run.workload.argument_phrases(traffic)
        groups[*load, model, str(traffic["model"])].append(run)  # the last has its revision
    return [Named(titles.joined(*key[:-1]), group) for key, group in groups.items() if group[1:]]


def contests(runs: Sequence[Run]) -> list[Contest]:
    found = []
    for metric in runs[0].workload.metrics:
        results = [run.metrics.get(metric.name) for run in runs]
        measured = {place: result for place, result in enumerate(results) if result}
        if len(measured) < 2:
            continue
        best, *others = sorted(measured, key=lambda at: -metric.better.sign * measured[at].value)
        leads = {
            other: change_in(
                metric,
                measured[other].estimate,
                measured[best].estimate,
                interleaved=runs[best].interleaved_with(runs[other]),
            )
            for other in others
        }
        level = [other for other, lead in leads.items() if not lead.conclusion.is_gain]
        found.append(Contest(metric, results, [best, *level], leads[others[0]]))
    return found


def names_of(runs: Sequence[Run], ignored: Sequence[str] = ()) -> list[str]:
    """Each run's server, with whatever else it takes to tell it from the others."""
    set_ups = [_set_up(run, ignored) for run in runs]
    aspects = dict.fromkeys(aspect for set_up in set_ups for aspect in set_up)
    chosen = configuration.without(aspects, "server", *_PLACEMENT)
    said = ["server", *(aspect for aspect in chosen if _count(set_ups, [aspect]) > 1)]
    for aspect in _PLACEMENT:
        if _count(set_ups, [*said, aspect]) > _count(set_ups, said):
            said.append(aspect)
    return [titles.joined(*(set_up.get(aspect, "") for aspect in said)) for set_up in set_ups]


def _set_up(run: Run, ignored: Sequence[str]) -> dict[str, str]:
    """A phrase for each thing that can set one run apart from another."""
    spec = run.measured_spec
    arguments = {name: f"{name} {value}" for name, value in spec.args if name not in ignored}
    return {
        "server": NAMED_FRAMEWORKS.get(run.framework, run.framework),
        "device": str(run.device) if run.spec.gpu_model == run.device_id else run.device_model,
        **{name: titles.joined(*titles.phrases(spec, [name])) for name in _FIELDS},
        "setting": titles.setting_name(spec),
        **arguments,
        "model": run.workload.argument_phrases({"model": dict(spec.args)["model"]})[0],
        **{name: str(run.fingerprint.get(name, "")) for name in _PLACEMENT},
    }


def _count(set_ups: Sequence[Mapping[str, str]], aspects: Sequence[str]) -> int:
    return len({tuple(set_up.get(aspect) for aspect in aspects) for set_up in set_ups})


def _weight(run: Run) -> float:
    args = dict(run.spec.args)
    level = args.get("concurrency", args.get("rate", 0))
    return run.metrics["request_throughput"].value if isinstance(level, str) else level
