"""A run and its trials as rows, with the unit in each header."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby

from django.conf import settings

from accounts.models import User
from benchmarks.analysis.fingerprints import LABELS, environment_rows
from benchmarks.analysis.measurements import Measurement
from benchmarks.analysis.regressions import Against
from benchmarks.analysis.summaries import Summary
from benchmarks.analysis.telemetry import readings_of
from benchmarks.metrics import THROUGHPUT_OF, Metric
from benchmarks.models import Queue, Request, Run, TelemetryBlock, Trial
from benchmarks.reports.spreadsheets.metric_columns import MetricColumns, margin_header, result_in
from benchmarks.reports.spreadsheets.tables import Row, scaled
from benchmarks.spec.configuration import CONFIGURATION, without
from benchmarks.spec.schema import RUN_FIELDS, RunSpec
from benchmarks.workloads.registry import BUILT_IN

TELEMETRY_HEADERS = {
    "time": "Time (s)",
    "temperature_c": "Temperature (°C)",
    "clock_mhz": "Core clock (MHz)",
    "memory_clock_mhz": "Memory clock (MHz)",
    "power_w": "Power (W)",
    "utilization_pct": "Utilisation (%)",
    "memory_bytes": "Memory used (bytes)",
    "throttle_reasons": "Throttle reasons (bit mask)",
    "energy_j": "Energy since start (J)",
}
_NOT_MEASURED = Measurement("", 0, {}, None)


def summary_row(run: Run, columns: MetricColumns) -> Row:
    row: dict[str, object] = {
        "Run": run.pk,
        "What": ", ".join(filter(None, [str(run), run.device_model, run.fingerprint.get("stack")])),
        "Verdict": run.final_verdict or run.state,
        "Trials": run.trials_counted or None,
    }
    for _, metrics in groupby(columns.headlines_first, margin_header):
        row |= _values(run, group := list(metrics))
        results = filter(None, (result_in(metric, run) for metric in group))
        row[margin_header(group[0])] = next((one.estimate.half_width for one in results), None)
    if columns.has_phases:
        row["Training images per joule"] = run.summary.training and run.summary.training.per_joule
    row["Against the baseline"] = run.standing or None
    said = [run.cause and f"{run.cause.summary}.", *(doubt.text for doubt in run.doubts)]
    said += [run.standing_text if run.against.change is not None or run.against.changes else ""]
    said += ["Imported from a log." if run.imported else ""]
    said += [run.excluded and f"Excluded: {run.excluded}"]
    return {**row, "Why": " ".join(filter(None, said)) or None}


def result_row(run: Run, columns: MetricColumns) -> Row:
    summary = run.summary
    return {
        "Run": run.pk,
        "Request": run.request.name,
        "Label": run.label or None,
        "State": run.state,
        "Framework": run.framework,
        "Topology": run.topology if run.topology in BUILT_IN else run.topology_title,
        "Batch size": run.batch_size,
        "Device": run.device_model or None,
        **_values(run, chain(*columns.of_phase.values(), columns.others)),
        "Verdict": run.final_verdict,
        "Doubts": ", ".join(doubt.reason for doubt in run.doubts) or None,
        "Trials": run.trials_counted or None,
        **{
            f"{phase.capitalize()} {header}": scaled(
                getattr(summary.phase(phase), name, None), scale
            )
            for phase in columns.of_phase
            for name, header, scale in _OF_A_PHASE
        },
        **{f"{phase.capitalize()} (TFLOP/s)": run.tflops(phase) for phase in columns.of_phase},
        **_intervals(run, columns.others),
        "Energy while timed (J)": run.energy_j,
        "Mean power (W)": summary.mean_power_w,
        "Energy from": summary.energy_method or None,
        "Against the baseline": run.standing or None,
        "Baseline run": run.against.baseline,
        "Change from the baseline (%)": scaled(run.against.change, 100),
        **_how(run),
        "Metric of that change": run.against.metric or run.against.phase,
        "Global batch size": run.global_batch_size,
        "Device ids": ", ".join(run.cards) or None,
        "Owner": run.request.owner.email,
        "Team": run.request.team and run.request.team.name,
        "Submitted (UTC)": naive(run.request.created_at),
        "Currency": settings.BENCHYARD_CURRENCY,
    }


def result_headers(columns: MetricColumns) -> list[str]:
    """For an export without runs. They are a blank run's, so that they cannot differ."""
    blank = Run(
        request=Request(owner=User(), queue=Queue()),
        spec=RunSpec(),
        summary=Summary(),
        against=Against(),
    )
    blank.metrics = {}
    return list(result_row(blank, columns))


_OF_A_PHASE = (
    ("low", "95% interval from", 1),
    ("high", "95% interval to", 1),
    ("median_s", "median step (ms)", 1000),
    ("p95_s", "p95 step (ms)", 1000),
    ("energy_j", "energy (J)", 1),
    ("per_joule", "images per joule", 1),
)


# Columns keep their places from one release to the next, so further fields come last in a row.
_FIRST_FIELDS = (
    *("precision", "weight_update", "args", "soak", "eco"),
    *("power_limit", "gpu_clock", "memory_clock"),
)
_FURTHER_FIELDS = without(
    dict.fromkeys(["input_shape", "threads", "gpu_boost", *CONFIGURATION]),
    *("framework", "topology", "batch_size", "gpu_model", *_FIRST_FIELDS),
)


def _columns(spec: RunSpec, names: Iterable[str]) -> Row:
    row: dict[str, object] = {}
    for name in names:
        field, value = RUN_FIELDS.get(name), getattr(spec, name)
        if field is None:
            row["Arguments"] = json.dumps(dict(value), ensure_ascii=False) if value else None
        elif isinstance(value, timedelta):
            row[field.column or field.label] = value.total_seconds()
        else:
            row[field.column or field.label] = field.kind.write(value)
    return row


def _how(run: Run) -> Row:
    spec = run.measured_spec
    return {
        "Parameters": run.parameters,
        **_columns(spec, _FIRST_FIELDS),
        "Core clock set (MHz)": run.fingerprint.get("held_clock_mhz"),  # the nearest step
        "Mean core clock (MHz)": run.summary.clock_mhz,
        "Mean memory clock (MHz)": run.summary.memory_clock_mhz,
        "Timing method": run.summary.method or None,
        "Timed window (s)": run.summary.timed_s,
        "Stack": run.stack and run.stack.name,
        "Engine": run.engine or None,
        "Host": run.device and run.device.host.name,
        "Queue": None if run.imported else run.request.queue.name,
        "Cost": float(run.cost),
        "Started (UTC)": naive(run.started_at),
        "Finished (UTC)": naive(run.finished_at),
        "Imported": run.imported,
        "Excluded": run.excluded or None,
        "Reason": run.reason or None,
        "Notes": " ".join(filter(None, [run.explanation, *run.notes])) or None,
        **_columns(spec, _FURTHER_FIELDS),
    }


def trial_row(run: Run, trial: Trial, columns: MetricColumns) -> Row:
    measured = trial.measurement or _NOT_MEASURED
    row = {**_identity(trial), "Purpose": trial.purpose, "State": trial.state}
    row |= {"Counts": trial.counts, "Unit": run.unit if columns.has_phases else None}
    for phase in columns.of_phase:
        name, timed = phase.capitalize(), measured.phases.get(phase)
        row[f"{name} throughput"] = trial.metrics.get(THROUGHPUT_OF[phase])
        row[f"{name} median step (ms)"] = timed and scaled(timed.median_s, 1000)
        row[f"{name} p95 step (ms)"] = timed and scaled(timed.p95_s, 1000)
        row[f"Timed {phase} steps"] = measured.steps.get(phase)
        row[f"Warm-up {phase} steps"] = measured.warmup_steps.get(phase)
    for metric in columns.others:
        row[metric.heading] = trial.metrics.get(metric.name) if result_in(metric, run) else None
    said = [trial.set_aside, trial.cause and f"{trial.cause.summary}.", trial.detail]
    said += (doubt.text for doubt in trial.doubts)
    return row | {
        "Energy while timed (J)": measured.energy_j,
        "Mean core clock (MHz)": measured.conditions.clock_mhz,
        "Mean temperature (°C)": measured.conditions.temperature_c,
        "Host CPU taken by others (%)": scaled(measured.others_cpu_share, 100),
        "Shared the host with": ", ".join(dict.fromkeys(n.name for n in trial.neighbours)) or None,
        "Started (UTC)": naive(trial.started_at),
        "Notes": " ".join(str(one) for one in said if one) or None,
    }


def fingerprint_row(trial: Trial) -> Row:
    facts = dict(environment_rows(trial.environment))
    known = {label: facts.pop(label, None) for label in LABELS.values()}
    other = "; ".join(f"{name}: {value}" for name, value in facts.items())
    return {**_identity(trial), "Purpose": trial.purpose, **known, "Other": other or None}


def layer_rows(trial: Trial) -> Iterator[Row]:
    for layer in trial.slowest_first:
        yield _identity(trial) | {
            "Layer or operation": layer["name"],
            "Kind": layer["kind"],
            "Time per step (ms)": layer["step_s"] * 1000,
        }


def telemetry_columns(trial: Trial, rank: int) -> dict[str, Sequence[object]]:
    """Of the card that has this position in the trial."""
    read = TelemetryBlock.read(trial, series=readings_of(rank))
    times = [time or 0.0 for time in read["time"]]
    phases: list[object] = [None] * len(times)
    for phase in trial.phases:  # a later phase takes over from its start on
        name, start_s = phase["name"], float(phase["start_s"] or 0)
        phases = [name if start_s <= at else old for at, old in zip(times, phases, strict=True)]
    return {
        **{header: [value] * len(times) for header, value in _identity(trial).items()},
        "Phase": phases,
        **{header: read[name] for name, header in TELEMETRY_HEADERS.items()},
        "Rank": [rank] * len(times),
    }


def naive(moment: datetime | None) -> datetime | None:
    """Excel has no time zones."""
    return moment and moment.astimezone(UTC).replace(tzinfo=None, microsecond=0)


def _values(run: Run, metrics: Iterable[Metric]) -> dict[str, float | None]:
    results = {metric.heading: result_in(metric, run) for metric in metrics}
    return {heading: result.value if result else None for heading, result in results.items()}


def _intervals(run: Run, metrics: Iterable[Metric]) -> Row:
    results = {metric.heading: result_in(metric, run) for metric in metrics}
    return {
        f"{heading} 95% interval {end}": result.interval[index]
        if result and result.interval
        else None
        for heading, result in results.items()
        for index, end in enumerate(("from", "to"))
    }


def _identity(trial: Trial) -> dict[str, object]:
    return {"Run": trial.run_id, "Trial": trial.number}
