"""Finding runs and requests by words, for the history page and the API alike."""

from collections.abc import Iterable
from typing import Any, TypeVar

from django.db.models import Q, QuerySet

_Rows = TypeVar("_Rows", bound=QuerySet[Any])

IN_REQUESTS = ("name", "owner__email", "owner__name")
IN_RUNS = (
    *(f"request__{field}" for field in IN_REQUESTS),
    *("label", "framework", "topology", "topology_title", "precision", "stack__name"),
    *("device_model", "device__host__name", "reason"),
)
_WORDS = 8


def search(rows: _Rows, fields: Iterable[str], text: str) -> _Rows:
    """Every word must be somewhere, or be the row's number."""
    for word in text.lower().split()[:_WORDS]:
        found = Q()
        for field in fields:
            found |= Q(**{f"{field}__icontains": word})
        if (number := word.lstrip("#")).isdecimal() and len(number) < 16:
            found |= Q(pk=int(number))
        rows = rows.filter(found)
    return rows
