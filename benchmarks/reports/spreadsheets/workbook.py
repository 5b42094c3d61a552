"""The workbook, which must make sense to a reader who has no account. It is written in one pass."""

from collections.abc import Iterable
from typing import IO

from django.conf import settings

from benchmarks.analysis.changes import Change
from benchmarks.answers.results import Comparison
from benchmarks.models import PackageList, Run, Trial, clock
from benchmarks.reports.run_cards import cards_of
from benchmarks.reports.shareable.results_report import Report
from benchmarks.reports.spreadsheets import card_rows, run_rows
from benchmarks.reports.spreadsheets.book import Book
from benchmarks.reports.spreadsheets.charts import MOST_BARS, MOST_LINES, Charts, Line
from benchmarks.reports.spreadsheets.comparison_rows import (
    REACH,
    comparison_rows,
    span_of,
    why_rows,
)
from benchmarks.reports.spreadsheets.metric_columns import MetricColumns, margin_header, result_in
from benchmarks.reports.spreadsheets.tables import Row, Table, write_sentences

_METRICS_CHARTED = 12
_SIMULATED = "These figures describe no real hardware."
MANY_RUNS = 2000  # with more, a workbook has no styles
# Telemetry ends with the trial that passes one of these.
_MOST_TRIALS, _MOST_SAMPLES, _MOST_SAMPLES_OF_MANY = 500, 250_000, 10_000
_STYLED = (
    "Summary",
    "Charts",
    "Comparison",
    "Why",
    "Results",
    "Trials",
    "Cards",
    "Parts",
    "Layers",
)
_PLAIN = ("Telemetry", "Fingerprint", "Packages")
_TERMS = {
    "Throughput": "Batch ÷ mean step time, on random data, averaged over a run's trials. Training "
    "is a forward and a backward pass, and a weight update if the Results sheet says so.",
    "± and intervals": "95% intervals over trials, each of which is a fresh process. A run of one "
    "trial has none.",
    "Verdict": "Clean: no slowdown, foreign process, busy host, drift, short window or large "
    "variation was seen while it was timed. Suspect: one was; the Why column says which. "
    "Unchecked: imported from a log, which has no telemetry.",
    "Conclusion": "Faster or slower, better or worse, only if the 95% interval of the change "
    "leaves out zero. Unless the trials were interleaved, the interval allows for 1% of wander "
    "between days.",
    "Against the baseline": "Regression: a metric is clearly worse than in the baseline of the "
    "same configuration on the same card, by its threshold or more (5% unless its workload sets "
    "another). Steady: none is. Unclear: the result cannot tell.",
    "Energy": "Of the device alone, in the timed phases of one trial. For a workload with another "
    "unit, read that unit's items for images.",
    "Rank": "A card's position among those of its trial, from 0. The Cards sheet names them. With "
    "several, the batch size is for each, and throughput and energy are of all together.",
    "Blank cells": "The device does not report it, or too little was timed to measure it.",
}


def write_workbook(
    runs: Iterable[Run],
    count: int,
    columns: MetricColumns,
    about: Row,
    report: Report | None,
    file: IO[bytes],
) -> None:
    """`about` says which runs these are."""
    writer = _Writer(columns, styled=count <= MANY_RUNS)
    for run in runs:
        writer.add(run)
    writer.finish(about, report.compared if report else None)
    if report:
        caveat = [f"Simulated. {_SIMULATED}"] if settings.BENCHYARD_SIMULATED else []
        write_sentences(writer.book, "Answer", [*report.sentences, *caveat])
    writer.book.write(file)


class _Writer:
    def __init__(self, columns: MetricColumns, *, styled: bool) -> None:
        self.book, self._columns = Book(), columns
        self._tables = {
            title: Table(self.book, title, styled=title == "About" or (styled and title in _STYLED))
            for title in (*_STYLED, *_PLAIN, "About")
            if title != "Charts"
        }
        self._charts = self.book.create_sheet("Charts", 1)
        self._charted: list[Run] = []
        self._lines: list[Line] = []
        self._digests: set[object] = set()
        self._trials = self._with_telemetry = 0
        self._most_samples = _MOST_SAMPLES if styled else _MOST_SAMPLES_OF_MANY

    def add(self, run: Run) -> None:
        self._tables["Summary"].add([run_rows.summary_row(run, self._columns)])
        self._tables["Results"].add([run_rows.result_row(run, self._columns)])
        self._tables["Parts"].add(card_rows.part_rows(run))
        if len(self._charted) < MOST_BARS:
            self._charted.append(run)
        for trial in run.all_trials:
            if trial.started_at:
                self._add_trial(run, trial)

    def _add_trial(self, run: Run, trial: Trial) -> None:
        tables = self._tables
        tables["Trials"].add([run_rows.trial_row(run, trial, self._columns)])
        tables["Fingerprint"].add([run_rows.fingerprint_row(trial)])
        tables["Layers"].add(run_rows.layer_rows(trial))
        self._digests.add(trial.environment.get("stack_digest"))
        cards = cards_of(trial) if len(trial.cards_read) > 1 else []
        tables["Cards"].add(card_rows.card_row(trial, card) for card in cards)
        self._trials += 1
        if tables["Telemetry"].count < self._most_samples and self._trials <= _MOST_TRIALS:
            self._with_telemetry += 1
            names = {card.rank: f"Run {run.pk}, {card.name}" for card in cards}
            for rank, name in (names or {0: f"Run {run.pk}"}).items():
                self._add_telemetry(trial, rank, name)

    def _add_telemetry(self, trial: Trial, rank: int, name: str) -> None:
        table = self._tables["Telemetry"]
        first = table.count
        table.add_columns(run_rows.telemetry_columns(trial, rank))
        new = trial.counts and name not in (one.name for one in self._lines)
        if new and table.count > first and len(self._lines) < MOST_LINES:
            self._lines.append(Line(name, first, table.count))

    def finish(self, about: Row, compared: Comparison | None) -> None:
        tables = self._tables
        tables["Comparison"].add(comparison_rows(compared) if compared else ())
        tables["Why"].add(why_rows(compared) if compared else ())
        listed = PackageList.objects.filter(pk__in=self._digests)
        tables["Packages"].add(
            {"Stack digest": one.digest, "Package": name} for one in listed for name in one.packages
        )
        tables["About"].add(
            {"About": name, "This workbook": text} for name, text in self._about(about).items()
        )
        tables["Results"].close(run_rows.result_headers(self._columns))
        for table in tables.values():
            table.close()
        pairs = compared.pairs() if compared else []
        self._draw([one for _, run in pairs for one in run.changes.values()][:MOST_BARS])

    def _about(self, about: Row) -> Row:
        said = {
            **about,
            "Written": f"{clock.now():%Y-%m-%d %H:%M} UTC, by {settings.BENCHYARD_URL}",
        }
        if settings.BENCHYARD_SIMULATED:
            said["Simulated"] = _SIMULATED
        if self._trials > self._with_telemetry:
            said["Telemetry"] = (
                f"Only that of the first {self._with_telemetry} of {self._trials:,} trials is "
                "here. Export fewer runs for the rest."
            )
        return said | _TERMS

    def _draw(self, changes: list[Change]) -> None:
        charts, tables = Charts(self._charts), self._tables
        for metric in self._columns.headlines_first[:_METRICS_CHARTED]:
            if results := list(filter(None, (result_in(metric, run) for run in self._charted))):
                lowest = 0 if all(one.value >= 0 for one in results) else None
                reach = [margin_header(metric)] * 2
                charts.bars(
                    metric.heading, tables["Summary"], metric.heading, reach, (lowest, None)
                )
        if changes:
            title = "Change from the reference (%)"
            charts.bars(title, tables["Comparison"], "Change (%)", REACH, span_of(changes))
        if any(run.summary.training and run.summary.training.per_joule for run in self._charted):
            header = "Training images per joule"
            charts.bars(header, tables["Summary"], header)
        means = {
            "temperature_c": "temperature_c",
            "clock_mhz": "clock_mhz",
            "power_w": "mean_power_w",
        }
        for field, mean in means.items():
            if self._lines and any(getattr(run.summary, mean) for run in self._charted):
                charts.lines(tables["Telemetry"], field, self._lines)
        if charts.empty:
            self.book.remove(self._charts)
