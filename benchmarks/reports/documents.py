"""Requests and runs as JSON, for the API and the download alike."""

from datetime import UTC, datetime
from typing import Any

from benchmarks.scheduling.promises import Quote

Document = dict[str, Any]


def quote_document(quote: Quote) -> Document:
    start, end = (
        datetime.fromtimestamp(one.at, UTC) if one else None for one in (quote.start, quote.end)
    )
    return {
        "runs": quote.runs,
        "runs_with_history": quote.from_history,
        "start": utc(start),
        "finish": utc(end),
        "cost": None if quote.cost is None else round(quote.cost, 6),
        "energy_kwh": quote.energy_kwh,
        "runs_with_energy": quote.with_energy,
        "upper_limits": {
            "start": bool(quote.start and quote.start.latest),
            "finish": bool(quote.end and quote.end.latest),
            "cost": quote.cost_is_limit,
        },
        "notes": [*quote.remarks, *quote.warnings],
    }


def utc(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
