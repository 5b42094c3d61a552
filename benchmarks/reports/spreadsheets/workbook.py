"""The workbook, which must make sense to a reader who has no account. It is written in one pass."""

from collections.abc import Iterable, Sequence
from typing import IO, Any

from django.conf import settings
from openpyxl import Workbook

from benchmarks.metrics import TIMED_PHASES
from benchmarks.models import PackageList, Run, Trial, clock
from benchmarks.reports.documents import Document
from benchmarks.reports.spreadsheets import run_rows
from benchmarks.reports.spreadsheets.charts import MOST_BARS, MOST_LINES, Charts, Line
from benchmarks.reports.spreadsheets.comparison_rows import (
    REACH,
    comparison_rows,
    span_of,
    why_rows,
)
from benchmarks.reports.spreadsheets.tables import Row, Table

MANY_RUNS = 2000  # with more, a workbook has no styles
# Telemetry ends with the trial that passes one of these.
_MOST_TRIALS, _MOST_SAMPLES, _MOST_SAMPLES_OF_MANY = 500, 250_000, 10_000
_STYLED = ("Summary", "Charts", "Comparison", "Why", "Results", "Trials", "Layers")
_PLAIN = ("Telemetry", "Fingerprint", "Packages")
_TERMS = {
    "Throughput": "Batch ÷ mean step time, on random data, averaged over a run's trials. Training "
    "is a forward and a backward pass, and a weight update if the Results sheet says so.",
    "± and intervals": "95% intervals over trials, each of which is a fresh process. A run of one "
    "trial has none.",
    "Verdict": "Clean: no slowdown, foreign process, busy host, drift, short window or large "
    "variation was seen while it was timed. Suspect: one was; the Why column says which. "
    "Unchecked: imported from a log, which has no telemetry.",
    "Conclusion": "Faster or slower only if the 95% interval of the change leaves out zero. Unless "
    "the trials were interleaved, the interval allows for 1% of wander between days.",
    "Against the baseline": "Regression: clearly, and 5% or more, below the baseline of the same "
    "configuration on the same card. Steady: not. Unclear: the result cannot tell.",
    "Energy": "Of the device alone, in the timed phases of one trial. For a workload with another "
    "unit, read that unit's items for images.",
    "Blank cells": "The device does not report it, or too little was timed to measure it.",
}


def write_workbook(
    runs: Iterable[Run],
    count: int,
    units: Sequence[str],
    about: Row,
    compared: Document | None,
    file: IO[bytes],
) -> None:
    """`about` says which runs these are."""
    writer = _Writer(units, styled=count <= MANY_RUNS)
    for run in runs:
        writer.add(run)
    writer.finish(about, compared)
    writer.book.save(file)


class _Writer:
    def __init__(self, units: Sequence[str], *, styled: bool) -> None:
        self.book, self._units = Workbook(write_only=True), units
        self._tables = {
            title: Table(self.book, title, styled=title == "About" or (styled and title in _STYLED))
            for title in (*_STYLED, *_PLAIN, "About")
            if title != "Charts"
        }
        self._charts = self.book.create_sheet("Charts", 1)
        self._charted: list[Run] = []
        self._lines: list[Line] = []
        self._digests: set[Any] = set()
        self._trials = self._with_telemetry = 0
        self._most_samples = _MOST_SAMPLES if styled else _MOST_SAMPLES_OF_MANY

    def add(self, run: Run) -> None:
        self._tables["Summary"].add([run_rows.summary_row(run, self._units)])
        self._tables["Results"].add([run_rows.result_row(run, self._units)])
        self._charted += [run] * (len(self._charted) < MOST_BARS)
        for trial in run.all_trials:
            if trial.started_at:
                self._add_trial(run, trial)

    def _add_trial(self, run: Run, trial: Trial) -> None:
        tables = self._tables
        tables["Trials"].add([run_rows.trial_row(run, trial)])
        tables["Fingerprint"].add([run_rows.fingerprint_row(trial)])
        tables["Layers"].add(run_rows.layer_rows(trial))
        self._digests.add(trial.environment.get("stack_digest"))
        self._trials += 1
        if tables["Telemetry"].count < self._most_samples and self._trials <= _MOST_TRIALS:
            self._with_telemetry += 1
            first, name = tables["Telemetry"].count, f"Run {run.pk}"
            tables["Telemetry"].add(run_rows.telemetry_rows(trial))
            line = Line(name, first, tables["Telemetry"].count)
            new = trial.counts and name not in (one.name for one in self._lines)
            self._lines += [line] * (new and line.last > first and len(self._lines) < MOST_LINES)

    def finish(self, about: Row, compared: Document | None) -> None:
        tables = self._tables
        changes = list(comparison_rows(compared)) if compared else []
        tables["Comparison"].add(changes)
        tables["Why"].add(why_rows(compared) if compared else ())
        listed = PackageList.objects.filter(pk__in=self._digests)
        tables["Packages"].add(
            {"Stack digest": one.digest, "Package": name} for one in listed for name in one.packages
        )
        tables["About"].add(
            {"About": name, "This workbook": text} for name, text in self._about(about).items()
        )
        for table in tables.values():
            table.close()
        self._draw(changes[:MOST_BARS])

    def _about(self, about: Row) -> Row:
        said = {
            **about,
            "Written": f"{clock.now():%Y-%m-%d %H:%M} UTC, by {settings.BENCHYARD_URL}",
        }
        if settings.BENCHYARD_SIMULATED:
            said["Simulated"] = "These figures describe no real hardware."
        if self._trials > self._with_telemetry:
            said["Telemetry"] = (
                f"Only that of the first {self._with_telemetry} of {self._trials:,} trials is "
                "here. Export fewer runs for the rest."
            )
        return said | _TERMS

    def _draw(self, changes: list[Row]) -> None:
        charts, tables = Charts(self._charts), self._tables
        for way, unit in ((way, unit) for way in reversed(TIMED_PHASES) for unit in self._units):
            if any(way in run.summary and run.unit == unit for run in self._charted):
                header = run_rows.rate_header(way, unit)
                charts.bars(header, tables["Summary"], header, [f"{way.capitalize()} ±"] * 2)
        if changes:
            title = "Change from the reference (%)"
            charts.bars(title, tables["Comparison"], "Change (%)", REACH, span_of(changes))
        if any(run.summary.get("training", {}).get("per_joule") for run in self._charted):
            header = "Training images per joule"
            charts.bars(header, tables["Summary"], header)
        means = {
            "temperature_c": "temperature_c",
            "clock_mhz": "clock_mhz",
            "power_w": "mean_power_w",
        }
        for field, mean in means.items():
            if self._lines and any(run.summary.get(mean) for run in self._charted):
                charts.lines(tables["Telemetry"], field, self._lines)
        if charts.empty:
            self.book.remove(self._charts)
