"""A comparison of runs, as one document for the page, the API and the workbook."""

import json
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from benchmarks.analysis import intervals, matching
from benchmarks.analysis.fingerprints import differences
from benchmarks.models import Run, Trial
from benchmarks.models.bulk import in_parts
from benchmarks.reports.documents import Document, brief_document
from benchmarks.spec.schema import setting_name

_CONDITIONS = {
    "clock_mhz": "Mean core clock (MHz)",
    "memory_clock_mhz": "Mean memory clock (MHz)",
    "temperature_c": "Mean temperature (°C)",
    "mean_power_w": "Mean power (W)",
}
_WIDE = 0.1


@dataclass(frozen=True)
class Selection:
    """Each source is a request's runs or a single run. The first source is the reference."""

    sources: Sequence[Sequence[Run]]
    across: str = ""

    @property
    def runs(self) -> list[Run]:
        return [run for source in self.sources for run in source]


def comparison(selection: Selection) -> Document:
    alone = len(selection.sources) == 1  # then its runs are compared with each other
    kept = [
        (run.pk if alone else number, run)
        for number, source in enumerate(selection.sources)
        for run in source
        if not _why_left_out(run)
    ]
    runs = [run for _, run in kept]
    entries = [matching.Entry(source, run.unit, _aspects(run)) for source, run in kept]
    layers = _layers([run.pk for run in runs if run.profiling or run.imported])
    groups = matching.match(entries, selection.across)
    pairs = [[(runs[index], entries[index]) for index in group] for group in groups if group[1:]]
    return {
        "varying": matching.varying(entries),
        "across": selection.across or None,
        "groups": [
            {
                "reference": brief_document(reference),
                "differs_in": matching.varying([entry for _, entry in group]),
                "runs": [_compared(reference, run, layers) for run, _ in group[1:]],
            }
            for group in pairs
            for reference in [group[0][0]]
        ],
        "unmatched": [brief_document(runs[group[0]]) for group in groups if not group[1:]],
        "left_out": [
            {"id": run.pk, "title": str(run), "why": why}
            for run in selection.runs
            if (why := _why_left_out(run))
        ],
    }


def _why_left_out(run: Run) -> str:
    if run.state != "succeeded":
        return f"It {'has' if run.state == 'failed' else 'is'} {run.state}."
    return run.excluded and f"Its owner excluded it: {run.excluded}"


def _aspects(run: Run) -> dict[str, Hashable]:
    digest = run.workload.digest
    return {
        "topology": (run.topology, digest, run.asked["input_shape"]),
        "args": json.dumps(run.args, sort_keys=True),
        "batch_size": "max" if run.search_from else run.batch_size,
        **{name: getattr(run, name) for name in ("precision", "weight_update", "framework")},
        **{"gpu_model": run.device_model, "soak": run.soak, "stack": run.stack_id},
        "engine": run.engine,
        "setting": "eco" if run.eco else run.card_setting,
        "card": run.device_id if run.asked["gpu_model"] == run.device_id else None,
    }


def _compared(reference: Run, run: Run, layers: dict[int, list[Any]]) -> Document:
    interleaved, before = run.interleaved_with(reference), reference.estimates
    changes = {
        phase: intervals.change(before[phase], after, interleaved=interleaved)
        for phase, after in run.estimates.items()
        if phase in before
    }
    return {
        **brief_document(run),
        "changes": {
            phase: {
                "change": one.share,
                "low": one.low,
                "high": one.high,
                "conclusion": one.conclusion,
            }
            for phase, one in changes.items()
        },
        "interleaved": interleaved,
        "unlike": list(_unlike(reference, run)),
        "cautions": list(_cautions(reference, run, list(changes.values()))),
        "why": {
            "fingerprint": [
                one
                for one in differences(reference.fingerprint, run.fingerprint)
                if None not in one["values"] or not (reference.imported or run.imported)
            ],
            "conditions": [
                {"field": name, "label": label, "values": values}
                for name, label in _CONDITIONS.items()
                if any(values := [one.summary[name] for one in (reference, run)])
            ],
            "layers": matching.moved_layers(layers.get(reference.pk, ()), layers.get(run.pk, ())),
        },
    }


def _unlike(reference: Run, run: Run) -> Iterator[str]:
    """What makes the two figures mean different things."""
    facts = [
        {
            "topology": one.topology_title,
            "arguments": json.dumps(one.args, ensure_ascii=False, sort_keys=True),
            "batch": one.batch_size,
            "precision": one.precision or "unknown",
            "weight update": "on" if one.weight_update else "off",
            "timing method": one.summary["method"],
            "card's setting": setting_name(one.card_setting, one.eco) or "its own",
            "soak": one.asked["soak"] or "none",
            "device": one.device_kind.upper() or "unknown",
        }
        for one in (reference, run)
    ]
    for name, value in facts[0].items():
        if facts[1][name] != value:
            yield f"{name}: {facts[1][name]} against {value}"
    same_title = reference.topology_title == run.topology_title
    if same_title and _aspects(reference)["topology"] != _aspects(run)["topology"]:
        yield "topology: another network of the same name"


def _cautions(reference: Run, run: Run, changes: list[intervals.Change]) -> Iterator[str]:
    for one in (reference, run):
        if one.verdict == "suspect":
            reasons = ", ".join(doubt["title"].lower() for doubt in one.titled_doubts)
            yield f"Run {one.pk} is suspect: {reasons}."
    singles = [one.pk for one in (reference, run) if one.trials_counted == 1]
    if not changes:
        yield "The two have no timed phase in common."
    elif len(singles) == 2:
        yield "Each is one trial, so there is no interval. Run one of them with repeats."
    elif singles:
        yield f"Run {singles[0]} is one trial; the interval takes it to be as noisy as the other."
    if run.shares_interleave_group(reference) and not run.interleaved_with(reference):
        yield "They were to take turns, but the machine changed between them. Run them again."
    if any(one.conclusion == "no measurable difference" and one.reach > _WIDE for one in changes):
        yield f"The interval is so wide that a change of over {_WIDE:.0%} could be hiding in it."


def _layers(run_ids: list[int]) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    profiles = Trial.objects.filter(purpose__in=["profile", "imported"], state="succeeded")
    for part in in_parts(run_ids):
        found.update(profiles.filter(run__in=part).values_list("run", "layers"))
    return found
