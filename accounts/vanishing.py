"""A row that is deleted while a page or route is using it gives a 404, not an error or a half."""

from collections.abc import Iterable
from typing import TypeVar

from django.db.models import Model, QuerySet
from django.http import HttpRequest

_Row = TypeVar("_Row", bound=Model)


def watch(http: HttpRequest, rows: QuerySet[Model], row: _Row) -> _Row:
    """Notes that the answer rests on `row`, which was found among `rows`."""
    vars(http).setdefault("_watched", []).append((rows, row.pk))
    return row


def vanished(http: HttpRequest) -> str | None:
    """The name of a watched row that is no longer there."""
    watched: Iterable[tuple[QuerySet[Model], object]] = vars(http).get("_watched", ())
    for rows, pk in watched:
        if not rows.filter(pk=str(pk)).exists():
            return f"{rows.model._meta.verbose_name} {pk}"
    return None
