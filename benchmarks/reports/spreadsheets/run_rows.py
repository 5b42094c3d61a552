"""A run and its trials as rows, with the unit in each header."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

from benchmarks import wording
from benchmarks.analysis.fingerprints import LABELS, environment_rows
from benchmarks.metrics import TIMED_PHASES
from benchmarks.models import Run, TelemetryBlock, Trial
from benchmarks.reports.spreadsheets.tables import Row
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


def rate_header(way: str, unit: str) -> str:
    return f"{way.capitalize()} throughput ({unit})"


def summary_row(run: Run, units: Sequence[str]) -> Row:
    row: dict[str, Any] = {
        "Run": run.pk,
        "What": ", ".join(filter(None, [str(run), run.device_model, run.fingerprint.get("stack")])),
        "Verdict": run.final_verdict or run.state,
        "Trials": run.trials_counted or None,
    }
    for way in reversed(TIMED_PHASES):
        row |= _rates(run, way, units)
        phase = run.summary.get(way, {})
        row[f"{way.capitalize()} ±"] = phase.get("high") and phase["high"] - phase["throughput"]
    row["Training images per joule"] = run.summary.get("training", {}).get("per_joule")
    row["Against the baseline"] = run.standing or None
    said = [run.cause and f"{run.cause.summary}.", *(doubt["text"] for doubt in run.doubts)]
    said += ["change" in run.against and wording.standing(run.standing, run.against)]
    said += [run.imported and "Imported from a log.", run.excluded and f"Excluded: {run.excluded}"]
    return {**row, "Why": " ".join(str(one) for one in said if one) or None}


def result_row(run: Run, units: Sequence[str]) -> Row:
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
        **_rates(run, "forward", units),
        **_rates(run, "training", units),
        "Verdict": run.final_verdict,
        "Doubts": ", ".join(doubt["reason"] for doubt in run.doubts) or None,
        "Trials": run.trials_counted or None,
        **{
            f"{way.capitalize()} {header}": _scaled(summary.get(way, {}).get(name), scale)
            for way in TIMED_PHASES
            for name, header, scale in _OF_A_PHASE
        },
        "Forward (TFLOP/s)": run.forward_tflops,
        "Training (TFLOP/s)": run.training_tflops,
        "Energy while timed (J)": run.energy_j,
        "Mean power (W)": summary.get("mean_power_w"),
        "Energy from": summary.get("energy_method") or None,
        "Against the baseline": run.standing or None,
        "Baseline run": run.against.get("baseline"),
        "Change from the baseline (%)": _scaled(run.against.get("change"), 100),
        **_how(run),
    }


_OF_A_PHASE = (
    ("low", "95% interval from", 1),
    ("high", "95% interval to", 1),
    ("median_s", "median step (ms)", 1000),
    ("p95_s", "p95 step (ms)", 1000),
    ("energy_j", "energy (J)", 1),
    ("per_joule", "images per joule", 1),
)


def _how(run: Run) -> Row:
    return {
        "Parameters": run.parameters,
        "Precision": run.precision or None,
        "Weight update": run.weight_update,
        "Arguments": json.dumps(run.args, ensure_ascii=False) if run.args else None,
        "Soak (s)": run.soak and run.soak.total_seconds(),
        "Eco": run.eco,
        "Power limit set (W)": run.card_setting.power_limit,
        "Core clock set (MHz)": run.fingerprint.get("held_clock_mhz"),
        "Memory clock set (MHz)": run.card_setting.memory_clock,
        "Mean core clock (MHz)": run.summary.get("clock_mhz"),
        "Mean memory clock (MHz)": run.summary.get("memory_clock_mhz"),
        "Timing method": run.summary.get("method"),
        "Timed window (s)": run.summary.get("timed_s"),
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
    }


def trial_row(run: Run, trial: Trial) -> Row:
    measured = trial.measurement or {}
    seen, phases = measured.get("conditions", {}), measured.get("phases", {})
    row = {**_identity(trial), "Purpose": trial.purpose, "State": trial.state}
    row |= {"Counts": trial.counts, "Unit": run.unit}
    for way in TIMED_PHASES:
        name, phase = way.capitalize(), phases.get(way, {})
        row[f"{name} throughput"] = measured.get(f"{way}_throughput")
        row[f"{name} median step (ms)"] = _scaled(phase.get("median_s"), 1000)
        row[f"{name} p95 step (ms)"] = _scaled(phase.get("p95_s"), 1000)
        row[f"Timed {way} steps"] = measured.get("steps", {}).get(way)
        row[f"Warm-up {way} steps"] = measured.get("warmup_steps", {}).get(way)
    said = [trial.set_aside, trial.cause and f"{trial.cause.summary}.", trial.detail]
    said += (doubt["text"] for doubt in trial.doubts)
    return row | {
        "Energy while timed (J)": measured.get("energy_j"),
        "Mean core clock (MHz)": seen.get("clock_mhz"),
        "Mean temperature (°C)": seen.get("temperature_c"),
        "Host CPU taken by others (%)": _scaled(measured.get("others_cpu_share"), 100),
        "Shared the host with": ", ".join(dict.fromkeys(n["name"] for n in trial.neighbours))
        or None,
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


def telemetry_rows(trial: Trial) -> Iterator[Row]:
    columns, phases, identity = TelemetryBlock.read(trial), trial.phases[::-1], _identity(trial)
    for values in zip(*(columns[name] for name in TELEMETRY_HEADERS), strict=True):
        phase = next((one["name"] for one in phases if one["start_s"] <= values[0]), None)
        yield {
            **identity,
            "Phase": phase,
            **dict(zip(TELEMETRY_HEADERS.values(), values, strict=True)),
        }


def naive(moment: datetime | None) -> datetime | None:
    """Excel has no time zones."""
    return moment and moment.astimezone(UTC).replace(tzinfo=None, microsecond=0)


def _rates(run: Run, way: str, units: Sequence[str]) -> Row:
    """A column never holds two units."""
    rate = getattr(run, f"{way}_throughput")
    return {rate_header(way, unit): rate if unit == run.unit else None for unit in units}


def _identity(trial: Trial) -> dict[str, Any]:
    return {"Run": trial.run_id, "Trial": trial.number}


def _scaled(value: float | None, scale: int) -> float | None:
    return None if value is None else float(value * scale)
