"""A row that is deleted while a page or route is using it gives a 404, not an error or a half."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest

_Row = TypeVar("_Row", bound=Model)


def watch(http: HttpRequest, rows: QuerySet[Model], row: _Row) -> _Row:
    """Notes that the answer rests on `row`, which was found among `rows`."""
    row_id = str(row.pk)  # deleting the row would clear its own
    return watch_with(http, lambda: rows.filter(pk=row_id).exists(), row)


def watch_with(http: HttpRequest, look_again: Callable[[], object], row: _Row) -> _Row:
    """As `watch`, with a function that finds the row for as long as it is there."""
    vars(http).setdefault("_watched", []).append((look_again, f"{row._meta.verbose_name} {row.pk}"))
    return row


def vanished(http: HttpRequest) -> str | None:
    """The name of a watched row that is no longer there."""
    watched: Iterable[tuple[Callable[[], object], str]] = vars(http).get("_watched", ())
    return next((name for look_again, name in watched if not look_again()), None)
