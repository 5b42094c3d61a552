"""Requests and runs as JSON, for the API and the download alike."""

from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from benchmarks.hardware.readings import READING_FIELDS
from benchmarks.models import Preset, Queue, Simulation
from benchmarks.models.overview import DeviceStatus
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


def preset_document(preset: Preset) -> Document:
    return {
        "id": preset.pk,
        **{name: getattr(preset, name) for name in ("name", "fields", "repeat", "weekday")},
        "at": f"{preset.at:%H:%M}",
        "due_at": utc(preset.due_at),
        "problem": preset.problem or None,
    }


def simulation_document(simulation: Simulation) -> Document:
    """Without its results."""
    return {
        "id": simulation.pk,
        **{
            name: getattr(simulation, name)
            for name in ("title", "state", "progress", "options", "notes")
        },
        "detail": simulation.detail or None,
        "created_at": utc(simulation.created_at),
    }


def queue_document(queue: Queue) -> Document:
    view = queue.view()
    return {
        **asdict(view),
        "pool": queue.pool and queue.pool.name,
        "devices": sorted(view.devices) or None,
        "accepting": queue.accepting,
    }


def device_document(status: DeviceStatus) -> Document:
    return {
        "id": status.device.pk,
        "kind": status.device.kind,
        "model": status.device.model,
        "host": status.device.host.name,
        "pool": status.device.host.name if status.device.is_slot else None,
        "state": status.state,
        "problem": status.note or None,
        "price": float(status.device.price),
        "ranges": status.device.ranges if status.device.takes_settings else None,
        **{name: status.reading.get(name) for name in READING_FIELDS if name != "energy_j"},
    }


def utc(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
