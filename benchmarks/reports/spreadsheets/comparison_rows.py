"""A comparison as rows."""

from collections.abc import Iterator
from typing import Any

from benchmarks import wording
from benchmarks.metrics import TIMED_PHASES
from benchmarks.reports.documents import Document
from benchmarks.reports.spreadsheets.tables import Row

REACH = ("Whisker below (%)", "Whisker above (%)")  # a chart takes its intervals from cells


def comparison_rows(document: Document) -> Iterator[Row]:
    """One for each timed phase of each pair."""
    for reference, run in _pairs(document):
        for way in reversed(TIMED_PHASES):
            if found := run["changes"].get(way):
                yield {
                    "Run": run["id"],
                    "What": f"{_named(run)}: {way}",
                    "Conclusion": found["conclusion"],
                    "Change (%)": 100 * found["change"],
                    "95% interval from (%)": _percent(found["low"]),
                    "95% interval to (%)": _percent(found["high"]),
                    "Throughput": run["summary"][way]["throughput"],
                    "Reference’s throughput": reference["summary"][way]["throughput"],
                    "Unit": run["unit"],
                    "Reference run": reference["id"],
                    "Reference": _named(reference),
                    "Interleaved": run["interleaved"],
                    "Unlike in": "; ".join(run["unlike"]) or None,
                    "Cautions": " ".join(run["cautions"]) or None,
                    REACH[0]: _percent(found["low"] and found["change"] - found["low"]),
                    REACH[1]: _percent(found["high"] and found["high"] - found["change"]),
                }


def why_rows(document: Document) -> Iterator[Row]:
    for reference, run in _pairs(document):
        for label, (before, after) in wording.why_rows(run["why"]):
            yield {
                **{"Run": run["id"], "Reference run": reference["id"], "What": label},
                **{"In the reference": before, "In the run": after},
            }


def _pairs(document: Document) -> Iterator[tuple[Document, Document]]:
    return ((group["reference"], run) for group in document["groups"] for run in group["runs"])


def _named(run: Document) -> str:
    return ", ".join(filter(None, [run["title"], run["device_model"], run["stack"]]))


def _percent(share: Any) -> float | None:
    return None if share is None else 100.0 * share


def span_of(rows: list[Row]) -> tuple[float, float]:
    """An axis that holds zero and every whisker, in steps of 5%."""
    below, above = REACH
    low = min(0, *((row["Change (%)"] or 0) - (row[below] or 0) for row in rows))
    high = max(0, *((row["Change (%)"] or 0) + (row[above] or 0) for row in rows))
    return 5 * (low // 5), 5 * (high // 5 + 1)
