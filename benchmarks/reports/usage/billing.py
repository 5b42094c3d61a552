"""A period's usage as files for whoever sends the bills."""

from collections.abc import Iterator
from typing import IO

from django.conf import settings
from pydantic_core import to_json

from benchmarks.reports.spreadsheets.book import Book
from benchmarks.reports.spreadsheets.run_rows import naive
from benchmarks.reports.spreadsheets.tables import Row, Table, write_csv
from benchmarks.reports.usage.ledger import Ledger
from benchmarks.reports.usage.periods import Period
from benchmarks.reports.usage.scopes import Counted, Scope

_TEAM = ("Team", "Team id")
_TERMS = ("Currency", "From (UTC)", "Until (UTC)")
_OF_A_TEAM = (*_TEAM, "Trials", "GPU hours", "CPU hours", "Energy (Wh)", "Cost", *_TERMS)
_OF_AN_ENTRY = (
    *(*_TEAM, "User", "Host", "Device", "Device id", "Kind", "Trials on the device"),
    *("Hours", "Energy (Wh)", "Cost", *_TERMS),
)


def write_usage_csv(period: Period, file: IO[bytes]) -> None:
    rows = _entry_rows(Ledger(Scope(Counted.USE, period)), period)
    write_csv(rows, file, _OF_AN_ENTRY)


def write_usage_json(period: Period, file: IO[bytes]) -> None:
    file.write(to_json(_entry_rows(Ledger(Scope(Counted.USE, period)), period), indent=2))


def write_usage_workbook(period: Period, file: IO[bytes]) -> None:
    ledger, book = Ledger(Scope(Counted.USE, period)), Book()
    for title, rows, headers in (
        ("Teams", _team_rows(ledger, period), _OF_A_TEAM),
        ("Usage", _entry_rows(ledger, period), _OF_AN_ENTRY),
    ):
        table = Table(book, title, styled=True)
        table.add(rows)
        table.close(headers)
    book.write(file)


def _team_rows(ledger: Ledger, period: Period) -> Iterator[Row]:
    for one in ledger.teams():
        figures = (one.trials, one.gpu_hours, one.cpu_hours, one.energy_wh, one.cost)
        yield dict(zip(_OF_A_TEAM, (one.team, one.team_id, *figures, *_terms(period)), strict=True))


def _entry_rows(ledger: Ledger, period: Period) -> list[Row]:
    """One for each team, user and device."""
    rows: list[Row] = []
    for entry in ledger.entries:
        device, use = ledger.devices[entry.device_id], ledger.use_of(entry.device_id, [entry])
        who = (ledger.team_name(entry.team_id), entry.team_id, ledger.user_name(entry.user_id))
        where = (device.host.name, use.device, device.pk, device.kind)
        figures = (use.trials, use.hours, use.energy_wh, use.cost)
        rows.append(dict(zip(_OF_AN_ENTRY, (*who, *where, *figures, *_terms(period)), strict=True)))
    return sorted(rows, key=lambda row: [str(row[name]) for name in ("Team", "User", "Device")])


def _terms(period: Period) -> tuple[object, ...]:
    return settings.BENCHYARD_CURRENCY, naive(period.since), naive(period.until)
